package writer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/retry"
	"github.com/auditlake/auditlake/schema"
)

// Records wait this long for company, so that a trickle does not cost a commit each.
const (
	bucketLinger = time.Second
	folderLinger = 100 * time.Millisecond
)

// committer is the one goroutine that moves records from the queue to the ledger.
type committer struct {
	*Writer
	// notice tells of dropped records. It keeps its id across attempts, so that it is stored once.
	notice *schema.Record
	// outage lasts from a failure until a record is stored.
	outage retry.Outage
	// records is reused by each commit.
	records []schema.Record
	// compacting is held during upkeep, and ahead counts the records committed since that began.
	compacting sync.Mutex
	ahead      int
}

func (c *committer) run(ctx context.Context) {
	linger := folderLinger
	if c.config.Store == "" || objstore.IsS3(c.config.Store) {
		linger = bucketLinger
	}
	c.outage.Log = c.config.Logger
	c.outage.Began, c.outage.Ended = "cannot store audit records; those that are queued will be retried", "audit records are being stored again"
	// Queued records have nowhere else to go, so even a permanent error is waited out: an operator may mend its cause.
	pauses, failing := retry.Pauses(), false
	for ctx.Err() == nil {
		switch work, urgent := c.queue.state(); {
		case !work:
			select {
			case <-c.queue.arrived:
			case <-ctx.Done():
			}
			continue
		case !urgent && !failing:
			c.pause(ctx, linger)
		}
		err := c.commit(ctx)
		if failing = err != nil; failing && ctx.Err() == nil {
			c.outage.Observe(err)
			c.pause(ctx, pauses.NextBackOff())
		} else {
			pauses.Reset()
		}
	}
}

// pause waits until d has passed or a caller is in a hurry.
func (c *committer) pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.queue.hurry:
	case <-ctx.Done():
	}
}

func (c *committer) commit(ctx context.Context) error {
	g := c.queue.take()
	if c.notice == nil && g.drops > 0 {
		c.config.Logger.Warn("audit records were dropped", "records", g.drops)
		c.notice = new(ledger.AdminRecord(c.config.Now(), schema.AdminDropped, "writer", g.drops))
		c.notice.Origin = c.config.Origin
	}
	wrote, err := c.store(ctx, g)
	if errors.Is(err, ledger.ErrWrongKey) {
		// The key was rotated, or another writer's key came first.
		if err = c.adoptLedgerKey(ctx); err == nil {
			wrote, err = c.store(ctx, g)
		}
	}
	if err != nil {
		if ctx.Err() == nil {
			c.queue.fail(err)
		}
		return err
	}
	var told int64
	if c.notice != nil {
		told, c.notice = *c.notice.Count, nil
	}
	c.queue.settle(g, wrote, told)
	if wrote {
		c.outage.Observe(nil)
	}
	flushes := slices.DeleteFunc(g.requests, func(r *request) bool { return !r.flush })
	c.upkeep(ctx, len(flushes) > 0)
	for _, r := range flushes {
		r.done <- nil
	}
	return nil
}

// mostAhead is how many records may be committed during one fold. They are all in memory until the next.
const mostAhead = ledger.MaxBatch

// upkeep lets the ledger fold beside the commits that follow, unless a flush must see that finished.
func (c *committer) upkeep(ctx context.Context, finish bool) {
	if finish || c.ahead > mostAhead {
		c.compacting.Lock()
	} else if !c.compacting.TryLock() {
		return
	}
	c.ahead = 0
	fold := func() {
		defer c.compacting.Unlock()
		c.warn(ctx, "a checkpoint failed", c.ledger.CompactIfDue(ctx))
	}
	if finish {
		fold()
	} else {
		c.committing.Go(fold)
	}
}

// store commits a group and gives each entry its outcome. It reports whether anything was new.
func (c *committer) store(ctx context.Context, g group) (wrote bool, err error) {
	batch := ledger.Batch{Positions: map[string]string{}}
	entries := slices.Clone(g.recorded)
	for _, r := range g.requests {
		entries = append(entries, r.entries...)
	}
	keys := c.keys.Load()
	entries = slices.DeleteFunc(entries, func(e *entry) bool {
		if e.key == nil {
			return false
		}
		// A record that was queued just before a rotation is kept: its key is still on the ring.
		if e.refusal = keys.vouchFor(e.key); e.refusal == nil {
			batch.KeyID = keys.current.ID()
		}
		return e.refusal != nil
	})
	for _, r := range g.requests {
		if !slices.ContainsFunc(r.entries, func(e *entry) bool { return e.refusal != nil }) {
			maps.Copy(batch.Positions, r.positions)
		}
	}
	c.records = slices.Grow(c.records[:0], len(entries)+1)
	defer func() { clear(c.records) }()
	for _, e := range entries {
		c.records = append(c.records, e.Record)
	}
	if c.notice != nil {
		c.records = append(c.records, *c.notice)
	}
	if batch.Records = c.records; len(batch.Records)+len(batch.Positions) == 0 {
		return false, nil
	}
	outcomes, err := c.ledger.Append(ctx, batch)
	if err != nil {
		return false, err
	}
	c.ahead += len(outcomes)
	for i, e := range entries {
		e.outcome = outcomes[i]
	}
	return len(batch.Positions) > 0 || slices.Contains(outcomes, ledger.Stored), nil
}

// tally counts a committed entry, or returns why it was rejected.
func (e *entry) tally(counts *Counts) error {
	switch {
	case e.refusal != nil:
		return e.refusal
	case e.outcome == ledger.Stored:
		counts.Add(Counts{Stored: 1, Replaced: e.replaced})
	case e.outcome == ledger.Duplicate:
		counts.Duplicate++
	case e.outcome == ledger.Expired:
		counts.Expired++
	default:
		return ErrConflict
	}
	return nil
}
