package inspect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/schema"
)

// stages holds the cursor letter of each stage after admission, in order: approval, message, generic fact, cron, task, flow.
const stages = "amgctf"

// story is an execution's admission and then all its decisions, in the order of their pages.
type story struct {
	admission schema.DecisionDisplay
	steps     []step
}

type step struct {
	schema.StageCursor
	// tie orders the steps of one moment, before their rows do.
	tie     string
	display schema.DecisionDisplay
}

func stageRank(letter byte) int { return strings.IndexByte(stages, letter) }

func storyOf(execution *schema.Record, evidence []*schema.Record) (*story, error) {
	var context struct {
		MissingEvidence []string `json:"missingEvidence"`
	}
	if err := json.Unmarshal([]byte(execution.Context), &context); err != nil {
		return nil, err
	}
	s := &story{admission: admissionDisplay(execution, context.MissingEvidence)}
	add := func(stage byte, row int64, tie string, display schema.DecisionDisplay) {
		s.steps = append(s.steps, step{schema.StageCursor{Stage: stage, At: display.OccurredAt, Row: row}, tie, display})
	}
	type owner struct {
		kind schema.Kind
		id   string
	}
	owners := map[owner][]*schema.Record{}
	for _, r := range evidence {
		switch {
		case r.Kind == schema.KindApproval && r.RunID == execution.RunID:
			add('a', r.Sequence, r.DecisionID, approvalDisplay(execution, r))
		case r.Kind.IsLifecycle() && r.ContextID == execution.ContextID:
			key := owner{r.Kind, r.DecisionID}
			owners[key] = append(owners[key], r)
		case r.Kind == schema.KindFact && r.ContextID == execution.ContextID:
			add('g', r.Sequence, r.DecisionID, factDisplay(r))
		case !isBound(execution, r):
		case (r.Family == schema.Progress || r.Action == schema.OutboundFinished) && (r.StartedAt == 0 || r.StartedAt == execution.OccurredAt):
			add('m', messageRow(r), "", messageDisplay(r))
		}
	}
	for key, statuses := range owners {
		// The owner's first record gives its row, so that a cursor survives a change of status.
		first := slices.MinFunc(statuses, func(a, b *schema.Record) int { return cmp.Compare(a.Sequence, b.Sequence) })
		newest := slices.MaxFunc(statuses, func(a, b *schema.Record) int {
			return cmp.Or(cmp.Compare(a.OccurredAt, b.OccurredAt), cmp.Compare(a.Sequence, b.Sequence))
		})
		newest.StartedAt = cmp.Or(first.StartedAt, first.OccurredAt)
		add(key.kind[0], first.Sequence, "", lifecycleDisplay(execution, newest, first.Sequence))
	}
	slices.SortFunc(s.steps, func(a, b step) int {
		return cmp.Or(stageRank(a.Stage)-stageRank(b.Stage), cmp.Compare(a.At, b.At), cmp.Compare(a.tie, b.tie), cmp.Compare(a.Row, b.Row))
	})
	return s, nil
}

// page returns the displays after a cursor, and the next cursor if more remain.
func (s *story) page(cursor string, limit int) (displays []schema.DecisionDisplay, next string, err error) {
	start, err := s.start(cursor)
	if err != nil {
		return nil, "", err
	}
	if cursor == "" {
		displays = append(displays, s.admission)
	}
	end := min(len(s.steps), start+limit-len(displays))
	for _, step := range s.steps[start:end] {
		displays = append(displays, step.display)
	}
	switch {
	case end == len(s.steps):
	case end == 0:
		next = schema.StageCursor{Stage: stages[0]}.String()
	case s.steps[end].Stage != s.steps[end-1].Stage:
		next = schema.StageCursor{Stage: s.steps[end].Stage}.String()
	default:
		next = s.steps[end-1].String()
	}
	return displays, next, nil
}

func (s *story) start(cursor string) (int, error) {
	if cursor == "" {
		return 0, nil
	}
	place, isStage := schema.ParseStageCursor(cursor)
	if !isStage {
		skipped, _ := schema.ParseCursor(cursor) // admission is the first of them
		return int(min(skipped-1, int64(len(s.steps)))), nil
	}
	if place.At == 0 && place.Row == 0 {
		start, _ := slices.BinarySearchFunc(s.steps, place.Stage, func(s step, stage byte) int { return stageRank(s.Stage) - stageRank(stage) })
		return start, nil
	}
	if i := slices.IndexFunc(s.steps, func(s step) bool { return s.StageCursor == place }); i >= 0 {
		return i + 1, nil
	}
	return 0, &schema.FieldError{Field: "decisionCursor", Problem: "names no retained decision of this execution; start again without it"}
}

// mostApprovals is the number beyond which OpenClaw does not sum approvals up.
const mostApprovals = 128

// coverage sums up every step, whichever page is shown.
func (s *story) coverage() schema.RunCoverage {
	missing := slices.Clone(s.admission.MissingEvidence)
	states := map[schema.Coverage]bool{}
	bounded := len(s.steps) > mostApprovals && s.steps[mostApprovals].Stage == 'a'
	if bounded {
		missing, states[schema.CoverageUnknown] = append(missing, "operator_approval.summary_bounded"), true
	}
	for _, step := range s.steps {
		switch d := &step.display; {
		case bounded && step.Stage == 'a':
		case strings.HasSuffix(d.Decision.ReasonCode, "_run_status_unknown"): // it affects only its own display
			states[schema.CoverageAttributionOnly] = true
		default:
			missing, states[d.Enforcement.CoverageState] = append(missing, d.MissingEvidence...), true
		}
	}
	slices.Sort(missing)
	if missing = slices.Compact(missing); len(missing) > schema.MaxContextEntries {
		missing, states[schema.CoverageUnknown] = append(missing[:schema.MaxContextEntries-1], "decision.missing_evidence_truncated"), true
		slices.Sort(missing)
	}
	for _, state := range []schema.Coverage{schema.CoverageUnknown, schema.CoverageEnforced, schema.CoverageAttributionOnly} {
		if states[state] {
			return schema.RunCoverage{State: state, MissingEvidence: missing}
		}
	}
	return schema.RunCoverage{State: s.admission.Enforcement.CoverageState, MissingEvidence: missing}
}
