//go:build integration

package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/ingest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/internal/parquet"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

const (
	writers = 8
	// Every writer goes on until each has had this many batches acknowledged, and has been killed this often.
	leastBatches = 12
	leastKills   = 2
)

// Two writers share each origin, and every origin is sent the very same events.
var fleetOrigins = [writers / 2]string{"", "east", "west", "north"}

// fleetRun is a run id, which means something only within its origin.
type fleetRun struct{ origin, id string }

// fleet is what the processes of one run have been told.
type fleet struct {
	program
	store objstore.Store
	// done ends the run.
	done context.CancelFunc

	mu             sync.Mutex
	acknowledged   map[fleetRun]bool
	began          time.Time
	batches, kills [writers]int
}

func TestKilledProcessesOnMinIOLoseNothingAndNoWriterStarves(t *testing.T) {
	location := storetest.MinIO(t)
	store, err := objstore.Open(t.Context(), location)
	require.NoError(t, err)
	f := &fleet{program: build(t, location, "AUDITLAKE_PUBLISH_AFTER=1s"), store: store, acknowledged: map[fleetRun]bool{}, began: time.Now()}
	reader, err := f.serve(t.Context(), "--maintenance", "off")
	require.NoError(t, err)

	running, done := context.WithTimeout(t.Context(), 5*time.Minute)
	defer done()
	f.done = done
	group, ctx := errgroup.WithContext(running)
	for i := range writers {
		group.Go(func() error { return f.write(ctx, i) })
	}
	var maintained, walks int
	group.Go(func() error {
		for ; ctx.Err() == nil; maintained++ {
			life, kill := context.WithTimeout(ctx, 50*time.Millisecond+rand.N(2*time.Second))
			_ = f.command(life, "maintain").Run() // it may be killed, lose its races, or come before the first writer
			kill()
		}
		return nil
	})
	group.Go(func() error {
		for ; ctx.Err() == nil; walks++ {
			if _, err := f.check(t.Context(), reader); err != nil {
				return err
			}
			time.Sleep(200 * time.Millisecond)
		}
		return nil
	})
	require.NoError(t, group.Wait())
	require.ErrorIs(t, running.Err(), context.Canceled, "a writer starved: batches %v, kills %v", f.batches, f.kills)

	for _, command := range []string{"maintain", "verify"} {
		out, err := f.command(t.Context(), command).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	published, err := f.check(t.Context(), reader)
	require.NoError(t, err)
	require.Positive(t, published)
	output, err := reader.stop()
	require.NoError(t, err, output)
	t.Logf("%d records acknowledged, %d published; batches %v, kills %v; %d maintainers, %d walks",
		len(f.acknowledged), published, f.batches, f.kills, maintained, walks)
}

// write keeps one writer busy through its lives. Each life sends again what the last one did not acknowledge.
func (f *fleet) write(ctx context.Context, i int) error {
	var batch []writer.Event
	for sent := 0; ctx.Err() == nil; {
		life, kill := context.WithCancel(ctx)
		s, err := f.serve(life, "--write-token", writeToken, "--maintenance", "publish", "--origin", fleetOrigins[i/2])
		if err != nil {
			if kill(); ctx.Err() != nil {
				return nil
			}
			return err
		}
		time.AfterFunc(rand.N(4*time.Second), kill)
		for err == nil {
			for ; len(batch) < 5; sent++ {
				age := time.Duration(sent) * 317 * time.Minute % (30 * time.Hour)
				batch = append(batch, runStarted(fmt.Sprintf("run-%d-%d", i%2, sent), f.began.Add(-age)))
			}
			var answer ingest.Answer
			if err = s.writer.Call(life, schema.MethodRecord, recordParams[writer.Event]{batch}, &answer); err == nil {
				f.note(i, batch)
				batch = nil
			}
		}
		killed := life.Err() != nil
		kill()
		if output, _ := s.stop(); !killed {
			return fmt.Errorf("writer %d: %w\n%s", i, err, output)
		}
		f.mu.Lock()
		f.kills[i]++
		f.mu.Unlock()
	}
	return nil
}

func (f *fleet) note(writer int, batch []writer.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, event := range batch {
		f.acknowledged[fleetRun{fleetOrigins[writer/2], event.RunID}] = true
	}
	f.batches[writer]++
	for i := range writers {
		if f.batches[i] < leastBatches || f.kills[i] < leastKills {
			return
		}
	}
	f.done()
}

// check reads the glob and then walks every page. It returns the number of published rows.
func (f *fleet) check(ctx context.Context, reader *server) (published int, err error) {
	f.mu.Lock()
	owed := maps.Clone(f.acknowledged)
	f.mu.Unlock()
	inGlob, err := f.glob(ctx)
	if err != nil {
		return 0, err
	}
	listed, next := map[fleetRun]int64{}, int64(0)
	for params := (schema.SearchParams{Limit: 50}); ; {
		var page schema.ListResult
		if err := reader.reader.Call(ctx, schema.MethodSearch, params, &page); err != nil {
			return 0, err
		}
		for _, event := range page.Events {
			run := fleetRun{event.Origin, event.RunID}
			if listed[run] != 0 || len(listed) > 0 && event.Sequence != next {
				return 0, fmt.Errorf("%s at %d is a repeat, or is not at %d", run, event.Sequence, next)
			}
			listed[run], next = event.Sequence, event.Sequence-1
			delete(owed, run)
		}
		if params.Cursor = page.NextCursor; params.Cursor == "" {
			break
		}
	}
	if next != 0 || len(owed) > 0 {
		return 0, fmt.Errorf("the list lacks sequences up to %d, and the acknowledged %v", next, owed)
	}
	for run, sequence := range inGlob {
		if listed[run] != sequence {
			err = errors.Join(err, fmt.Errorf("the glob has %s, which was never committed", run))
		}
	}
	return len(inGlob), err
}

// glob returns the sequence of each run in the published activity.
func (f *fleet) glob(ctx context.Context) (map[fleetRun]int64, error) {
	objects, err := f.store.List(ctx, "activity/", "", 0)
	if err != nil {
		return nil, err
	}
	sequences := map[fleetRun]int64{}
	for _, object := range objects {
		data, err := f.store.Get(ctx, object.Key)
		if err != nil {
			return nil, err
		}
		rows, _, err := parquet.Decode(data, schema.Activity)
		if err != nil {
			return nil, err
		}
		for _, r := range rows.Records() {
			run := fleetRun{r.Origin, r.RunID}
			if sequences[run] != 0 {
				return nil, fmt.Errorf("the glob has %s twice", run)
			}
			sequences[run] = r.Sequence
		}
	}
	return sequences, nil
}
