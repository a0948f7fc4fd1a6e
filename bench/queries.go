package main

import (
	"fmt"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/service"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/settings"
)

func (b *bench) call(over caller, s shape, r run) time.Duration {
	params := s.about(r).params()
	return timed(func() { must(over(s.method)(b.ctx, make([]byte, 0, 1<<10), params)) })
}

// warmly returns the median time of a shape over the runs, after as many calls to warm up.
func (b *bench) warmly(over caller, s shape, runs []run, times int) string {
	measure := func() time.Duration { return b.call(over, s, b.anyOf(runs)) }
	median(times, measure)
	return span(median(times, measure))
}

func (b *bench) warm() {
	d := b.dataset(b.usual)
	folder, s3 := place{store: d.store}, b.onS3(d.store, b.delay)
	defer s3.s3.Close()
	defaults := settings.New()
	reader := service.NewReader(defaults.Ledger(objstore.Folder(d.store)), defaults)
	defer reader.Close()
	methods := reader.Methods()
	library := func(method string) rpc.Method { return methods[method] }
	server, serverOnS3 := b.serve(folder), b.serve(s3)
	defer server.stop()
	defer serverOnS3.stop()
	function, stop := b.emulate("query", s3)
	defer stop()
	socket, httpOnS3 := server.overWebSocket(token), serverOnS3.overHTTP(token)

	t := newTable("Warm", events(b.usual), "In process", "WebSocket", "HTTP", "HTTP, S3", "Lambda emulator, S3", "WebSocket beside 10 commits a second")
	cells := each(usualShapes, func(s shape) []string {
		return []string{
			b.warmly(library, s, d.runs, 1000), b.warmly(socket, s, d.runs, 1000), b.warmly(server.overHTTP(token), s, d.runs, 1000),
			b.warmly(httpOnS3, s, d.runs[:5], 15), b.warmly(function.overHTTP(token), s, d.runs[:5], 15),
		}
	})
	stopCommitting := b.commitTenTimesASecond(d.store)
	for i, s := range usualShapes {
		t.row(s.name, append(cells[i], b.warmly(socket, s, d.runs, 4000))...)
	}
	stopCommitting()
	b.show(t)

	t = newTable("Store requests", "warm", "GETs")
	for _, queries := range []int{1, 16} {
		t.row(fmt.Sprint("Newest 100, ", queries, " at once"), comma(s3.s3.count(func() {
			var callers sync.WaitGroup
			for range queries {
				callers.Go(func() { b.call(httpOnS3, newestPage, run{}) })
			}
			callers.Wait()
		}).gets))
	}
	b.show(t)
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

// coldly returns the median time of a new process, and the most round trips in sequence.
func (b *bench) coldly(at place, s shape, runs []run) (took time.Duration, trips int) {
	took = median(9, func() (took time.Duration) {
		command := func() { took, _ = b.run(at, s.args(b.anyOf(runs))...) }
		if at.s3 == nil {
			command()
		} else {
			trips = max(trips, at.s3.count(command).trips)
		}
		return took
	})
	return took, trips
}

func (b *bench) cold() {
	d := b.dataset(b.usual)
	s3 := b.onS3(d.store, b.delay)
	defer s3.s3.Close()
	t := newTable("Cold", events(b.usual), "Command, folder", "Command, S3", "Lambda emulator, S3", "Round trips in sequence")
	for _, s := range usualShapes {
		onFolder, _ := b.coldly(place{store: d.store}, s, d.runs)
		onS3, trips := b.coldly(s3, s, d.runs)
		t.row(s.name, span(onFolder), span(onS3), span(median(3, func() time.Duration {
			function, stop := b.emulate("query", s3)
			defer stop()
			return b.call(function.overHTTP(token), s, b.anyOf(d.runs))
		})), comma(trips))
	}
	b.show(t)
}
