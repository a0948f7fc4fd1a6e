package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/schema"
)

// role is a job that a process does again and again.
type role struct {
	name string
	act  func(*actor, context.Context) error
	// may lists the requests that the role's credentials allow, beside reading.
	may []objstore.Op
}

var (
	asWriter     = role{"writer", (*actor).write, []objstore.Op{objstore.OpCreate}}
	asReader     = role{"reader", (*actor).read, nil}
	asMaintainer = role{"maintainer", (*actor).maintain, []objstore.Op{objstore.OpCreate, objstore.OpSwap, objstore.OpDelete}}
	asEraser     = role{"eraser", (*actor).erase, asMaintainer.may}
)

// process is one life of a program, with its own clock, ledger and caches.
type process struct {
	*world
	name   string
	roles  []role
	skew   time.Duration
	ledger *retention.Keeper
	// engine is nil in a process that reads the parts itself.
	engine *query.Engine
	kill   context.CancelFunc
	dead   bool
	// frozenUntil is a step.
	frozenUntil int
}

func (p *process) now() time.Time { return p.clock.Now().Add(p.skew) }

func (p *process) instant() instant {
	cutoff := schema.MillisOf(p.ledger.Now().Add(-p.retention))
	return instant{p.store.moment(), cutoff, max(cutoff, schema.MillisOf(p.clock.Now().Add(-maxSkew-p.retention)))}
}

func (p *process) since(start instant) during { return during{start, p.instant()} }

// actor is one role in one process.
type actor struct {
	*process
	*rand.Rand
	// unacknowledged is sent again, as a gateway would.
	unacknowledged []schema.Record
}

func (a *actor) write(ctx context.Context) error {
	switch a.IntN(8) {
	case 0:
		return a.ledger.Publish(ctx)
	case 1:
		return a.ledger.CompactIfDue(ctx)
	case 2:
		if a.IntN(4) == 0 {
			return a.ledger.Prepare(ctx) // with the process's own retention setting
		}
	}
	if a.unacknowledged == nil {
		for range 1 + a.IntN(4) {
			a.unacknowledged = append(a.unacknowledged, a.record())
		}
	}
	if err := a.append(ctx, a.unacknowledged); err != nil {
		return err
	}
	a.unacknowledged = nil
	return nil
}

func (p *process) append(ctx context.Context, records []schema.Record) error {
	start := p.instant()
	outcomes, err := p.ledger.Append(ctx, ledger.Batch{Records: slices.Clone(records)})
	if err == nil {
		p.store.checkAcknowledged(p.since(start), records, outcomes)
	}
	return err
}

const eventsPerRun = 12

// record is new, or else a replay of any writer's.
func (a *actor) record() schema.Record {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.sent) > 0 && a.IntN(3) == 0 {
		return a.sent[len(a.sent)-1-a.IntN(min(len(a.sent), 40))]
	}
	now := schema.MillisOf(a.ledger.Now())
	r := schema.Record{Family: auditFamilies[max(0, a.IntN(9)-5)]}
	r.Origin, r.EventID = origins[len(a.sent)%len(origins)], fmt.Sprint("event-", len(a.sent)/len(origins))
	r.RunID, r.OccurredAt = fmt.Sprint("run-", len(a.sent)/eventsPerRun+a.IntN(2)), now
	switch a.IntN(12) {
	case 0:
		r.OccurredAt = now.Add(-upTo(a.Rand, a.retention+day))
	case 1:
		r.OccurredAt = now.Add(-a.retention).Day().End() // about to expire
	case 2:
		r.OccurredAt = now.Add(upTo(a.Rand, ledger.MaxFuture))
	case 3, 4:
		r.OccurredAt = now.Add(-day)
	}
	if r.Family != schema.Activity {
		r.ContextID = "context-of-" + r.RunID
	} else {
		r.Kind, r.Action, r.Status, r.AgentID = schema.KindAgentRun, schema.RunStarted, schema.Started, idOf(&r)
		r.Actor, r.SourceSequence = schema.Actor{Type: schema.ActorAgent, ID: "main"}, 1
		if a.IntN(2) == 0 { // in any order and on any day, so that stored finishes get other starts
			r.Action, r.Status = schema.RunFinished, schema.Succeeded
		}
	}
	a.sent = append(a.sent, r)
	return r
}

func (a *actor) maintain(ctx context.Context) error {
	start := a.instant()
	_, err := a.ledger.Maintain(ctx)
	if err == nil {
		a.store.checkGone(a.since(start), func(r *row) bool { return r.erasedBy(start.moment) })
	}
	return err
}

func (a *actor) erase(ctx context.Context) error {
	a.mu.Lock()
	run := run{origins[a.IntN(len(origins))], fmt.Sprint("run-", max(0, len(a.sent)/eventsPerRun-a.IntN(3)))}
	a.mu.Unlock()
	a.store.locked(func() { a.store.condemned[run] = true })
	start := a.instant()
	_, err := a.ledger.Erase(ctx, retention.Selection{RunIDs: []string{run.id}, Origins: []string{run.origin}}, "operator")
	if err == nil {
		a.store.checkErasure(a.since(start), run)
	}
	return err
}

// read goes on from the cursor that the last reader left, which may be another process.
func (a *actor) read(ctx context.Context) error {
	switch a.IntN(8) {
	case 0:
		return a.count(ctx)
	case 1:
		v, err := a.ledger.View(ctx)
		// Lifecycle rules can take back what is only in the log, and verify then rightly objects.
		if err == nil && v.Number > 0 && (!a.lifecycle || v.Number == v.Checkpoint() && len(v.Uncompacted)+len(v.Losses()) == 0) {
			a.mu.Lock()
			a.digests = append(a.digests, v.Digest().String())
			a.mu.Unlock()
		}
		if err == nil {
			_, err = a.ledger.Status(ctx)
		}
		return err
	}
	family := auditFamilies[max(0, a.IntN(9)-5)]
	a.mu.Lock()
	cursor := a.cursors[family]
	a.mu.Unlock()
	next, err := a.readPage(ctx, family, cursor, 1+a.IntN(30))
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.cursors[family] = next
	}
	return err
}

func (p *process) readPage(ctx context.Context, family schema.Family, cursor int64, limit int) (next int64, err error) {
	start, result := p.instant(), page{family: family, cursor: cursor}
	if p.engine != nil && family == schema.Activity {
		result.records, result.next, err = p.list(ctx, cursor, limit)
	} else {
		err = p.ledger.WithView(ctx, func(v *ledger.View) (err error) {
			result.records, err = p.newest(ctx, v, query.Query{Family: family, Below: cursor, Limit: limit + 1, Capped: true})
			return err
		})
		if len(result.records) > limit {
			result.records, result.next = result.records[:limit], result.records[limit-1].Sequence
		}
	}
	if err == nil {
		p.store.checkPage(p.since(start), result)
	}
	return result.next, err
}

// list calls audit.activity.list.
func (p *process) list(ctx context.Context, cursor int64, limit int) (records []*schema.Record, next int64, err error) {
	params := schema.LegacyListParams{Limit: schema.Limit(limit)}
	if cursor > 0 {
		params.Cursor = fmt.Sprint(cursor)
	}
	var answer bytes.Buffer
	err = p.engine.List(ctx, &answer, schema.ListParams{LegacyListParams: params})
	var result schema.ListResult
	if err == nil {
		err = json.Unmarshal(answer.Bytes(), &result)
	}
	for _, event := range result.Events {
		records = append(records, &schema.Record{Family: schema.Activity, Event: event})
	}
	next, _ = schema.ParseCursor(result.NextCursor)
	return records, next, err
}

// newest returns at least the query's limit of records, if there are so many.
func (p *process) newest(ctx context.Context, v *ledger.View, q query.Query) (records []*schema.Record, err error) {
	if p.engine != nil {
		hits, err := p.engine.Select(ctx, v, q)
		for _, hit := range hits {
			records = append(records, new(schema.Record))
			hit.Read(records[len(records)-1])
		}
		return records, err
	}
	records, err = v.Records(ctx, q.Family, v.Retained(q.Family))
	records = slices.DeleteFunc(records, func(r *schema.Record) bool {
		return r.OccurredAt < v.Cutoff() || q.Below > 0 && r.Sequence >= q.Below
	})
	slices.SortFunc(records, func(a, b *schema.Record) int { return int(b.Sequence - a.Sequence) })
	return records, err
}

func (p *process) count(ctx context.Context) error {
	start, counts := p.instant(), map[string]int64{}
	err := p.ledger.WithView(ctx, func(v *ledger.View) error {
		parts, err := v.Rollups(ctx, ledger.Everything)
		if err != nil {
			return err
		}
		rollups, err := p.ledger.Records(ctx, parts...)
		if err != nil {
			return err
		}
		unsealed, err := p.ledger.Records(ctx, slices.DeleteFunc(v.Unsealed(), func(part *ledger.Part) bool {
			return p.lifecycle && part.Newest < v.Cutoff()
		})...)
		clear(counts)
		for _, rollup := range append(rollups, ledger.Rollup(unsealed)...) {
			counts[rollup.AgentID] += *rollup.Count
		}
		return err
	})
	if err == nil {
		p.store.checkCounts(p.since(start), counts, p.lifecycle)
	}
	return err
}

// isDamage is true of an error that would send an operator to look for damage.
func isDamage(err error) bool {
	_, is := errors.AsType[*ledger.DamageError](err)
	return is
}
