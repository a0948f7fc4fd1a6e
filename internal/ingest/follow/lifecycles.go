package follow

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

const ownerBindings = "execution_owner_lifecycle_bindings"

// lifecycles lists the tables of owners: the scheduled runs, tasks and flows that executions belong to.
// Their rows change in place, so every pass reads those that are bound to an execution.
var lifecycles = []*table{
	ownerTable(schema.KindCron, "cron_run_receipts", "t.receipt_id", "t.started_at_ms"),
	ownerTable(schema.KindTask, "task_runs", "t.task_id", "t.created_at"),
	ownerTable(schema.KindFlow, "flow_runs", "t.flow_id", "t.created_at"),
}

func ownerTable(kind schema.Kind, name, id, created string) *table {
	return &table{
		name: name, family: schema.Decisions, kind: kind,
		joins: []join{
			// CROSS keeps the owners as the outer loop, so that a page costs no more than its rows.
			{"CROSS JOIN", ownerBindings, "b", "b.owner_kind = '" + string(kind) + "' AND b.owner_id = " + id},
			{"LEFT JOIN", contexts.name, "x", "x.context_id = b.context_id"},
		},
		needs: id + ", " + created + ", t.status, b.context_id, b.execution_id",
		selects: func(_ scope, r *row) []field {
			return append(bindingFields("b", r),
				text(id, &r.DecisionID),
				integer(created, &r.StartedAt),
				text("t.status", &r.Status),
				test("t.terminal_outcome = 'blocked'", &r.blocked),
				integer("x.created_at", &r.OccurredAt),
			)
		},
	}
}

type owner struct {
	kind schema.Kind
	id   string
}

// sighting is the newest record of an owner.
type sighting struct {
	status                 schema.Status
	contextID, executionID string
	at                     schema.Millis
	sequence               int64
}

// owners knows what the ledger says of each owner of the follower's origin, from a cutoff on.
type owners struct {
	// known is nil until it is first needed.
	known  map[owner]sighting
	cutoff schema.Millis
}

// read adds a record for each owner whose state in the source differs from the ledger's newest record of it.
func (o *owners) read(ctx context.Context, p *pass, c *connection) error {
	if !c.has(ownerBindings) {
		return nil
	}
	if o.known == nil || p.cutoff < o.cutoff {
		if err := o.recall(ctx, p); err != nil {
			return err
		}
	}
	o.cutoff = p.cutoff
	maps.DeleteFunc(o.known, func(_ owner, s sighting) bool { return s.at < o.cutoff })
	var failures []error
	for _, t := range lifecycles {
		if c.has(t.name) {
			failures = append(failures, o.readTable(ctx, p, c, t))
		}
	}
	return cmp.Or(failures...)
}

func (o *owners) readTable(ctx context.Context, p *pass, c *connection, t *table) error {
	for from := int64(math.MinInt64); ctx.Err() == nil; {
		rows, err := c.page(t, from)
		for _, r := range rows {
			if err := o.compare(ctx, p, t, r); err != nil {
				return err
			}
			from = r.rowid + 1
		}
		if err != nil || len(rows) < pageRows {
			return err
		}
	}
	return ctx.Err()
}

// recall reads the ledger's decisions. It does without a damaged file, whose owners are then mirrored anew.
func (o *owners) recall(ctx context.Context, p *pass) error {
	known := map[owner]sighting{}
	visit := func(_ *ledger.Part, r *schema.Record) {
		if !r.Kind.IsLifecycle() || r.Origin != p.config.Origin {
			return
		}
		if s := known[owner{r.Kind, r.DecisionID}]; r.OccurredAt > s.at || r.OccurredAt == s.at && r.Sequence > s.sequence {
			// A scanned string would keep its whole column in memory.
			known[owner{clone(r.Kind), clone(r.DecisionID)}] =
				sighting{clone(r.Status), clone(r.ContextID), clone(r.ExecutionID), r.OccurredAt, r.Sequence}
		}
	}
	var parts []*ledger.Part
	err := p.withView(ctx, func(v *ledger.View) (err error) {
		if parts, err = v.Parts(ctx, schema.Decisions, v.Retained(schema.Decisions)); err != nil {
			return err
		}
		return p.reader.Scan(ctx, parts, visit)
	})
	if isDamage(err) {
		p.log.Warn("a damaged file of the ledger is passed over: run auditlake verify", "error", err)
		for part := range slices.Chunk(parts, 1) {
			if err := p.withStore(ctx, func() error { return p.reader.Scan(ctx, part, visit) }); err != nil && !isDamage(err) {
				return err
			}
		}
	} else if err != nil {
		return err
	}
	o.known = known
	return nil
}

func isDamage(err error) bool {
	_, is := errors.AsType[*ledger.DamageError](err)
	return is
}

func clone[T ~string](text T) T { return T(strings.Clone(string(text))) }

func (o *owners) compare(ctx context.Context, p *pass, t *table, r *row) error {
	if r.blocked && t.kind == schema.KindTask {
		r.Status = schema.Blocked
	} else if !schema.IsCode(string(r.Status)) {
		r.Status = schema.Unknown
	}
	key := owner{t.kind, r.DecisionID}
	switch last, seen := o.known[key]; {
	case !seen:
		// The record lasts as long as its context, however old the owner is, and does not come back once that has expired.
		if r.OccurredAt = max(r.OccurredAt, r.StartedAt); r.OccurredAt < p.cutoff {
			return nil
		}
	case last.status == r.Status && last.contextID == r.ContextID && last.executionID == r.ExecutionID:
		return nil
	default:
		r.OccurredAt = max(p.now(), last.at+1) // the newest record is the one shown, whatever the clock does
	}
	now := sighting{status: r.Status, contextID: r.ContextID, executionID: r.ExecutionID, at: r.OccurredAt}
	if err := t.add(ctx, p, r); err != nil {
		return err
	}
	if !p.isFuture(now.at) { // or else it is a gap for now, and is tried again
		o.known[key] = now
	}
	return nil
}
