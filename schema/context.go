package schema

import (
	"fmt"

	"github.com/go-json-experiment/json"
)

// Bounds of an execution's identity.
const (
	MaxContextBytes   = 16 << 10
	MaxContextEntries = 16
	MaxLabelLength    = 128
	MaxLineageDepth   = 64
)

// Evidence says whether a part of an identity is known.
type Evidence string

// Evidence states. Only the identity of a whole run can be ambiguous.
const (
	EvidencePresent     Evidence = "present"
	EvidenceAbsent      Evidence = "absent"
	EvidenceUnknown     Evidence = "unknown"
	EvidenceUnsupported Evidence = "unsupported"
	EvidenceAmbiguous   Evidence = "ambiguous"
)

// ExecutionContext is the immutable V1 identity of one execution. Its fields
// are in OpenClaw's order, so that both give the same JSON.
type ExecutionContext struct {
	SchemaVersion      int             `json:"schemaVersion"`
	ContextID          string          `json:"contextId"`
	ExecutionID        string          `json:"executionId"`
	RunID              string          `json:"runId"`
	CreatedAt          Millis          `json:"createdAt"`
	TrustDomain        TrustDomain     `json:"trustDomain"`
	Invoker            Party           `json:"invoker"`
	Ingress            Ingress         `json:"ingress"`
	AgentPrincipal     Principal       `json:"agentPrincipal"`
	AgentDefinition    AgentDefinition `json:"agentDefinition"`
	RuntimeInstance    RuntimeInstance `json:"runtimeInstance"`
	RepresentedSubject *Party          `json:"representedSubject,omitzero"`
	Sponsor            *Sponsor        `json:"sponsor,omitzero"`
	ApplicableGrants   []Grant         `json:"applicableGrants"`
	Assurance          []Assurance     `json:"assurance"`
	Lineage            *Lineage        `json:"lineage,omitzero"`
	CoverageState      Coverage        `json:"coverageState"`
	MissingEvidence    []string        `json:"missingEvidence"`
}

// TrustDomain is the gateway within which references mean something.
type TrustDomain struct {
	Kind      string   `json:"kind"`
	DomainRef string   `json:"domainRef"`
	State     Evidence `json:"state"`
}

// Principal is a person, agent or service.
type Principal struct {
	Kind         string `json:"kind"`
	DomainRef    string `json:"domainRef"`
	PrincipalRef string `json:"principalRef"`
	DisplayLabel string `json:"displayLabel,omitzero"`
}

// Party is a principal that may be absent or unknown.
type Party struct {
	State     Evidence   `json:"state"`
	Principal *Principal `json:"principal,omitzero"`
}

// Sponsor is the party that vouches for an execution.
type Sponsor struct {
	Party
	RelationshipRef string `json:"relationshipRef,omitzero"`
}

// Ingress is the way by which an execution came in.
type Ingress struct {
	Kind      string   `json:"kind"`
	Boundary  string   `json:"boundary"`
	State     Evidence `json:"state"`
	SourceRef string   `json:"sourceRef,omitzero"`
}

// AgentDefinition is the configured agent that ran.
type AgentDefinition struct {
	DefinitionRef string   `json:"definitionRef"`
	RevisionRef   string   `json:"revisionRef,omitzero"`
	State         Evidence `json:"state"`
}

// RuntimeInstance is the process that ran the agent.
type RuntimeInstance struct {
	RuntimeRef string   `json:"runtimeRef"`
	Kind       string   `json:"kind"`
	State      Evidence `json:"state"`
}

// Grant is an authority that applied to an execution.
type Grant struct {
	GrantRef string   `json:"grantRef"`
	State    Evidence `json:"state"`
}

// Assurance is a piece of evidence for an identity.
type Assurance struct {
	Kind        string `json:"kind"`
	EvidenceRef string `json:"evidenceRef"`
	Strength    string `json:"strength"`
}

// Lineage links a spawned execution to its parent.
type Lineage struct {
	ParentContextID      string     `json:"parentContextId,omitzero"`
	ParentExecutionID    string     `json:"parentExecutionId,omitzero"`
	ParentRunID          string     `json:"parentRunId,omitzero"`
	ParentAgentPrincipal *Principal `json:"parentAgentPrincipal,omitzero"`
	DelegationRef        string     `json:"delegationRef,omitzero"`
	Depth                int        `json:"depth"`
}

// ParseExecutionContext reads a context from JSON, refusing any member that the schema lacks.
func ParseExecutionContext(text string) (*ExecutionContext, error) {
	var c Check
	x := c.context(text)
	return x, c.Err()
}

// ParseMirroredContext reads the context of a gateway that may be newer than this
// program: see [Record.ValidateMirrored]. It also returns the JSON to store, which
// is text itself unless that has members that the schema lacks. Those may be content.
func ParseMirroredContext(text string) (x *ExecutionContext, known string, err error) {
	c := Check{mirrored: true}
	if x = c.context(text); x != nil {
		return x, text, c.Err()
	}
	x = new(ExecutionContext)
	if err := json.Unmarshal([]byte(text), x); err != nil {
		return nil, "", DescribeJSONError(err)
	}
	r, err := x.Record()
	if err != nil {
		return nil, "", err
	}
	return x, r.Context, r.ValidateMirrored()
}

// context returns nil if the text is too large or does not have the schema's shape.
func (c *Check) context(text string) *ExecutionContext {
	if len(text) > MaxContextBytes {
		c.That(false, "context", fmt.Sprintf("is larger than %d bytes", MaxContextBytes))
		return nil
	}
	var x ExecutionContext
	if err := json.Unmarshal([]byte(text), &x, json.RejectUnknownMembers(true)); err != nil {
		wrong := DescribeJSONError(err)
		c.That(false, wrong.Field, wrong.Problem)
		return nil
	}
	x.check(c)
	return &x
}

// Record returns the context as a row of the executions family.
func (x *ExecutionContext) Record() (Record, error) {
	text, err := json.Marshal(x)
	if err != nil {
		return Record{}, DescribeJSONError(err)
	}
	return Record{
		Family:    Executions,
		Event:     Event{EventID: x.ExecutionID, OccurredAt: x.CreatedAt, RunID: x.RunID, AgentID: x.AgentPrincipal.PrincipalRef},
		ContextID: x.ContextID, ExecutionID: x.ExecutionID, Coverage: x.CoverageState, Context: string(text),
	}, nil
}

// checkExecution allows a row without a context: it stands for one that its source holds in an invalid state.
func (r *Record) checkExecution(c *Check) {
	r.checkBinding(c, 1)
	c.ID("runId", r.RunID)
	c.That(r.EventID == r.ExecutionID, "eventId", "must be the execution id")
	if r.Context == "" {
		return
	}
	x := c.context(r.Context)
	c.That(x != nil && x.ContextID == r.ContextID && x.ExecutionID == r.ExecutionID && x.RunID == r.RunID &&
		x.CreatedAt == r.OccurredAt && x.CoverageState == r.Coverage, "context", "disagrees with its record")
}

func (x *ExecutionContext) check(c *Check) {
	c.That(x.SchemaVersion == 1 || c.mirrored && x.SchemaVersion > 1, "schemaVersion", "must be 1")
	c.ID("contextId", x.ContextID)
	c.ID("executionId", x.ExecutionID)
	c.ID("runId", x.RunID)
	extensible(c, "trustDomain.kind", x.TrustDomain.Kind, "gateway-cell")
	c.That(IsPseudonym(x.TrustDomain.DomainRef), "trustDomain.domainRef", "must be a pseudonym")
	c.evidence("trustDomain.state", x.TrustDomain.State)
	c.party("invoker", &x.Invoker)
	c.party("representedSubject", x.RepresentedSubject)
	if x.Sponsor != nil {
		c.party("sponsor", &x.Sponsor.Party)
		c.Length("sponsor.relationshipRef", x.Sponsor.RelationshipRef, 0, MaxIDLength)
	}
	extensible(c, "ingress.kind", x.Ingress.Kind, "local-cli", "gateway-client", "channel", "api", "schedule", "webhook",
		"task", "subagent", "acp", "worker", "plugin", "recovery", "system")
	c.ID("ingress.boundary", x.Ingress.Boundary)
	c.evidence("ingress.state", x.Ingress.State)
	c.Length("ingress.sourceRef", x.Ingress.SourceRef, 0, MaxIDLength)
	c.ID("agentId", x.AgentDefinition.DefinitionRef)
	c.principal("agentPrincipal", &x.AgentPrincipal)
	c.Length("agentDefinition.revisionRef", x.AgentDefinition.RevisionRef, 0, MaxIDLength)
	c.evidence("agentDefinition.state", x.AgentDefinition.State)
	c.That(IsPseudonym(x.RuntimeInstance.RuntimeRef), "runtimeInstance.runtimeRef", "must be a pseudonym")
	extensible(c, "runtime.kind", x.RuntimeInstance.Kind, "gateway", "embedded", "worker", "plugin-harness", "acp")
	c.evidence("runtimeInstance.state", x.RuntimeInstance.State)
	c.Entries("applicableGrants", len(x.ApplicableGrants))
	for _, grant := range x.ApplicableGrants {
		c.ID("applicableGrants.grantRef", grant.GrantRef)
		c.evidence("applicableGrants.state", grant.State)
	}
	c.Entries("assurance", len(x.Assurance))
	for _, assurance := range x.Assurance {
		extensible(c, "assurance.kind", assurance.Kind, "durable-profile", "trusted-proxy", "tailscale-whois", "device-proof",
			"channel-admission", "local-process", "spawn-lineage", "worker-admission", "runtime-binding", "other")
		c.ID("assurance.evidenceRef", assurance.EvidenceRef)
		extensible(c, "assurance.strength", assurance.Strength, "self-asserted", "boundary-verified", "cryptographic")
	}
	c.lineage(x.Lineage)
	extensible(c, "coverageState", x.CoverageState, CoverageAttributionOnly, CoverageUnattributed, CoverageUnknown, CoverageUnsupported)
	c.Entries("missingEvidence", len(x.MissingEvidence))
	for _, code := range x.MissingEvidence {
		c.ID("missingEvidence", code)
	}
}

// Entries requires a list of at most [MaxContextEntries].
func (c *Check) Entries(field string, count int) {
	if count > MaxContextEntries {
		c.That(false, field, fmt.Sprintf("has more than %d entries", MaxContextEntries))
	}
}

func (c *Check) evidence(field string, state Evidence) {
	extensible(c, field, state, EvidencePresent, EvidenceAbsent, EvidenceUnknown, EvidenceUnsupported)
}

func (c *Check) party(field string, party *Party) {
	if party != nil {
		c.evidence(field+".state", party.State)
		c.principal(field, party.Principal)
	}
}

func (c *Check) principal(field string, p *Principal) {
	if p == nil {
		return
	}
	extensible(c, field+".kind", p.Kind, "person", "agent", "service", "schedule", "webhook", "system", "local-account", "runtime")
	c.ID(field+".domainRef", p.DomainRef)
	c.ID(field+".principalRef", p.PrincipalRef)
	c.Length(field+".displayLabel", p.DisplayLabel, 0, MaxLabelLength)
}

func (c *Check) lineage(l *Lineage) {
	if l == nil {
		return
	}
	c.Length("lineage.parentContextId", l.ParentContextID, 0, MaxIDLength)
	c.Length("lineage.parentExecutionId", l.ParentExecutionID, 0, MaxIDLength)
	c.Length("lineage.parentRunId", l.ParentRunID, 0, MaxIDLength)
	c.Length("lineage.delegationRef", l.DelegationRef, 0, MaxIDLength)
	c.principal("lineage.parentAgent", l.ParentAgentPrincipal)
	c.That(l.Depth >= 0 && l.Depth <= MaxLineageDepth, "lineage.depth", "must be at most 64")
}
