package writer

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

// callBytes of records leave room in a frame for one more of any size, and for the notes.
const callBytes = wire.MaxFrameBytes / 2

// endpoint is the destination of a writer that has a URL and a token.
type endpoint struct {
	*client.Client
	// greeter makes the first call.
	greeter *client.Client
	origin  string
	clock   func() time.Time
	// ahead is how far the endpoint's clock was ahead of that one at its last answer.
	ahead atomic.Int64
}

func (p *endpoint) prepare(ctx context.Context) error {
	_, err := p.ask(ctx, p.greeter, relay.Query{Origin: p.origin})
	return err
}

func (p *endpoint) now() time.Time {
	if ahead := time.Duration(p.ahead.Load()); ahead.Abs() > ledger.ClockSpread/2 {
		return p.clock().Add(ahead)
	}
	return p.clock()
}

func (p *endpoint) recall(ctx context.Context, q relay.Query) (relay.State, error) {
	return p.ask(ctx, p.Client, q)
}

func (p *endpoint) ask(ctx context.Context, c *client.Client, q relay.Query) (state relay.State, err error) {
	if err = c.Call(ctx, schema.MethodWriterState, q, &state); err == nil {
		p.ahead.Store(int64(time.UnixMilli(int64(state.Now)).Sub(p.clock())))
	}
	return state, err
}

func (p *endpoint) commit(ctx context.Context, entries []*entry, keyID string, notes func() notes) error {
	for entries = slices.Clone(entries); ; {
		call := relay.Commit{Origin: p.origin}
		for bytes := 0; len(call.Records) < min(len(entries), relay.MaxRecords) && bytes < callBytes; {
			e := entries[len(call.Records)]
			text := relay.AppendRecord(make([]byte, 0, 512), e.Record)
			if call.Records, bytes = append(call.Records, text), bytes+len(text); e.keyID != "" {
				call.KeyID = keyID
			}
		}
		sent := entries[:len(call.Records)]
		if len(sent) == len(entries) {
			n := notes()
			if len(sent) == 0 && n.empty() {
				return nil
			}
			call.Positions, call.Signs = relay.PositionsOf(n.positions, p.origin), n.signs
		}
		switch stored, err := p.send(ctx, call, sent); {
		case err != nil || stored && len(sent) == len(entries):
			return err
		case stored:
			entries = entries[len(sent):]
		default:
			entries = slices.DeleteFunc(entries, (*entry).refused)
		}
	}
}

var errReceipt = errors.New("the endpoint's answer does not fit the records that it was sent")

// send gives each entry its outcome, or else some of them a refusal.
func (p *endpoint) send(ctx context.Context, call relay.Commit, entries []*entry) (stored bool, err error) {
	var receipt relay.Receipt
	if err := p.Call(ctx, schema.MethodWriterCommit, call, &receipt); err != nil {
		return false, err
	}
	for _, rejected := range receipt.Rejected {
		if rejected.Index < 0 || rejected.Index >= len(entries) {
			return false, errReceipt
		}
		entries[rejected.Index].refusal = &schema.FieldError{Field: rejected.Field, Problem: rejected.Message}
	}
	switch {
	case receipt.WrongKey:
		return false, ledger.ErrWrongKey
	case len(receipt.Rejected) > 0:
		return false, nil
	case len(receipt.Outcomes) != len(entries):
		return false, errReceipt
	}
	for i, e := range entries {
		e.outcome = receipt.Outcomes[i]
	}
	return true, nil
}
