package main

import (
	"database/sql"
	"fmt"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/service"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/query/duck"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/writer"
)

const usualSize = 100_000

func (b *bench) call(over caller, s shape, run writer.Event) time.Duration {
	params, _ := s.request(run)
	return timed(func() { must(over(s.method)(b.ctx, make([]byte, 0, 1<<10), []byte(params))) })
}

// warmly returns the median time of a shape over the runs, after as many calls to warm up.
func (b *bench) warmly(over caller, s shape, runs []writer.Event, times int) (took time.Duration) {
	for range 2 {
		took = median(times, func() time.Duration { return b.call(over, s, runs[b.random.IntN(len(runs))]) })
	}
	return took
}

func (b *bench) warm() {
	d := b.dataset(usualSize)
	folder, s3 := place{store: d.store}, b.onS3(d.store)
	defer s3.s3.Close()
	defaults := settings.New()
	reader := service.NewReader(defaults.Ledger(objstore.Folder(d.store)), defaults)
	defer reader.Close()
	methods := reader.Methods()
	library := func(method string) rpc.Method { return methods[method] }
	server, serverOnS3, function := b.serve(folder), b.serve(s3), b.emulate("query", s3)
	defer server.stop()
	defer serverOnS3.stop()
	defer function.stop()
	socket, httpOnS3 := server.overWebSocket(token), serverOnS3.overHTTP(token)

	heading("Warm, 100,000 events", "In process", "WebSocket", "HTTP", "HTTP, S3", "Lambda emulator, S3", "WebSocket, 10 commits/s")
	cells := make([][]string, len(shapes))
	for i, s := range shapes {
		cells[i] = []string{
			s.name, ms(b.warmly(library, s, d.runs, 1000)), ms(b.warmly(socket, s, d.runs, 1000)), ms(b.warmly(server.overHTTP(token), s, d.runs, 1000)),
			ms(b.warmly(httpOnS3, s, d.runs[:5], 15)), ms(b.warmly(function.overHTTP(token), s, d.runs[:5], 15)),
		}
	}
	glob, page := b.plainGlob(d.store), b.warmly(library, newestPage, d.runs, 1000)
	stop := b.commitTenTimesASecond(d.store)
	for i, s := range shapes {
		row(append(cells[i], ms(b.warmly(socket, s, d.runs, 8000)))...)
	}
	stop()

	heading("Warm newest page", "Result")
	row("DuckDB's plain glob over the same files", fmt.Sprintf("%s, %.0f times as long", ms(glob), float64(glob)/float64(page)))
	ask := func() { must(httpOnS3(newestPage.method)(b.ctx, nil, []byte(`{}`))) }
	one, _ := s3.s3.count(ask)
	many, _ := s3.s3.count(func() {
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(ask)
		}
		callers.Wait()
	})
	row("Store requests", fmt.Sprintf("%d GET; %d for 16 queries at once", one["GET"], many["GET"]))
}

func (b *bench) commitTenTimesASecond(store string) (stop func()) {
	w, done, event := b.openWriter(store), make(chan struct{}), b.event()
	var writing sync.WaitGroup
	writing.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ; event.SourceSequence++ {
			select {
			case <-tick:
				must(w.Append(b.ctx, event))
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		writing.Wait()
		check(w.Close(b.ctx))
	}
}

func (b *bench) plainGlob(store string) time.Duration {
	db := sql.OpenDB(must(duck.Open(duck.Options{})))
	defer db.Close()
	return median(11, func() time.Duration {
		return timed(func() {
			rows := must(db.QueryContext(b.ctx, "SELECT * FROM read_parquet(?) ORDER BY sequence DESC LIMIT 100", store+"/activity/*/*.parquet"))
			defer rows.Close()
			for rows.Next() { //nolint:revive // only the time matters
			}
			check(rows.Err())
		})
	})
}

// coldly returns the median time of a new process, and the most round trips in sequence.
func (b *bench) coldly(at place, s shape, d *dataset) (took time.Duration, trips int) {
	took = median(9, func() (took time.Duration) {
		_, args := s.request(b.anyRun(d))
		run := func() { took, _ = b.run(at, append(args, "--json")...) }
		if at.s3 == nil {
			run()
		} else {
			_, depth := at.s3.count(run)
			trips = max(trips, depth)
		}
		return took
	})
	return took, trips
}

func (b *bench) cold() {
	d := b.dataset(usualSize)
	s3 := b.onS3(d.store)
	defer s3.s3.Close()
	heading("Cold, 100,000 events, from process start", "Command, folder", "Command, S3", "Lambda emulator, S3", "Round trips in sequence")
	for _, s := range shapes {
		onFolder, _ := b.coldly(place{store: d.store}, s, d)
		onS3, trips := b.coldly(s3, s, d)
		row(s.name, ms(onFolder), ms(onS3), ms(median(3, func() time.Duration {
			function := b.emulate("query", s3)
			defer function.stop()
			return b.call(function.overHTTP(token), s, b.anyRun(d))
		})), fmt.Sprint(trips))
	}
}

func (b *bench) scale() {
	heading("Events, cap", "Cold newest 100, S3", "Cold run, S3", "Warm newest 100", "Warm run, in memory", "Warm run, any", "Peak memory")
	for _, c := range []struct{ events, cap int }{{usualSize, usualSize}, {b.large, usualSize}, {b.large, 2 * b.large}} {
		d := b.dataset(c.events)
		variables := []string{fmt.Sprint("AUDITLAKE_ACTIVITY_CAP=", c.cap)}
		s3 := b.onS3(d.store)
		s3.variables = variables
		newest, _ := b.coldly(s3, newestPage, d)
		run, _ := b.coldly(s3, runLookup, d)
		s3.s3.Close()

		server := b.serve(place{store: d.store, variables: variables})
		socket, recent := server.overWebSocket(token), d.runs[max(0, len(d.runs)-len(d.runs)*usualSize/c.events):]
		row(fmt.Sprintf("%d, %d", c.events, c.cap), ms(newest), ms(run), ms(b.warmly(socket, newestPage, d.runs, 1000)),
			ms(b.warmly(socket, runLookup, recent, 1000)), ms(b.warmly(socket, runLookup, d.runs, 200)), fmt.Sprint(peakMemory(server.pid), " MB"))
		server.stop()
	}
}
