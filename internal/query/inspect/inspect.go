// Package inspect answers audit.run.inspect and audit.run.explain: who an execution ran for, and what was decided along the way.
package inspect

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/schema"
)

// Run answers audit.run.inspect, within the caps. The parameters must be normalized.
func Run(ctx context.Context, engine *query.Engine, params schema.InspectParams) (schema.InspectResult, error) {
	result, err := answer(ctx, inspection{engine: engine, InspectParams: params, capped: true})
	return result.InspectResult, err
}

// Explain answers audit.run.explain, from all that is retained. The parameters must be normalized.
func Explain(ctx context.Context, engine *query.Engine, params schema.ExplainParams) (schema.ExplainResult, error) {
	return answer(ctx, inspection{engine: engine, InspectParams: params.InspectParams, origin: params.Origin, confined: params.Origin != "" || params.NoOrigin})
}

func answer(ctx context.Context, start inspection) (result schema.ExplainResult, err error) {
	err = start.engine.WithView(ctx, func(v *ledger.View) error {
		in := start
		in.view = v
		result.InspectResult, err = in.run(ctx)
		result.Origin = in.origin
		return err
	})
	return result, err
}

// inspection reads everything from one view, so that its answer is consistent.
type inspection struct {
	engine *query.Engine
	view   *ledger.View
	schema.InspectParams
	capped bool
	// origin is whose the id is, once that is known. Confined says that queries must name it, as the ledger may have others.
	origin   string
	confined bool
}

func (in *inspection) run(ctx context.Context) (schema.InspectResult, error) {
	selector := query.Is(query.RunID, in.RunID)
	if in.ExecutionID != "" {
		selector = query.Is(query.ExecutionID, in.ExecutionID)
	}
	if err := in.prefetch(ctx, selector); err != nil {
		return schema.InspectResult{}, err
	}
	if err := in.settleOrigin(ctx, selector); err != nil {
		return schema.InspectResult{}, err
	}
	contexts, err := in.find(ctx, in.matching(schema.Executions, selector))
	switch {
	case err != nil:
		return schema.InspectResult{}, err
	case len(contexts) > 1 && in.RunID != "":
		return in.ambiguous(contexts), nil
	case len(contexts) > 0 && contexts[0].Context == "":
		return corruptContext.result(contexts[0].RunID, in.ExecutionID), nil
	case len(contexts) > 0:
		return in.present(ctx, contexts[0])
	case in.ExecutionID != "":
		return executionNotFound.result("", in.ExecutionID), nil
	}
	why, err := in.whyNoContext(ctx, selector)
	return why.result(in.RunID, ""), err
}

func (in *inspection) matching(family schema.Family, conditions ...schema.Condition) query.Query {
	if in.confined {
		conditions = append(conditions, query.Is(query.Origin, in.origin))
	}
	return query.Query{Family: family, All: conditions, Capped: in.capped}
}

// find returns every match, newest first. There are few, which Go sorts sooner than DuckDB sets up a sort.
func (in *inspection) find(ctx context.Context, q query.Query) ([]*schema.Record, error) {
	q.AnyOrder = true
	hits, err := in.engine.Select(ctx, in.view, q)
	records := make([]*schema.Record, len(hits))
	for i, hit := range hits {
		records[i] = new(schema.Record)
		hit.Read(records[i])
		in.origin = records[i].Origin
	}
	slices.SortFunc(records, func(a, b *schema.Record) int { return cmp.Compare(b.Sequence, a.Sequence) })
	return records, err
}

// mostGuesses bounds the files of a family that are fetched before they are known to be needed.
const mostGuesses = 3

// prefetch spares a cold instance a round trip for each family, by fetching with the contexts the files that probably go with them.
func (in *inspection) prefetch(ctx context.Context, selector schema.Condition) error {
	candidates := func(q query.Query) []*ledger.Part {
		parts, _ := in.engine.Candidates(ctx, in.view, q) // the query that needs them reports any error
		return parts
	}
	parts := candidates(in.matching(schema.Executions, selector))
	if len(parts) > mostGuesses || len(parts) > 0 && in.engine.Holds(parts) {
		return nil
	}
	contexts := parts
	for _, family := range []schema.Family{schema.Decisions, schema.Progress, schema.Activity} {
		var guesses []*ledger.Part
		if in.RunID != "" {
			guesses = candidates(in.matching(family, selector))
		}
		if len(guesses) == 0 {
			guesses = slices.DeleteFunc(candidates(in.matching(family)), func(p *ledger.Part) bool {
				return !slices.ContainsFunc(contexts, func(c *ledger.Part) bool { return c.Oldest <= p.Newest && p.Oldest <= c.Newest })
			})
		}
		if len(guesses) <= mostGuesses {
			parts = append(parts, guesses...)
		}
	}
	return in.engine.Prefetch(ctx, in.view, parts)
}

func (in *inspection) whyNoContext(ctx context.Context, run schema.Condition) (absence, error) {
	decisions, err := in.find(ctx, in.matching(schema.Decisions, run))
	if err != nil || slices.ContainsFunc(decisions, func(r *schema.Record) bool { return !r.Kind.IsLifecycle() }) {
		return unlinkedDecisions, err
	}
	activity := in.matching(schema.Activity, run, query.NoMessage)
	activity.Limit = 1
	events, err := in.find(ctx, activity)
	if len(events) > 0 {
		return contextUnavailable, err
	}
	return runNotFound, err
}

func (in *inspection) ambiguous(contexts []*schema.Record) schema.InspectResult {
	slices.SortFunc(contexts, func(a, b *schema.Record) int {
		return cmp.Or(cmp.Compare(a.OccurredAt, b.OccurredAt), cmp.Compare(a.ExecutionID, b.ExecutionID))
	})
	offset, _ := schema.ParseCursor(in.ExecutionCursor)
	start := int(min(offset, int64(len(contexts))))
	end := min(start+int(in.ExecutionLimit), len(contexts))
	result := selectionRequired.result(in.RunID, "")
	result.Identity.Candidates = []schema.Candidate{}
	for _, r := range contexts[start:end] {
		result.Identity.Candidates = append(result.Identity.Candidates,
			schema.Candidate{ExecutionID: r.ExecutionID, ContextID: r.ContextID, CreatedAt: r.OccurredAt})
	}
	if end < len(contexts) {
		result.NextExecutionCursor = strconv.Itoa(end)
	}
	return result
}

func (in *inspection) present(ctx context.Context, execution *schema.Record) (schema.InspectResult, error) {
	run := query.Is(query.RunID, execution.RunID)
	bound := query.Is(query.ContextID, execution.ContextID)
	var evidence []*schema.Record
	decisions := in.matching(schema.Decisions)
	decisions.Any = []schema.Condition{run, bound}
	for _, q := range []query.Query{decisions, in.matching(schema.Progress, bound, run), in.matching(schema.Activity, bound, run)} {
		records, err := in.find(ctx, q)
		if err != nil {
			return schema.InspectResult{}, err
		}
		evidence = append(evidence, records...)
	}
	story, err := storyOf(execution, evidence)
	if err != nil {
		return schema.InspectResult{}, err
	}
	displays, next, err := story.page(in.DecisionCursor, int(in.DecisionLimit))
	return schema.InspectResult{
		SchemaVersion:    1,
		Run:              schema.InspectedRun{RunID: execution.RunID, ExecutionID: execution.ExecutionID, Status: "known"},
		Identity:         schema.RunIdentity{State: schema.EvidencePresent, Context: jsontext.Value(execution.Context)},
		DecisionDisplays: displays, Coverage: story.coverage(), NextDecisionCursor: next,
	}, err
}
