package writer

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/schema"
)

// Identity says who started one execution of a run, and how: OpenClaw's raw
// envelope. It becomes an immutable [schema.ExecutionContext], in which
// RuntimeInstanceID, the policy references and each Raw field are pseudonyms.
// A different identity under the same ExecutionID is rejected with [ErrConflict].
//
// An identity takes up to 16 KiB as JSON, and each of its lists 16 entries.
type Identity struct {
	// EnvelopeVersion is 1, or left out.
	EnvelopeVersion   int           `json:"envelopeVersion,omitzero"`
	ContextID         string        `json:"contextId"`
	ExecutionID       string        `json:"executionId"`
	RunID             string        `json:"runId"`
	CreatedAt         schema.Millis `json:"createdAt"`
	RuntimeInstanceID string        `json:"runtimeInstanceId"`
	AgentID           string        `json:"agentId"`
	Ingress           Ingress       `json:"ingress"`
	Runtime           Runtime       `json:"runtime"`
	Invoker           Invoker       `json:"invoker,omitzero"`
	ApplicableGrants  []Grant       `json:"applicableGrants,omitzero"`
	// Assurance, if nil, is one boundary-verified runtime-binding of RuntimeInstanceID.
	Assurance       []Assurance `json:"assurance,omitzero"`
	Lineage         *Lineage    `json:"lineage,omitzero"`
	MissingEvidence []string    `json:"missingEvidence,omitzero"`
}

// Ingress is the way by which an execution came in.
type Ingress struct {
	// Kind is local-cli, gateway-client, channel, api, schedule, webhook, task, subagent, acp, worker, plugin, recovery or system.
	Kind     string `json:"kind"`
	Boundary string `json:"boundary"`
	// State is present by default.
	State        schema.Evidence `json:"state,omitzero"`
	RawSourceRef string          `json:"rawSourceRef,omitzero"`
}

// Runtime is the sort of process that ran the agent.
type Runtime struct {
	// Kind is gateway, embedded, worker, plugin-harness or acp.
	Kind string `json:"kind"`
}

// Invoker is who asked for an execution. The zero value means nobody.
type Invoker struct {
	// State is present by default if there is a RawPrincipalRef. Unknown says that somebody asked, but not who.
	State schema.Evidence `json:"state,omitzero"`
	// Kind is person, agent, service, schedule, webhook, system, local-account or runtime.
	Kind            string `json:"kind,omitzero"`
	RawPrincipalRef string `json:"rawPrincipalRef,omitzero"`
	// DisplayLabel is stored in clear, unless it looks like a secret.
	DisplayLabel string `json:"displayLabel,omitzero"`
}

// Grant is an authority that applied to an execution.
type Grant struct {
	RawGrantRef string `json:"rawGrantRef"`
	// State is present by default.
	State schema.Evidence `json:"state,omitzero"`
}

// Assurance is a piece of evidence for an identity.
type Assurance struct {
	// Kind is durable-profile, trusted-proxy, tailscale-whois, device-proof, channel-admission,
	// local-process, spawn-lineage, worker-admission, runtime-binding or other.
	Kind           string `json:"kind"`
	RawEvidenceRef string `json:"rawEvidenceRef"`
	// Strength is self-asserted, boundary-verified or cryptographic.
	Strength string `json:"strength"`
}

// Lineage links a spawned execution to its parent.
type Lineage struct {
	ParentContextID   string `json:"parentContextId,omitzero"`
	ParentExecutionID string `json:"parentExecutionId,omitzero"`
	ParentRunID       string `json:"parentRunId,omitzero"`
	ParentAgentID     string `json:"parentAgentId"`
	// Relation is sessions_spawn, or left out.
	Relation         string `json:"relation,omitzero"`
	RawRequesterRef  string `json:"rawRequesterRef"`
	RawControllerRef string `json:"rawControllerRef"`
	// Depth is from 1 to 64.
	Depth            int      `json:"depth"`
	LocalPolicyRefs  []string `json:"localPolicyRefs,omitzero"`
	TargetPolicyRefs []string `json:"targetPolicyRefs,omitzero"`
}

const (
	maxRawLength  = 4096
	spawnRelation = "sessions_spawn"
)

func (in Identity) redact(w *Writer, e *entry) error {
	if err := w.allowsIdentity(); err != nil {
		return err
	}
	keys := w.keys.Load()
	if keys.err != nil {
		return keys.err
	}
	in.CreatedAt, in.RunID, in.AgentID = e.orNow(in.CreatedAt), schema.Trim(in.RunID), schema.Trim(in.AgentID)
	if in.Invoker.State == "" && in.Invoker != (Invoker{}) {
		in.Invoker.State = schema.EvidencePresent
	}
	if in.Assurance == nil {
		in.Assurance = []Assurance{{"runtime-binding", in.RuntimeInstanceID, "boundary-verified"}}
	}
	if err := in.check(); err != nil {
		return err
	}
	record, err := in.context(keys.current).Record()
	record.Origin = e.Origin
	e.Record, e.keyID = record, keys.current.ID()
	return err
}

// check covers what pseudonyms would hide from the validation of the context.
func (in *Identity) check() error {
	var c schema.Check
	raw := func(field string, values ...string) {
		for _, value := range values {
			c.Length(field, value, 1, maxRawLength)
		}
	}
	c.That(in.EnvelopeVersion == 0 || in.EnvelopeVersion == 1, "envelopeVersion", "must be 1")
	raw("runtimeInstanceId", in.RuntimeInstanceID)
	c.Length("ingress.rawSourceRef", in.Ingress.RawSourceRef, 0, maxRawLength)
	schema.OneOf(&c, "invoker.state", in.Invoker.State, "", schema.EvidencePresent, schema.EvidenceAbsent, schema.EvidenceUnknown)
	if in.Invoker.State == schema.EvidencePresent {
		raw("invoker.rawPrincipalRef", in.Invoker.RawPrincipalRef)
	}
	c.Entries("applicableGrants", len(in.ApplicableGrants))
	for _, grant := range in.ApplicableGrants {
		raw("applicableGrants.rawGrantRef", grant.RawGrantRef)
	}
	c.Entries("assurance", len(in.Assurance))
	for _, assurance := range in.Assurance {
		raw("assurance.rawEvidenceRef", assurance.RawEvidenceRef)
	}
	c.Entries("missingEvidence", len(in.MissingEvidence))
	if l := in.Lineage; l != nil {
		c.ID("lineage.parentAgentId", l.ParentAgentID)
		schema.OneOf(&c, "lineage.relation", l.Relation, "", spawnRelation)
		raw("lineage.rawRequesterRef", l.RawRequesterRef)
		raw("lineage.rawControllerRef", l.RawControllerRef)
		c.That(l.Depth >= 1 && l.Depth <= schema.MaxLineageDepth, "lineage.depth", "must be from 1 to 64")
		c.Entries("lineage.localPolicyRefs", len(l.LocalPolicyRefs))
		raw("lineage.localPolicyRefs", l.LocalPolicyRefs...)
		c.Entries("lineage.targetPolicyRefs", len(l.TargetPolicyRefs))
		raw("lineage.targetPolicyRefs", l.TargetPolicyRefs...)
	}
	if err := c.Err(); err != nil {
		return err
	}
	text, err := json.Marshal(in)
	if err != nil {
		return schema.DescribeJSONError(err)
	}
	c.That(len(text) <= schema.MaxContextBytes, "envelope", "is larger than 16 KiB as JSON")
	return c.Err()
}

func (in *Identity) context(key *pseudonym.Key) *schema.ExecutionContext {
	const present = schema.EvidencePresent
	domain := key.Domain()
	x := &schema.ExecutionContext{
		SchemaVersion: 1, ContextID: in.ContextID, ExecutionID: in.ExecutionID, RunID: in.RunID, CreatedAt: in.CreatedAt,
		TrustDomain:     schema.TrustDomain{Kind: "gateway-cell", DomainRef: domain, State: present},
		Invoker:         schema.Party{State: cmp.Or(in.Invoker.State, schema.EvidenceAbsent)},
		Ingress:         schema.Ingress{Kind: in.Ingress.Kind, Boundary: in.Ingress.Boundary, State: cmp.Or(in.Ingress.State, present)},
		AgentPrincipal:  schema.Principal{Kind: "agent", DomainRef: domain, PrincipalRef: in.AgentID},
		AgentDefinition: schema.AgentDefinition{DefinitionRef: in.AgentID, State: present},
		RuntimeInstance: schema.RuntimeInstance{RuntimeRef: key.Execution("runtime", domain, in.RuntimeInstanceID), Kind: in.Runtime.Kind, State: present},
		CoverageState:   schema.CoverageUnattributed,
		MissingEvidence: sortedSet(append([]string{"invoker.principal"}, in.MissingEvidence...)),
	}
	switch in.Invoker.State {
	case present:
		x.CoverageState, x.MissingEvidence = schema.CoverageAttributionOnly, sortedSet(in.MissingEvidence)
		x.Invoker.Principal = &schema.Principal{Kind: in.Invoker.Kind, DomainRef: domain, PrincipalRef: key.Principal(in.Invoker.Kind, in.Invoker.RawPrincipalRef)}
		if !secretLike.MatchString(in.Invoker.DisplayLabel) {
			x.Invoker.Principal.DisplayLabel = in.Invoker.DisplayLabel
		}
	case schema.EvidenceUnknown:
		x.CoverageState = schema.CoverageUnknown
	}
	if in.Ingress.RawSourceRef != "" {
		x.Ingress.SourceRef = key.Execution("principal", domain+":ingress:"+in.Ingress.Kind, in.Ingress.RawSourceRef)
	}
	for _, g := range in.ApplicableGrants {
		x.ApplicableGrants = append(x.ApplicableGrants, schema.Grant{GrantRef: key.Execution("grant", domain, g.RawGrantRef), State: cmp.Or(g.State, present)})
	}
	slices.SortFunc(x.ApplicableGrants, func(a, b schema.Grant) int {
		return cmp.Or(cmp.Compare(a.GrantRef, b.GrantRef), cmp.Compare(a.State, b.State))
	})
	for _, a := range in.Assurance {
		x.Assurance = append(x.Assurance, schema.Assurance{Kind: a.Kind, EvidenceRef: key.Execution("evidence", domain+":"+a.Kind, a.RawEvidenceRef), Strength: a.Strength})
	}
	slices.SortFunc(x.Assurance, func(a, b schema.Assurance) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.EvidenceRef, b.EvidenceRef), cmp.Compare(a.Strength, b.Strength))
	})
	x.ApplicableGrants, x.Assurance = slices.Compact(x.ApplicableGrants), slices.Compact(x.Assurance)
	if l := in.Lineage; l != nil {
		x.CoverageState = schema.CoverageAttributionOnly
		x.Lineage = &schema.Lineage{
			ParentContextID: l.ParentContextID, ParentExecutionID: l.ParentExecutionID, ParentRunID: schema.Trim(l.ParentRunID), Depth: l.Depth,
			ParentAgentPrincipal: &schema.Principal{Kind: "agent", DomainRef: domain, PrincipalRef: schema.Trim(l.ParentAgentID)},
			DelegationRef:        key.Execution("grant", domain+":delegation", l.delegation()),
		}
	}
	return x
}

func (l *Lineage) delegation() string {
	parts := []any{spawnRelation, l.RawRequesterRef, l.RawControllerRef, sortedSet(l.LocalPolicyRefs), sortedSet(l.TargetPolicyRefs)}
	text, _ := json.Marshal(parts, jsontext.AllowInvalidUTF8(true)) // strings cannot fail to marshal
	return string(text)
}

func sortedSet(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

// secretLike matches what a name is unlikely to hold and a credential is likely to.
var secretLike = regexp.MustCompile(
	`(?i:\bbearer\s+\S{8}|(secret|token|passw(or)?d|pwd|api[ _-]?key|authorization|credential)s?["']?\s*[:=])` + // named as one
		`|\b(sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|xapp|npm|hf|gsk|pplx)[-_][\w-]{8}|\b(AKIA|ASIA|AIza|eyJ)[\w-]{12}` + // a well-known prefix
		`|-----BEGIN|://[^/\s:]*:[^/\s]+@` + // a private key, or a password in a URL
		`|[A-Za-z0-9+/=_]{32}|\d{6}:[\w-]{20}`) // a long unbroken code
