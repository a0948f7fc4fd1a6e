// Command bench measures auditlake through each of its interfaces, and prints
// the tables of docs/performance.md. It needs Linux, and is run by make bench.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	day   = 24 * time.Hour
	token = "token-of-the-benchmark-0123456789" //nolint:gosec // for servers on loopback
)

// bench is one run, with everything that it makes in one folder.
type bench struct {
	ctx    context.Context
	folder string
	dist   string
	seed   uint64
	random *rand.Rand
	delay  time.Duration
	large  int
	made   map[int]*dataset
}

func main() {
	b := &bench{ctx: context.Background(), made: map[int]*dataset{}}
	sections := []struct {
		name string
		run  func()
	}{
		{"ingest", b.ingest}, {"warm", b.warm}, {"cold", b.cold}, {"analysis", b.analysis}, {"scale", b.scale},
	}
	flag.StringVar(&b.dist, "dist", "dist", "folder with auditlake and the Lambda zips")
	flag.Uint64Var(&b.seed, "seed", rand.Uint64N(1e6), "seed of the data") //nolint:gosec // sample data
	flag.DurationVar(&b.delay, "delay", 30*time.Millisecond, "time added to each S3 request")
	flag.IntVar(&b.large, "large", 10_000_000, "events in the large ledger")
	only := flag.String("only", "", "sections to run, of: ingest, warm, cold, analysis, scale")
	flag.Parse()

	b.random = rand.New(rand.NewPCG(b.seed, 0)) //nolint:gosec // sample data
	b.folder = must(os.MkdirTemp("", "auditlake-bench-"))
	defer os.RemoveAll(b.folder)
	fmt.Printf("Seed %d, %s added to each S3 request.\n", b.seed, b.delay)
	for _, section := range sections {
		if *only == "" || slices.Contains(strings.Split(*only, ","), section.name) {
			section.run()
		}
	}
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func heading(cells ...string) {
	fmt.Println()
	row(cells...)
	fmt.Println("|" + strings.Repeat("---|", len(cells)))
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func timed(do func()) time.Duration {
	started := time.Now()
	do()
	return time.Since(started)
}

func median(times int, measure func() time.Duration) time.Duration {
	taken := make([]time.Duration, times)
	for i := range taken {
		taken[i] = measure()
	}
	slices.Sort(taken)
	return taken[times/2]
}

func ms(d time.Duration) string {
	if d < 10*time.Millisecond {
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
}
