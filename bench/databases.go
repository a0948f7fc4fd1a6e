package main

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

func (b *bench) besideDatabases() {
	if _, err := exec.LookPath(b.victoriaLogs); err != nil || b.chdb == "" {
		fmt.Println("\nSkipped the peers, which need victoria-logs and -chdb: see docs/performance.md.")
		return
	}
	x := b.export(fleet{events: b.large, tools: 200, agents: 50, origins: 20})
	clickHouse, clickHouseLoad := b.loadClickHouse(x)
	victoriaLogs, victoriaLogsLoad := b.loadVictoriaLogs(x)
	at, load := b.load(x)
	check(os.Remove(x.file))
	server := b.serve(at)
	c := newComparison("Beside databases", b.large, clickHouse(), victoriaLogs(), b.gateway("auditlake", server, server.overHTTP(token), ledgerBytes(at)))
	compare(c, "Load", span, clickHouseLoad, victoriaLogsLoad, load)
	b.race(c, x.runs, 25, newestPage, oneRun, oneSession, failures, rareTool, unknownRun, pastHour, byTool)
}

//go:embed clickhouse.cjs
var clickHouseServer string

//go:embed clickhouse.sql
var clickHouseTable string

// loadClickHouse loads an export, and returns a way to start the server again.
func (b *bench) loadClickHouse(x export) (restart func() system, load time.Duration) {
	folder := b.newFolder()
	start := func(port string) *process {
		return b.start([]string{"HOME=" + folder}, "node", "--eval", clickHouseServer, must(filepath.Abs(b.chdb)), folder, port)
	}
	load = timed(func() {
		server := b.listen(start)
		defer server.stop()
		execute(server, clickHouseTable)
		execute(server, fmt.Sprintf("INSERT INTO events SELECT * FROM file('%s', JSONEachRow)", x.file))
		execute(server, "OPTIMIZE TABLE events FINAL")
	})
	return func() system {
		server := b.listen(start)
		return system{
			name: "ClickHouse", server: server, rows: jsonLines,
			ask: func(_ shape, q query) []byte { return execute(server, q.sql()) },
			stored: func() int64 {
				return int64(jsonLines(execute(server, "SELECT sum(bytes_on_disk) AS count FROM system.parts WHERE active AND table = 'events'"))[0].Count)
			},
		}
	}, load
}

func execute(server endpoint, sql string) []byte {
	return post(server.url, "text/plain", strings.NewReader(sql))
}

func (q query) sql() string {
	where := "true"
	for _, f := range q.filters() {
		where += fmt.Sprintf(" AND %s = '%s'", f.field, f.value)
	}
	if q.After != 0 {
		where += fmt.Sprintf(" AND occurredAt >= %d", int64(q.After))
	}
	if q.Before != 0 {
		where += fmt.Sprintf(" AND occurredAt <= %d", int64(q.Before))
	}
	if q.GroupBy != nil {
		return fmt.Sprintf("SELECT %s, count() AS count FROM events WHERE %s GROUP BY ALL", strings.Join(q.GroupBy, ", "), where)
	}
	return fmt.Sprintf("SELECT * FROM events WHERE %s ORDER BY occurredAt DESC, sequence DESC LIMIT %d", where, cmp.Or(q.Limit, 100))
}

// loadVictoriaLogs loads an export, and returns a way to start the server again.
func (b *bench) loadVictoriaLogs(x export) (restart func() system, load time.Duration) {
	folder := b.newFolder()
	start := func(port string) *process {
		return b.start([]string{}, b.victoriaLogs, "-storageDataPath", folder, "-httpListenAddr", "127.0.0.1:"+port, "-retentionPeriod", "31d")
	}
	load = timed(func() {
		server := b.listen(start)
		defer server.stop() // which makes the rows durable
		post(server.url+"/insert/jsonline?_time_field=occurredAt&_msg_field=action&_stream_fields=origin", "application/stream+json", must(os.Open(x.file)))
	})
	return func() system {
		server := b.listen(start)
		return system{
			name: "VictoriaLogs", server: server, rows: jsonLines,
			ask: func(_ shape, q query) []byte {
				return post(server.url+"/select/logsql/query", "application/x-www-form-urlencoded", strings.NewReader(q.logsQL().Encode()))
			},
			stored: func() int64 { return bytesUnder(folder) },
		}
	}, load
}

func (q query) logsQL() url.Values {
	text, form := "*", url.Values{}
	for _, f := range q.filters() {
		text += fmt.Sprintf(" %s:=%q", f.field, f.value)
	}
	if q.After != 0 {
		form.Set("start", q.After.String())
	}
	if q.Before != 0 {
		form.Set("end", (q.Before + 1).String()) // the end is exclusive
	}
	if q.GroupBy != nil {
		text += fmt.Sprintf(" | stats by (%s) count() as count", strings.Join(q.GroupBy, ", "))
	} else {
		form.Set("limit", fmt.Sprint(cmp.Or(q.Limit, 100))) // which takes the newest
	}
	form.Set("query", text)
	return form
}

func post(url, contentType string, body io.Reader) []byte {
	response := must(http.Post(url, contentType, body)) //nolint:gosec,bodyclose // a server of this run; closed below
	defer response.Body.Close()
	answer := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		log.Panicf("%s: %s: %s", url, response.Status, answer)
	}
	return answer
}

func jsonLines(answer []byte) (rows []row) {
	for line := range bytes.Lines(answer) {
		var r row
		check(json.Unmarshal(line, &r))
		rows = append(rows, r)
	}
	return rows
}
