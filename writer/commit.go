package writer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/retry"
)

// Queued records wait this long for others, so that a trickle does not cost a commit each.
const (
	bucketLinger = time.Second
	folderLinger = 100 * time.Millisecond
)

// committer is the one goroutine that moves records from the queue to the ledger.
type committer struct {
	*Writer
	presence
	// dropped is the admin record that counts dropped records. It stays the same across attempts, so that it is stored once.
	dropped *entry
	// outage lasts from a failure until a record is stored.
	outage retry.Outage
	// compacting is held during a compaction, and ahead counts the records committed since that began.
	compacting sync.Mutex
	ahead      int
}

func newCommitter(w *Writer, ended []ending) *committer {
	c := &committer{Writer: w, presence: presence{signedAt: time.Now(), heardAt: time.Now(), ended: ended}}
	if !w.isConnected() {
		c.failedAt = time.Now()
	}
	return c
}

func (c *committer) run(ctx context.Context) {
	defer func() {
		c.releaseEnded(true)
		c.leaseLeft = c.leased
	}()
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
			case <-time.After(c.untilSign()):
				if c.holdsBack() {
					continue
				}
			case <-c.queue.arrived:
				continue
			case <-ctx.Done():
				continue
			}
		case !urgent && !failing:
			c.pause(ctx, linger)
		}
		err := c.commit(ctx)
		if failing = err != nil; failing && ctx.Err() == nil {
			c.failedAt = time.Now()
			c.queue.fail(err)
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
	if err := c.connect(ctx); err != nil {
		return err
	}
	if !c.looked || time.Since(c.signedAt) >= c.config.SignInterval {
		c.lookForSilent(ctx)
	}
	g := c.queue.take()
	if g.signs = c.signs(g); c.dropped == nil && g.drops > 0 {
		c.config.Logger.Warn("audit records were dropped", "records", g.drops)
		c.dropped = c.loss(c.queue.claim.id, c.queue.beginTelling(g.drops), g.drops)
	}
	wrote, err := c.store(ctx, g)
	if errors.Is(err, ledger.ErrWrongKey) {
		// The key was rotated, or another writer's key came first.
		if err = c.adoptLedgerKey(ctx); err == nil {
			wrote, err = c.store(ctx, g)
		}
	}
	if err != nil {
		return err
	}
	var reported int64
	if c.dropped != nil {
		reported, c.dropped = *c.dropped.Count, nil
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
	if c.keeper == nil {
		return
	}
	if wait || c.ahead > mostAhead {
		c.compacting.Lock()
	} else if !c.compacting.TryLock() {
		return
	}
	c.ahead = 0
	run := func() {
		defer c.compacting.Unlock()
		c.warn(ctx, "a checkpoint failed", c.keeper.CompactIfDue(ctx))
	}
	if wait {
		run()
	} else {
		c.committing.Go(run)
	}
}

// store commits a group and gives each entry its outcome. It reports whether anything was new.
func (c *committer) store(ctx context.Context, g group) (wrote bool, err error) {
	entries := slices.Clone(g.recorded)
	for _, r := range g.requests {
		entries = append(entries, r.entries...)
	}
	if c.dropped != nil {
		entries = append(entries, c.dropped)
	}
	for _, e := range c.ended {
		entries = append(entries, e.notices...)
	}
	keyID := c.keys.Load().admit(entries)
	entries = slices.DeleteFunc(entries, (*entry).refused)
	if err := c.destination.commit(ctx, entries, keyID, func() notes {
		n := g.notes()
		c.tell(n, g)
		wrote = !n.empty()
		return n
	}); err != nil {
		return false, err
	}
	c.ahead += len(entries)
	stored := func(e *entry) bool { return !e.refused() && e.outcome == ledger.Stored }
	c.told(g, slices.ContainsFunc(entries, func(e *entry) bool { return stored(e) && e.Family.IsAudit() && e.Origin == c.config.Origin }))
	return wrote || slices.ContainsFunc(entries, stored), nil
}

func (e *entry) refused() bool { return e.refusal != nil }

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
