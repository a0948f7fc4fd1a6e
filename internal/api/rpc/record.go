package rpc

import (
	"bytes"
	"context"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/ingest"
	"github.com/auditlake/auditlake/internal/relay"
	"github.com/auditlake/auditlake/schema"
)

// Recorder stores what the methods of the scope audit.record are sent: a writer, or something that opens one.
// It takes the origin to write as from [relay.OriginOf].
type Recorder interface {
	ingest.Sink
	Relay(ctx context.Context, call relay.Commit) (relay.Receipt, error)
	Recall(ctx context.Context, query relay.Query) (relay.State, error)
}

// RecordMethods returns each of [schema.RecordMethods].
func RecordMethods(r Recorder, observe ingest.Observer) map[string]Method {
	return map[string]Method{
		schema.MethodRecord: Recording(r, observe),
		schema.MethodWriterCommit: closed(func(ctx context.Context, call relay.Commit) (relay.Receipt, error) {
			receipt, err := r.Relay(ctx, call)
			observe.TellRelayed(receipt.Rejected)
			return receipt, err
		}),
		schema.MethodWriterState: closed(r.Recall),
	}
}

// Recording returns audit.record.
func Recording(sink ingest.Sink, observe ingest.Observer) Method {
	return whole(func(ctx context.Context, params []byte) (ingest.Answer, error) {
		return ingest.Call(ctx, sink, params, observe)
	})
}

// closed refuses parameters that have an unknown or a repeated member.
func closed[P, R any](answer func(context.Context, P) (R, error)) Method {
	return whole(func(ctx context.Context, raw []byte) (result R, err error) {
		var params P
		if len(raw) > 0 {
			if err := json.Unmarshal(raw, &params, json.RejectUnknownMembers(true)); err != nil {
				return result, schema.DescribeJSONError(err)
			}
		}
		return answer(ctx, params)
	})
}

// whole never sends an answer in pieces: a server that has no room for those would refuse a call that it has stored.
func whole[R any](answer func(context.Context, []byte) (R, error)) Method {
	return func(ctx context.Context, dst, params []byte) ([]byte, error) {
		result, err := answer(ctx, params)
		if err != nil {
			return nil, err
		}
		out := bytes.NewBuffer(dst)
		err = json.MarshalWrite(out, result, schema.Lenient)
		return out.Bytes(), err
	}
}
