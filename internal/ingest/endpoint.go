package ingest

import (
	"context"
	"errors"
	"slices"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// maxCallBytes leaves room in a frame for all but the records.
const maxCallBytes = wire.MaxFrameBytes - 16<<10

// Endpoint is a running auditlake as a [Sink].
type Endpoint struct{ *client.Client }

// AppendFrom sends the inputs in order, in as few calls of audit.record
// as their limits allow. It sends only their fields, so whatever else a file holds stays on this machine.
func (c Endpoint) AppendFrom(ctx context.Context, origin string, inputs ...writer.Input) (result writer.Result, err error) {
	var (
		records []byte
		indexes []int
	)
	send := func() error {
		defer func() { records, indexes = records[:0], indexes[:0] }()
		var answer Answer
		records[0] = '[' // in place of the first comma
		if err := c.Call(ctx, schema.MethodRecord, CallParams{Origin: origin, Records: append(records, ']')}, &answer); err != nil {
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
		text, invalid := Encode(inputs[i])
		if unreadable, is := inputs[i].(writer.Unreadable); is {
			invalid = unreadable.Err
		} else if len(text) >= maxCallBytes {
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
