package schema

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Page sizes of audit.run.inspect.
const (
	DefaultInspectLimit = 50
	MaxExecutionLimit   = 50
	MaxDecisionLimit    = 100
)

// InspectParams are the parameters of audit.run.inspect. Exactly one of RunID and ExecutionID is set.
type InspectParams struct {
	RunID       string `json:"runId,omitzero"`
	ExecutionID string `json:"executionId,omitzero"`
	// ExecutionCursor and ExecutionLimit page through the candidates of an ambiguous run.
	ExecutionCursor string `json:"executionCursor,omitzero"`
	ExecutionLimit  Limit  `json:"executionLimit,omitzero"`
	DecisionCursor  string `json:"decisionCursor,omitzero"`
	DecisionLimit   Limit  `json:"decisionLimit,omitzero"`
}

// Normalize implements [Params].
func (p *InspectParams) Normalize() error {
	var c Check
	c.That((p.RunID == "") != (p.ExecutionID == ""), "", "give exactly one of runId and executionId")
	c.Length("runId", p.RunID, 0, MaxIDLength)
	c.Length("executionId", p.ExecutionID, 0, MaxIDLength)
	c.Length("executionCursor", p.ExecutionCursor, 0, MaxIDLength)
	c.Length("decisionCursor", p.DecisionCursor, 0, MaxIDLength)
	if p.RunID == "" {
		c.That(p.ExecutionCursor == "", "executionCursor", "applies only with runId")
		c.That(p.ExecutionLimit == 0, "executionLimit", "applies only with runId")
	} else {
		c.limit("executionLimit", &p.ExecutionLimit, DefaultInspectLimit, MaxExecutionLimit)
	}
	c.limit("decisionLimit", &p.DecisionLimit, DefaultInspectLimit, MaxDecisionLimit)
	if _, isStage := ParseStageCursor(p.DecisionCursor); !isStage {
		c.cursor("decisionCursor", p.DecisionCursor)
	} else if p.ExecutionCursor == p.DecisionCursor {
		p.ExecutionCursor = "" // OpenClaw's command sends its one --cursor as both
	}
	c.cursor("executionCursor", p.ExecutionCursor)
	return c.Err()
}

// ExplainParams are the parameters of audit.run.explain. Without Origin or NoOrigin, no more than one origin may have the id.
type ExplainParams struct {
	InspectParams
	Origin string `json:"origin,omitzero"`
	// NoOrigin chooses the records that have none.
	NoOrigin bool `json:"noOrigin,omitzero"`
}

// Normalize implements [Params].
func (p *ExplainParams) Normalize() error {
	var c Check
	c.That(p.Origin == "" || !p.NoOrigin, "", "give no more than one of origin and noOrigin")
	return cmp.Or(c.Err(), p.InspectParams.Normalize())
}

// ExplainResult is the answer of audit.run.explain.
type ExplainResult struct {
	InspectResult
	// Origin is the one that the answer is about, if it has a name.
	Origin string `json:"origin,omitzero"`
}

// StageCursor names the last display of a page, or with a zero time and row the start of a stage.
type StageCursor struct {
	// Stage is one of the letters a, m, g, c, t and f.
	Stage byte
	At    Millis
	Row   int64
}

var stageCursorForm = regexp.MustCompile(`^([amgctf]):(0|[1-9]\d*):(0|[1-9]\d*)$`)

// ParseStageCursor reads <stage>:<time>:<row>.
func ParseStageCursor(cursor string) (StageCursor, bool) {
	match := stageCursorForm.FindStringSubmatch(cursor)
	if match == nil {
		return StageCursor{}, false
	}
	at, atErr := strconv.ParseInt(match[2], 10, 54)
	row, rowErr := strconv.ParseInt(match[3], 10, 54)
	return StageCursor{match[1][0], Millis(at), row}, atErr == nil && rowErr == nil
}

func (c StageCursor) String() string { return fmt.Sprintf("%c:%d:%d", c.Stage, int64(c.At), c.Row) }

// InspectResult is the answer of audit.run.inspect.
type InspectResult struct {
	SchemaVersion       int               `json:"schemaVersion"`
	Run                 InspectedRun      `json:"run"`
	Identity            RunIdentity       `json:"identity"`
	DecisionDisplays    []DecisionDisplay `json:"decisionDisplays"`
	Coverage            RunCoverage       `json:"coverage"`
	NextDecisionCursor  string            `json:"nextDecisionCursor,omitzero"`
	NextExecutionCursor string            `json:"nextExecutionCursor,omitzero"`
}

// InspectedRun says whether the ledger knows the run: Status is known or unknown.
type InspectedRun struct {
	RunID       string `json:"runId,omitzero"`
	ExecutionID string `json:"executionId,omitzero"`
	Status      string `json:"status"`
}

// RunIdentity holds the context when State is present, and otherwise says why there is none.
type RunIdentity struct {
	State Evidence `json:"state"`
	// Context is an [ExecutionContext], as it is stored.
	Context         jsontext.Value `json:"context,omitzero"`
	ReasonCode      string         `json:"reasonCode,omitzero"`
	Candidates      []Candidate    `json:"candidates,omitzero"`
	MissingEvidence []string       `json:"missingEvidence,omitzero"`
	Remediation     []Remediation  `json:"remediation,omitzero"`
}

// Candidate is one of the executions that share a run id.
type Candidate struct {
	ExecutionID string `json:"executionId"`
	ContextID   string `json:"contextId"`
	CreatedAt   Millis `json:"createdAt"`
}

// Remediation is a next step for the operator.
type Remediation struct {
	Code string `json:"code"`
	Text string `json:"text"`
}

// RunCoverage sums up the evidence for a whole execution, and is the same on every page.
type RunCoverage struct {
	State           Coverage `json:"state"`
	MissingEvidence []string `json:"missingEvidence"`
}

// DecisionDisplay is the safe view of one decision.
type DecisionDisplay struct {
	SchemaVersion   int           `json:"schemaVersion"`
	SelectorID      string        `json:"selectorId"`
	OccurredAt      Millis        `json:"occurredAt"`
	Action          DisplayAction `json:"action"`
	Decision        Verdict       `json:"decision"`
	Enforcement     Enforcement   `json:"enforcement"`
	Provenance      Provenance    `json:"provenance"`
	MissingEvidence []string      `json:"missingEvidence"`
	Remediation     []Remediation `json:"remediation"`
}

// DisplayAction is what a decision was about.
type DisplayAction struct {
	Family    string `json:"family"`
	Operation string `json:"operation"`
	Summary   string `json:"summary,omitzero"`
}

// Verdict is what was decided, and why.
type Verdict struct {
	Outcome    Outcome `json:"outcome"`
	ReasonCode string  `json:"reasonCode"`
}

// Enforcement says how far a decision rested on the execution's identity.
type Enforcement struct {
	CoverageState     Coverage `json:"coverageState"`
	PolicyCount       int      `json:"policyCount"`
	GrantCount        int      `json:"grantCount"`
	ContextFieldsUsed []string `json:"contextFieldsUsed"`
}

// Provenance says whether a known producer made the decision: State is verified or unverified.
type Provenance struct {
	State    string `json:"state"`
	Producer string `json:"producer,omitzero"`
}
