package follow

import (
	"context"
	"maps"
	"math"
	"strings"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

const ownerBindings = "execution_owner_lifecycle_bindings"

// lifecycles lists the tables of owners. Their rows change in place, so every pass reads those that are bound to an execution.
var lifecycles = []*table{
	ownerTable(schema.KindCron, "cron_run_receipts", "t.receipt_id", "t.started_at_ms", "t.status"),
	ownerTable(schema.KindTask, "task_runs", "t.task_id", "t.created_at", "iif(t.terminal_outcome = 'blocked', 'blocked', t.status)"),
	ownerTable(schema.KindFlow, "flow_runs", "t.flow_id", "t.created_at", "t.status"),
}

func ownerTable(kind schema.Kind, name, id, created, status string) *table {
	return &table{name: name, family: schema.Decisions, kind: kind, selects: func(c *connection, r *row) ([]field, string) {
		fields := append(bindingFields("b", r), text(id, &r.DecisionID), integer(created, &r.StartedAt), text(status, &r.Status))
		// CROSS keeps the owners as the outer loop, so that a page costs no more than its rows.
		joins := "CROSS JOIN " + ownerBindings + " b ON b.owner_kind = '" + string(kind) + "' AND b.owner_id = " + id
		contextCreated := "NULL"
		if c.has(contexts.name) {
			contextCreated, joins = "x.created_at", joins+" LEFT JOIN "+contexts.name+" x ON x.context_id = b.context_id"
		}
		return append(fields, integer(contextCreated, &r.OccurredAt)), joins
	}}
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

// owners knows what the ledger says of each owner of the follower's origin. It is nil until that is first needed.
type owners map[owner]sighting

// read adds a record for each owner of which the source says something else than the ledger.
func (o *owners) read(ctx context.Context, p *pass, c *connection) error {
	if !c.has(ownerBindings) {
		return nil
	}
	if *o == nil {
		if err := p.withView(ctx, func(v *ledger.View) error { return o.recall(ctx, p, v) }); err != nil {
			return err
		}
	}
	cutoff := p.cutoff()
	maps.DeleteFunc(*o, func(_ owner, s sighting) bool { return s.at < cutoff })
	for _, t := range lifecycles {
		for from, more := int64(math.MinInt64), c.has(t.name); more && ctx.Err() == nil; {
			rows, err := c.page(t, from)
			for _, r := range rows {
				if err := o.compare(ctx, p, t, r); err != nil {
					return err
				}
				from = r.rowid + 1
			}
			if err != nil {
				return err
			}
			more = len(rows) == pageRows
		}
	}
	return ctx.Err()
}

func (o *owners) recall(ctx context.Context, p *pass, v *ledger.View) error {
	known := owners{}
	if err := p.reader.Scan(ctx, v.Retained(schema.Decisions), func(_ *ledger.Part, r *schema.Record) {
		if !r.Kind.IsLifecycle() || r.Origin != p.config.Origin {
			return
		}
		if s := known[owner{r.Kind, r.DecisionID}]; r.OccurredAt > s.at || r.OccurredAt == s.at && r.Sequence > s.sequence {
			// A scanned string would keep its whole column in memory.
			known[owner{clone(r.Kind), clone(r.DecisionID)}] =
				sighting{clone(r.Status), clone(r.ContextID), clone(r.ExecutionID), r.OccurredAt, r.Sequence}
		}
	}); err != nil {
		return err
	}
	*o = known
	return nil
}

func clone[T ~string](text T) T { return T(strings.Clone(string(text))) }

func (o *owners) compare(ctx context.Context, p *pass, t *table, r *row) error {
	if !t.kind.KnowsStatus(r.Status) {
		r.Status = schema.Unknown
	}
	key := owner{t.kind, r.DecisionID}
	switch last, seen := (*o)[key]; {
	case !seen:
		// The record lasts as long as its context, however old the owner is, and does not come back once that has expired.
		if r.OccurredAt = max(r.OccurredAt, r.StartedAt); r.OccurredAt < p.cutoff() {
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
	(*o)[key] = now
	return nil
}
