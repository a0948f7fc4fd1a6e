package main

import (
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// table is a Markdown table. Its title starts its first cell, and finds it in the docs.
type table struct {
	title string
	lines []string
}

// newTable starts a table. Detail follows the title, and may change from run to run.
func newTable(title, detail string, columns ...string) *table {
	t := &table{title: title}
	t.row(title+", "+detail, columns...)
	t.lines = append(t.lines, "|"+strings.Repeat("---|", 1+len(columns))+"\n")
	return t
}

func (t *table) row(name string, cells ...string) {
	t.lines = append(t.lines, "| "+name+" | "+strings.Join(cells, " | ")+" |\n")
}

// show prints a table, and puts it in the place of the page's table with the same title.
func (b *bench) show(t *table) {
	text := strings.Join(t.lines, "")
	fmt.Print("\n", text)
	if b.page == "" {
		return
	}
	page, old := must(os.ReadFile(b.page)), regexp.MustCompile(`(?m)^\| `+regexp.QuoteMeta(t.title)+`, .*\n(\|.*\n)+`)
	if !old.Match(page) {
		log.Panicf("%s has no table %q", b.page, t.title)
	}
	check(os.WriteFile(b.page, old.ReplaceAllLiteral(page, []byte(text)), 0o600)) //nolint:gosec // the user names the file
}

func comma(n int) string { return humanize.Comma(int64(n)) }

func events(n int) string { return comma(n) + " events" }

func rate(events int, took time.Duration) string {
	return comma(int(float64(events)/took.Seconds())/100*100) + " events/s"
}

func size(bytes int64) string { return humanize.Bytes(uint64(bytes)) } //nolint:gosec // sizes are not negative

func span(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}
