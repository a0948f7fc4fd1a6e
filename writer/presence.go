package writer

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

// The causes of an interruption.
const (
	// causeEnded means that the writer's process is gone from this host.
	causeEnded = "ended"
	// causeSilent means that its lease has run out.
	causeSilent = "silent"
)

// recovery is how long other writers are given to renew their leases after an outage.
const recovery = time.Minute

// presence is what a committer tells the ledger of its own life, and of the end of other writers of its origin.
type presence struct {
	// signedAt is when it last committed a sign of life, and heardAt that or a record of its origin.
	signedAt, heardAt time.Time
	failedAt          time.Time
	// leased is true while the ledger may hold its lease, which only a writer that queues records takes.
	leased, renewed bool
	// looked is true once it has looked for leases that have run out.
	looked bool
	// promised is true once the ledger is known to expect signs at the writer's interval.
	promised bool
	ended    []ending
}

// ending is a writer that left its lease or its claim behind.
type ending struct {
	id string
	// claim is nil for a writer on another host, and notices is empty for one that lost nothing.
	claim   *claim
	notices []*entry
}

// loss counts the records that a writer dropped after so many others. It has the same id whoever sends it, so they are counted once.
func (w *Writer) loss(id string, after, count int64) *entry {
	e := w.notice(schema.AdminDropped, count)
	e.EventID = deriveID(nil, string(schema.AdminDropped), id, strconv.FormatInt(after, 10)).String()
	return e
}

// interruption has the same id whoever notices it.
func (w *Writer) interruption(id, cause string) *entry {
	e := w.notice(schema.AdminInterrupted, 0)
	e.EventID, e.ReasonCode = deriveID(nil, string(schema.AdminInterrupted), id).String(), cause
	return e
}

func (w *Writer) notice(action schema.Action, count int64) *entry {
	e := &entry{Record: ledger.AdminRecord(w.config.Now(), action, byWriter, count)}
	e.Origin = w.config.Origin
	return e
}

// untilSign is how long the committer may rest if no work comes.
func (c *committer) untilSign() time.Duration {
	switch {
	case len(c.ended) > 0:
		return 0
	case c.config.Auxiliary: // it has only counts of rejected inputs to tell
		return c.config.SignInterval
	case !c.looked || !c.isConnected():
		return 0
	case c.holdsBack():
		return min(c.config.SignInterval, time.Second)
	}
	return c.config.SignInterval - time.Since(c.heardAt)
}

// holdsBack reports whether an idle committer has nothing to do but wait for its gateway to live again.
func (c *committer) holdsBack() bool {
	return len(c.ended) == 0 && c.looked && c.isConnected() && !c.config.Alive()
}

// signs reports whether a group's commit carries a sign of life.
func (c *committer) signs(g group) bool {
	appends := slices.ContainsFunc(g.requests, func(r *request) bool { return !r.flush })
	due := time.Since(c.signedAt) >= c.config.SignInterval && c.config.Alive()
	return !c.config.Auxiliary && (due || appends && !c.promised || len(g.recorded) > 0 && !c.renewed && !g.last)
}

// lookForSilent finds the writers of the origin whose leases have run out.
func (c *committer) lookForSilent(ctx context.Context) {
	first := !c.looked
	if c.looked = true; c.config.Auxiliary || time.Since(c.failedAt) < recovery {
		return
	}
	state, _ := c.destination.recall(ctx, relay.Query{Origin: c.config.Origin}) // it looks again at its next sign
	if first && state.SignIntervalMs > 0 {                                      // it takes up an earlier writer's promise, so that restarts put no sign off
		c.heardAt = time.Now().Add(-time.Duration(max(0, state.Now-state.HeardAt)) * time.Millisecond)
		c.signedAt, c.promised = c.heardAt, state.SignIntervalMs == c.config.SignInterval.Milliseconds()
	}
	for name, value := range state.Positions {
		id, isLease := strings.CutPrefix(name, relay.LeasePrefix)
		until, _ := strconv.ParseInt(value, 10, 64) // one that cannot be read has run out
		if isLease && schema.Millis(until) < state.Now && id != c.queue.claim.id && !slices.ContainsFunc(c.ended, func(e ending) bool { return e.id == id }) {
			c.ended = append(c.ended, ending{id: id, notices: []*entry{c.interruption(id, causeSilent)}})
		}
	}
}

// tell adds the writer's own notes to those of a group's commit.
func (c *committer) tell(n notes, g group) {
	set := func(name, value string) { n.positions[relay.PositionKey(c.config.Origin, name)] = value }
	for origin, numbers := range g.rejected {
		n.sign(origin, ledger.Sign{Rejected: map[string]ledger.Sequences{relay.Digest(c.queue.claim.id): numbers}})
	}
	for _, e := range c.ended {
		set(relay.LeasePrefix+e.id, "")
	}
	lease := relay.LeasePrefix + c.queue.claim.id
	if g.signs {
		n.sign(c.config.Origin, ledger.Sign{IntervalMs: c.config.SignInterval.Milliseconds()})
		if c.leased = c.leased || len(g.recorded) > 0; c.leased {
			set(lease, strconv.FormatInt(c.config.Now().Add(schema.MissedSigns*c.config.SignInterval+ledger.ClockSpread).UnixMilli(), 10))
		}
	}
	if g.last && c.leased {
		set(lease, "")
	}
}

// told notes that a group has been committed.
func (c *committer) told(g group, heard bool) {
	if g.signs {
		c.signedAt, c.renewed, c.promised = time.Now(), c.leased, true
	}
	if g.signs || heard {
		c.heardAt = time.Now()
	}
	c.leased = c.leased && !g.last
	for _, e := range c.ended {
		for _, notice := range e.notices {
			if notice.Action == schema.AdminDropped {
				c.config.Logger.Warn("an earlier writer dropped audit records", "records", *notice.Count)
			} else {
				c.config.Logger.Warn("an earlier writer did not close, and may have lost queued records", "cause", notice.ReasonCode)
			}
		}
	}
	c.releaseEnded(false)
}

func (c *committer) releaseEnded(keep bool) {
	for _, e := range c.ended {
		if e.claim != nil {
			e.claim.end(keep)
		}
	}
	c.ended = nil
}
