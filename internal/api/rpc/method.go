package rpc

import (
	"context"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/schema"
)

// Method appends its answer, as JSON, to dst. Params is empty when the request has none.
// Both slices are reused after the call, so a method keeps neither. One whose answer can be long calls [Flush] as it goes.
// It shows and changes only the origins that [access.Allows].
//
// A [*schema.FieldError] becomes INVALID_REQUEST and an [*wire.Error] is sent as it is.
// Any other error is logged and sent as retryable UNAVAILABLE, so its text must hold no secret.
type Method = func(ctx context.Context, dst, params []byte) ([]byte, error)

type paramsOf[P any] interface {
	*P
	schema.Params
}

// Writing makes a method of a function that takes normalized parameters and writes its own JSON. A long answer is sent in pieces.
func Writing[P any, Pointer paramsOf[P]](answer func(ctx context.Context, out io.Writer, params P) error) Method {
	return func(ctx context.Context, dst, raw []byte) ([]byte, error) {
		var params P
		if err := schema.ParseParams(raw, Pointer(&params)); err != nil {
			return nil, err
		}
		out := &answerWriter{ctx, dst}
		err := answer(ctx, out, params)
		return out.dst, err
	}
}

// Typed makes a method of a function that takes normalized parameters and returns a value to encode.
func Typed[P, R any, Pointer paramsOf[P]](answer func(ctx context.Context, params P) (R, error)) Method {
	return Writing[P, Pointer](func(ctx context.Context, out io.Writer, params P) error {
		result, err := answer(ctx, params)
		if err != nil {
			return err
		}
		return json.MarshalWrite(out, result, schema.Lenient)
	})
}
