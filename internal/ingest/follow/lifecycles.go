package follow

import (
	"cmp"
	"context"
	"maps"
	"math"

	"github.com/auditlake/auditlake/internal/relay"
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

// owners knows what the ledger says of each owner of the follower's origin, from a cutoff on.
type owners struct {
	// known is nil until it is first needed.
	known  map[string]relay.Owner
	cutoff schema.Millis
}

// read adds a record for each owner whose state in the source differs from the ledger's newest record of it.
func (o *owners) read(ctx context.Context, p *pass, c *connection) error {
	if !c.has(ownerBindings) {
		return nil
	}
	if p.survey != nil {
		o = &owners{known: map[string]relay.Owner{}} // to which every owner is new
	} else if o.known == nil || p.cutoff < o.cutoff {
		if err := o.recall(ctx, p); err != nil {
			return err
		}
	}
	o.cutoff = p.cutoff
	maps.DeleteFunc(o.known, func(_ string, last relay.Owner) bool { return last.At < o.cutoff })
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

func (o *owners) recall(ctx context.Context, p *pass) error {
	known := map[string]relay.Owner{}
	for query := (relay.Query{Owners: true}); query.Owners; {
		state, err := p.recall(ctx, query)
		if err != nil {
			return err
		} else if state.Damage != "" {
			p.log.Warn("a damaged file of the ledger is passed over: run auditlake verify", "error", state.Damage)
		}
		for _, owner := range state.Owners {
			known[owner.Key], query.After = owner, owner.Key
		}
		query.Owners = state.More && len(state.Owners) > 0
	}
	o.known = known
	return nil
}

func (o *owners) compare(ctx context.Context, p *pass, t *table, r *row) error {
	if r.blocked && t.kind == schema.KindTask {
		r.Status = schema.Blocked
	} else if !schema.IsCode(string(r.Status)) {
		r.Status = schema.Unknown
	}
	r.Kind = t.kind
	now := relay.OwnerOf(&r.Record)
	switch last, seen := o.known[now.Key]; {
	case !seen:
		// The record lasts as long as its context, however old the owner is, and does not come back once that has expired.
		if r.OccurredAt = max(r.OccurredAt, r.StartedAt); r.OccurredAt < p.cutoff && p.survey == nil || p.handover.covers(place{t.name, r.rowid}, &r.Record) {
			return nil
		}
	case last.State == now.State:
		return nil
	default:
		r.OccurredAt = max(p.now(), last.At+1) // the newest record is the one shown, whatever the clock does
	}
	now.At = r.OccurredAt
	if err := t.add(ctx, p, r); err != nil {
		return err
	}
	if !p.isFuture(now.At) { // or else it is a gap for now, and is tried again
		o.known[now.Key] = now
	}
	return nil
}
