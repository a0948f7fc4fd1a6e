package writer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

// originOf returns the origin that a caller writes as.
func (w *Writer) originOf(ctx context.Context, claimed string) string {
	return relay.OriginOf(ctx, cmp.Or(claimed, w.config.Origin))
}

// Recall answers audit.writer.state. It is for auditlake's own server and follower.
func (w *Writer) Recall(ctx context.Context, q relay.Query) (relay.State, error) {
	if err := w.connect(ctx); err != nil {
		return relay.State{}, err
	}
	q.Origin = w.originOf(ctx, q.Origin)
	state, err := w.destination.recall(ctx, q)
	state.KeyID = cmp.Or(state.KeyID, w.keys.Load().id) // a server's own key is the one for a ledger that has none yet
	if err == nil && w.keeper != nil && len(q.Sample) > 0 {
		state.Foreign, err = w.isForeign(ctx, q)
	}
	return state, err
}

// isForeign passes over records with short ids, which two gateways may well share, and by which one could guess at another's.
func (w *Writer) isForeign(ctx context.Context, q relay.Query) (bool, error) {
	if len(q.Sample) > relay.MaxSample {
		return false, &schema.FieldError{Field: "sample", Problem: fmt.Sprintf("has more than %d entries", relay.MaxSample)}
	}
	var sample []Mirrored
	for _, text := range q.Sample {
		r, invalid := relay.ParseRecord(text)
		if r.Origin = ""; invalid != nil {
			return false, invalid
		} else if relay.IsRandomID(cmp.Or(r.EventID, r.DecisionID)) {
			sample = append(sample, Mirrored(r))
		}
	}
	now := w.config.Now()
	return w.keeper.HasElsewhere(ctx, q.Origin, func(origin string) (records []schema.Record) {
		if origin != q.Origin && !relay.IsFollowed(w.keeper.Latest(), origin) {
			return nil
		}
		for _, in := range sample {
			if e, err := w.prepare(in, origin, now); err == nil { // the origin has no part in whether it is valid
				e.Trim()
				records = append(records, e.Record)
			}
		}
		return records
	})
}

// Relay answers audit.writer.commit. It is for auditlake's own server, and trusts nothing in the call.
func (w *Writer) Relay(ctx context.Context, call relay.Commit) (receipt relay.Receipt, err error) {
	if err := call.Check(); err != nil {
		return receipt, err
	}
	r, origin, now := newRequest(), w.originOf(ctx, call.Origin), w.config.Now()
	for i, text := range call.Records {
		record, invalid := relay.ParseRecord(text)
		e := &entry{Record: record, received: now, keyID: call.KeyID, mirrored: true, accounted: true}
		if e.Origin = w.originOf(ctx, cmp.Or(e.Origin, origin)); invalid == nil {
			invalid, _ = errors.AsType[*schema.FieldError](cmp.Or(e.validate(), e.checkRedacted()))
		}
		if r.entries = append(r.entries, e); invalid != nil {
			receipt.Rejected = append(receipt.Rejected, relay.Rejection{Index: i, Field: invalid.Field, Message: invalid.Problem})
		}
	}
	if len(receipt.Rejected) > 0 {
		return receipt, nil
	}
	if receipt.WrongKey, err = w.isOtherKey(ctx, call.KeyID); receipt.WrongKey || err != nil {
		return receipt, err
	}
	if r.notes, err = w.admitNotes(ctx, origin, call); err != nil {
		return receipt, err
	}
	if err := w.queue.submit(r); err != nil {
		return receipt, err
	} else if err := w.queue.wait(ctx, r); err != nil {
		return receipt, err
	} else if slices.ContainsFunc(r.entries, (*entry).refused) {
		return relay.Receipt{WrongKey: true}, nil
	}
	for _, e := range r.entries {
		receipt.Outcomes = append(receipt.Outcomes, e.outcome)
	}
	return receipt, nil
}

// isOtherKey asks the ledger before it says yes, since the key may have been rotated.
func (w *Writer) isOtherKey(ctx context.Context, id string) (bool, error) {
	if id == "" || id == w.keys.Load().id {
		return false, nil
	}
	err := w.adoptLedgerKey(ctx)
	return err == nil && id != cmp.Or(w.keys.Load().id, id), err
}

// admitNotes puts a call's positions and signs under the origins that it may write as.
func (w *Writer) admitNotes(ctx context.Context, origin string, call relay.Commit) (notes, error) {
	n, kept := notes{map[string]string{}, map[string]ledger.Sign{}}, map[string]string{}
	for claimed, sign := range call.Signs {
		n.sign(w.originOf(ctx, claimed), sign)
	}
	if w.keeper != nil && w.keeper.Latest() != nil {
		kept = relay.PositionsOf(w.keeper.Latest().Positions, origin)
	}
	for _, name := range slices.Sorted(maps.Keys(call.Positions)) {
		switch value := call.Positions[name]; {
		case value == "" || kept[name] != "" || len(kept) < relay.MaxPositions:
			kept[name], n.positions[relay.PositionKey(origin, name)] = value, value
		case !strings.HasPrefix(name, relay.LeasePrefix): // records must not wait for room for a lease
			return n, &schema.FieldError{Field: "positions", Problem: fmt.Sprintf("an origin keeps at most %d: remove some by giving them an empty value", relay.MaxPositions)}
		}
	}
	return n, nil
}

// notices holds the admin actions that a writer records, each with its actor.
var notices = map[schema.Action]string{schema.AdminDropped: byWriter, schema.AdminInterrupted: byWriter, schema.AdminMissed: byMirror}

var (
	fingerprint = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	place       = regexp.MustCompile(`^([\w.:-]{1,64}( [\w.:-]{1,64})?)?$`)
)

// checkRedacted covers what redaction sees to, and validation therefore leaves open.
func (e *entry) checkRedacted() error {
	var c schema.Check
	code := func(field, value string) { c.That(value == "" || schema.IsCode(value), field, "must be a short code") }
	relay.CheckOrigin(&c, "origin", e.Origin)
	c.Length("former_id", e.FormerID, 0, schema.MaxIDLength)
	code("status", string(e.Status))
	code("outcome", string(e.Outcome))
	code("coverage_state", string(e.Coverage))
	code("reason_code", e.ReasonCode)
	name, isName := toolName(e.ToolName)
	c.That(e.ToolName == "" || isName && name == e.ToolName, "tool_name", "does not have the form of a name")
	c.That(e.ToolCallID == "" || fingerprint.MatchString(e.ToolCallID) || schema.IsCode(e.ToolCallID), "tool_call_id", "must be a fingerprint or a short code")
	c.That(e.Inferred&^(schema.InferredTool|schema.InferredAgent) == 0, "inferred", "is the ledger's to give")
	if e.Family != schema.Admin {
		code("subject", e.Subject)
		return c.Err()
	}
	c.That(notices[e.Action] != "" && notices[e.Action] == e.Actor.ID, "action", "is no admin action of a writer")
	c.That(uuid.Validate(e.EventID) == nil, "event_id", "must be a UUID")
	c.That(place.MatchString(e.Subject), "subject", "must be one or two short codes")
	c.That(e.Count == nil || *e.Count <= schema.MaxSafeInteger, "records", "must be below 2^53")
	return c.Err()
}
