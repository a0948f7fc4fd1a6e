// Command bench measures auditlake through each of its interfaces and beside its peers,
// and prints the tables of docs/performance.md. It needs Linux, and is run by make bench.
package main

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/auditlake/auditlake/internal/pseudonym"
)

const (
	day        = 24 * time.Hour
	token      = "token-of-the-benchmark-0123456789" //nolint:gosec // for servers on loopback
	writeToken = "write-" + token
)

// bench is one run, with everything that it makes in one folder.
type bench struct {
	ctx    context.Context
	folder string
	dist   string
	seed   uint64
	// random draws from noise.
	noise  *rand.ChaCha8
	random *rand.Rand
	// key is the pseudonym key of every ledger.
	key   string
	delay time.Duration
	// usual, large and growth are the sizes of ledgers, in events.
	usual, large, growth int
	// chdb, victoriaLogs and openClaw say where the peers are.
	chdb, victoriaLogs, openClaw string
	// page, if set, is the document whose tables are replaced.
	page string
	made map[int]*dataset
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b := &bench{ctx: ctx, made: map[int]*dataset{}}
	sections := []struct {
		name string
		run  func()
	}{
		{"openclaw", b.besideOpenClaw}, {"peers", b.besideDatabases}, {"growth", b.grow},
		{"ingest", b.ingest}, {"warm", b.warm}, {"cold", b.cold}, {"analysis", b.analysis},
	}
	flag.StringVar(&b.dist, "dist", "dist", "folder with auditlake and the Lambda zips")
	flag.Uint64Var(&b.seed, "seed", rand.Uint64N(1e6), "seed of the data") //nolint:gosec // sample data
	flag.DurationVar(&b.delay, "delay", 30*time.Millisecond, "time added to each S3 request")
	flag.IntVar(&b.usual, "events", 100_000, "events in the usual ledger")
	flag.IntVar(&b.large, "large", 10_000_000, "events beside ClickHouse and VictoriaLogs")
	flag.IntVar(&b.growth, "growth", 3_000_000, "events in the larger ledger of growth; the smaller has a tenth")
	flag.StringVar(&b.chdb, "chdb", "", "`folder` of the npm package chdb, which is ClickHouse as a library")
	flag.StringVar(&b.victoriaLogs, "victoria-logs", "victoria-logs", "the VictoriaLogs program")
	flag.StringVar(&b.openClaw, "openclaw", "openclaw", "the OpenClaw program")
	flag.StringVar(&b.page, "update", "", "replace the tables of this Markdown `file` with those that are measured")
	only := flag.String("only", "", "sections to run, of: openclaw, peers, growth, ingest, warm, cold, analysis")
	flag.Parse()

	b.noise = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, b.seed)))
	b.random = rand.New(b.noise) //nolint:gosec // sample data
	b.key = pseudonym.Ring{pseudonym.Generate()}.Text()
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
	return middle(taken)
}

func middle(taken []time.Duration) time.Duration {
	slices.Sort(taken)
	return taken[len(taken)/2]
}
