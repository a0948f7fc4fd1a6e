// Package ledgertest gives tests a ledger in memory, on a clock that they move.
package ledgertest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/fsck"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/schema"
)

// Day is 24 hours.
const Day = 24 * time.Hour

// Rig is a ledger, its store and its clock.
type Rig struct {
	*retention.Keeper
	*storetest.Clock
	// Store is the store itself. Only requests of ledgers go into Requests.
	Store objstore.Store

	t        testing.TB
	events   int
	mu       sync.Mutex
	requests []string
}

// New returns an empty, prepared ledger.
func New(t testing.TB) *Rig {
	t.Helper()
	r := &Rig{Clock: storetest.NewClock(), t: t}
	r.Store = storetest.NewMemory(r.Now)
	r.Keeper = r.OpenKeeper(retention.Options{})
	require.NoError(t, r.Prepare(t.Context()))
	return r
}

// Now is the time of the rig's clock.
func (r *Rig) Now() time.Time { return r.Clock.Now() }

// Open returns another process's handle on the ledger.
func (r *Rig) Open(options ledger.Options) *ledger.Ledger {
	options.Now = r.Now
	return ledger.New(objstore.Intercept(r.Store, func(_ context.Context, op objstore.Op, key string, send func() error) error {
		r.mu.Lock()
		r.requests = append(r.requests, string(op)+" "+key)
		r.mu.Unlock()
		return send()
	}), options)
}

// OpenKeeper is Open for a process that also maintains.
func (r *Rig) OpenKeeper(options retention.Options) *retention.Keeper {
	return retention.New(r.Open(ledger.Options{}), options)
}

// Requests returns the requests since it was last called, each as "<op> <key>".
func (r *Rig) Requests() (requests []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests, r.requests = r.requests, nil
	return requests
}

// Event returns a new start of a run, as old as age.
func (r *Rig) Event(run string, age time.Duration) schema.Record {
	r.events++
	record := schema.Record{Event: schema.Event{
		EventID: fmt.Sprint("event-", r.events), OccurredAt: schema.MillisOf(r.Now().Add(-age)), SourceSequence: 1, Action: schema.RunStarted,
		Actor: schema.Actor{Type: schema.ActorAgent, ID: "main"}, AgentID: "main", RunID: run, SessionKey: "session-of-" + run,
	}}
	record.Complete()
	return record
}

// Write commits valid records as a writer does.
func (r *Rig) Write(records ...schema.Record) []ledger.Outcome {
	r.t.Helper()
	for i := range records {
		require.NoError(r.t, records[i].Validate())
	}
	outcomes, err := r.Append(r.t.Context(), ledger.Batch{Records: slices.Clone(records)})
	require.NoError(r.t, err)
	require.NoError(r.t, r.CompactIfDue(r.t.Context()))
	return outcomes
}

// Tend runs maintenance.
func (r *Rig) Tend() retention.Report {
	r.t.Helper()
	report, err := r.Maintain(r.t.Context())
	require.NoError(r.t, err)
	return report
}

// DeleteExpired runs maintenance that does not wait a week after many days have expired at once.
func (r *Rig) DeleteExpired() retention.Report {
	r.t.Helper()
	report, err := r.OpenKeeper(retention.Options{DeleteNow: true}).Maintain(r.t.Context())
	require.NoError(r.t, err)
	return report
}

// SetPolicy changes the retention as an operator does who has said yes.
func (r *Rig) SetPolicy(keep time.Duration) {
	r.t.Helper()
	require.NoError(r.t, r.SetRetention(r.t.Context(), retention.PolicyChange{Retention: keep, By: "operator", MayShorten: true}))
}

// Keys lists a folder of the store.
func (r *Rig) Keys(folder string) (keys []string) {
	r.t.Helper()
	objects, err := r.Store.List(r.t.Context(), folder, "", 0)
	require.NoError(r.t, err)
	for _, object := range objects {
		keys = append(keys, object.Key)
	}
	return keys
}

// Rows returns a family's rows as a new process reads them, whatever their age.
func (r *Rig) Rows(family schema.Family) ([]*schema.Record, error) {
	l := r.Open(ledger.Options{})
	v, err := l.View(r.t.Context())
	if err != nil {
		return nil, err
	}
	return v.Records(r.t.Context(), family, ledger.Everything)
}

// Parts returns a family's parts, whatever their age.
func (r *Rig) Parts(family schema.Family) ledger.Parts {
	r.t.Helper()
	v, err := r.View(r.t.Context())
	require.NoError(r.t, err)
	parts, err := v.Parts(r.t.Context(), family, ledger.Everything)
	require.NoError(r.t, err)
	return parts
}

// Stored returns a family's rows by sequence, whatever their age. Writers may be at work meanwhile.
func Stored(t testing.TB, l *ledger.Ledger, family schema.Family) (records []*schema.Record) {
	t.Helper()
	require.NoError(t, l.WithView(t.Context(), func(v *ledger.View) (err error) {
		records, err = v.Records(t.Context(), family, ledger.Everything)
		return err
	}))
	slices.SortFunc(records, func(a, b *schema.Record) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return records
}

// Faults verifies the ledger as a new process, and returns the keys that it names.
func (r *Rig) Faults(against *ledger.Digest) (keys []string) {
	r.t.Helper()
	verdict, err := fsck.Verify(r.t.Context(), r.Open(ledger.Options{}), fsck.Against{Digest: against})
	require.NoError(r.t, err)
	for _, fault := range verdict.Faults {
		r.t.Log(fault)
		keys = append(keys, fault.Key)
	}
	return keys
}

// Pseudonym returns a well-formed pseudonym that repeats one hex digit.
func Pseudonym(digit string) string {
	return schema.PseudonymPrefix + strings.Repeat("0", 32) + ":" + strings.Repeat(digit, 64)
}

// Execution returns the context of an execution, which is "context-of-" + execution, as old as age.
func (r *Rig) Execution(run, execution string, age time.Duration) schema.Record {
	r.t.Helper()
	domain, present := Pseudonym("d"), schema.EvidencePresent
	record, err := (&schema.ExecutionContext{
		SchemaVersion: 1, ContextID: "context-of-" + execution, ExecutionID: execution, RunID: run, CreatedAt: schema.MillisOf(r.Now().Add(-age)),
		TrustDomain:     schema.TrustDomain{Kind: "gateway-cell", DomainRef: domain, State: present},
		Invoker:         schema.Party{State: schema.EvidenceAbsent},
		Ingress:         schema.Ingress{Kind: "local-cli", Boundary: "command", State: present},
		AgentPrincipal:  schema.Principal{Kind: "agent", DomainRef: domain, PrincipalRef: "main"},
		AgentDefinition: schema.AgentDefinition{DefinitionRef: "main", State: present},
		RuntimeInstance: schema.RuntimeInstance{RuntimeRef: Pseudonym("e"), Kind: "embedded", State: present},
		CoverageState:   schema.CoverageUnattributed, MissingEvidence: []string{"invoker.principal"},
	}).Record()
	require.NoError(r.t, err)
	return record
}

// Decision returns a decision that is bound to an execution and dated now.
func (r *Rig) Decision(of schema.Record, kind schema.Kind, id string, status schema.Status) schema.Record {
	r.events++
	record := schema.Record{
		Family: schema.Decisions, DecisionID: id, ContextID: of.ContextID, ExecutionID: of.ExecutionID,
		Event: schema.Event{EventID: fmt.Sprint("decision-", r.events), OccurredAt: schema.MillisOf(r.Now()), Kind: kind, Status: status},
	}
	switch kind {
	case schema.KindApproval:
		record.RunID, record.Subject, record.Status, record.ReasonCode = of.RunID, "exec", schema.Allowed, "allowed_once"
	case schema.KindFact:
		record.RunID, record.Outcome, record.Coverage = of.RunID, schema.OutcomeAllowed, schema.CoverageUnknown
	default:
		record.StartedAt = of.OccurredAt
	}
	return record
}

// Message returns an outbound message to a target, bound to an execution and dated now.
func (r *Rig) Message(of schema.Record, action schema.Action, target string) schema.Record {
	record := r.Event(of.RunID, 0)
	record.Event = schema.Event{
		EventID: record.EventID, OccurredAt: record.OccurredAt, SourceSequence: 1, Actor: record.Actor, RunID: of.RunID,
		Action: action, Channel: "slack", ConversationKind: schema.ConversationDirect, TargetRef: target,
	}
	if action == schema.OutboundFinished {
		record.Status = schema.Succeeded
	}
	record.ContextID, record.ExecutionID, record.StartedAt = of.ContextID, of.ExecutionID, of.OccurredAt
	record.Complete()
	return record
}
