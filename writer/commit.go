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

// Queued records wait this long for others, so that a trickle does not cost a commit each.
const (
	bucketLinger = time.Second
	folderLinger = 100 * time.Millisecond
)

// committer is the one goroutine that moves records from the queue to the ledger.
type committer struct {
	*Writer
	// notice is the admin record that counts dropped records. It keeps its id across attempts, so that it is stored once.
	notice *schema.Record
	// outage lasts from a failure until a record is stored.
	outage retry.Outage
	// compacting is held during a compaction, and ahead counts the records committed since that began.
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
	var reported int64
	if c.notice != nil {
		reported, c.notice = *c.notice.Count, nil
	}
	c.queue.settle(g, wrote, reported)
	if wrote {
		c.outage.Observe(nil)
	}
	flushes := slices.DeleteFunc(g.requests, func(r *request) bool { return !r.flush })
	c.compact(ctx, len(flushes) > 0)
	for _, r := range flushes {
		r.done <- nil
	}
	return nil
}

// mostAhead is how many records may be committed during one compaction. They stay in memory until the next.
const mostAhead = ledger.MaxBatch

// compact starts a compaction if one is due. It runs beside the commits that follow, unless wait is set.
func (c *committer) compact(ctx context.Context, wait bool) {
	if wait || c.ahead > mostAhead {
		c.compacting.Lock()
	} else if !c.compacting.TryLock() {
		return
	}
	c.ahead = 0
	run := func() {
		defer c.compacting.Unlock()
		c.warn(ctx, "a checkpoint failed", c.ledger.CompactIfDue(ctx))
	}
	if wait {
		run()
	} else {
		c.committing.Go(run)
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
		if e.refusal = keys.check(e.key); e.refusal == nil {
			batch.KeyID = keys.current.ID()
		}
		return e.refusal != nil
	})
	for _, r := range g.requests {
		if !slices.ContainsFunc(r.entries, func(e *entry) bool { return e.refusal != nil }) {
			maps.Copy(batch.Positions, r.positions)
		}
	}
	batch.Records = make([]schema.Record, 0, len(entries)+1)
	for _, e := range entries {
		batch.Records = append(batch.Records, e.Record)
	}
	if c.notice != nil {
		batch.Records = append(batch.Records, *c.notice)
	}
	if len(batch.Records)+len(batch.Positions) == 0 {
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
