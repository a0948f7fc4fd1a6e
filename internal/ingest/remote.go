package ingest

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// maxCallBytes leaves room in a frame for all but the records.
const maxCallBytes = rpc.MaxFrameBytes - 16<<10

// Remote is a [Sink] that calls audit.record on an endpoint. It sends only the
// fields of its inputs, so whatever else a file holds stays on this machine.
type Remote struct{ Client *client.Client }

// AppendFrom sends the inputs in order, in as few calls as their limits allow.
func (r Remote) AppendFrom(ctx context.Context, origin string, inputs ...writer.Input) (result writer.Result, err error) {
	var (
		records []byte
		indexes []int
	)
	send := func() error {
		defer func() { records, indexes = records[:0], indexes[:0] }()
		var answer Answer
		records[0] = '[' // in place of the first comma
		if err := r.Client.Call(ctx, schema.MethodRecord, recordParams{origin, append(records, ']')}, &answer); err != nil {
			return err
		}
		result.Add(answer.Counts.Counts)
		for _, rejected := range answer.Rejected {
			if rejected.Index < 0 || rejected.Index >= len(indexes) {
				return errors.New("the endpoint rejected a record that it was not sent")
			}
			result.Rejected = append(result.Rejected, writer.Rejection{
				Index: indexes[rejected.Index], Err: &schema.FieldError{Field: rejected.Field, Problem: rejected.Message},
			})
		}
		return nil
	}
	for i := 0; i < len(inputs) && err == nil; i++ {
		text, invalid := json.Marshal(wrap(inputs[i]))
		if len(text) >= maxCallBytes {
			invalid = errors.New("the record is too large to send")
		}
		if invalid != nil {
			result.Rejected = append(result.Rejected, writer.Rejection{Index: i, Err: invalid})
			continue
		}
		if len(records)+len(text) > maxCallBytes || len(indexes) == MaxCallRecords {
			err = send()
		}
		records, indexes = append(append(records, ','), text...), append(indexes, i)
	}
	if err == nil && len(indexes) > 0 {
		err = send()
	}
	slices.SortFunc(result.Rejected, func(a, b writer.Rejection) int { return a.Index - b.Index })
	return result, err
}

type wrapper struct {
	Type     string       `json:"type"`
	Event    writer.Input `json:"event,omitzero"`
	Envelope writer.Input `json:"envelope,omitzero"`
}

// wrap returns the form that decodes to the input again.
func wrap(input writer.Input) any {
	switch input.(type) {
	case *writer.Identity:
		return wrapper{Type: typeIdentity, Envelope: input}
	case *writer.Approval:
		return wrapper{Type: typeApproval, Event: input}
	case *writer.Fact:
		return wrapper{Type: typeFact, Event: input}
	case *writer.Lifecycle:
		return wrapper{Type: typeLifecycle, Event: input}
	}
	return input
}
