package ingest

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// MaxCallRecords is the most records of one call of audit.record.
const MaxCallRecords = 10_000

// Sink stores inputs in order: a [*writer.Writer], or the client of an endpoint.
type Sink interface {
	AppendFrom(ctx context.Context, origin string, inputs ...writer.Input) (writer.Result, error)
}

// Counts says what became of the records that were not rejected.
type Counts struct {
	writer.Counts
	// Ignored records are those parts of a gateway's streams that are never audited, such as a reply being typed.
	Ignored int64 `json:"ignored"`
	// DroppedFields names up to 100 fields that records had and that were not stored.
	DroppedFields []string `json:"droppedFields"`
}

// Answer is the result of audit.record.
type Answer struct {
	Counts
	Rejected []Rejection `json:"rejected"`
}

// Rejection says why a record was not stored. It never repeats a value.
type Rejection struct {
	// Index is the record's place in its call, from 0.
	Index   int    `json:"index"`
	Field   string `json:"field,omitzero"`
	Message string `json:"message"`
	err     error
}

func reject(index int, err error) Rejection {
	if invalid, ok := errors.AsType[*schema.FieldError](err); ok {
		return Rejection{index, invalid.Field, invalid.Problem, err}
	}
	return Rejection{Index: index, Message: err.Error(), err: err}
}

// store appends the inputs among the verdicts. After an error, the answer holds what is known.
func store(ctx context.Context, sink Sink, origin string, verdicts []verdict) (answer Answer, err error) {
	inputs, indexes := make([]writer.Input, 0, len(verdicts)), make([]int, 0, len(verdicts))
	for i, v := range verdicts {
		switch {
		case v.err != nil:
			inputs, indexes = append(inputs, writer.Unreadable{Err: v.err}), append(indexes, i)
		case v.input == nil:
			answer.Ignored++
		default:
			inputs, indexes = append(inputs, v.input), append(indexes, i)
		}
	}
	result, err := sink.AppendFrom(ctx, origin, inputs...)
	answer.Counts.Counts = result.Counts
	for _, rejected := range result.Rejected {
		answer.Rejected = append(answer.Rejected, reject(indexes[rejected.Index], rejected.Err))
	}
	return answer, err
}

// CallParams are the parameters of audit.record.
type CallParams struct {
	Origin  string         `json:"origin,omitzero"`
	Records jsontext.Value `json:"records"`
}

// Call answers audit.record, once its valid records are durable. Only a fault in the parameters is a [*schema.FieldError].
func Call(ctx context.Context, sink Sink, params []byte, observe Observer) (Answer, error) {
	origin, records, err := parseParams(params)
	if err != nil {
		return Answer{}, err
	}
	d, verdicts := newDecoder(false), make([]verdict, len(records))
	for i, text := range records {
		verdicts[i] = d.decode(text)
	}
	answer, err := store(ctx, sink, origin, verdicts)
	if err != nil {
		return Answer{}, errors.New(telemetry.Describe(err))
	}
	observe.tell(answer.Rejected)
	answer.DroppedFields = d.dropped.sorted()
	return answer, nil
}

func parseParams(text []byte) (origin string, records []jsontext.Value, err error) {
	var params CallParams
	if len(text) > 0 {
		if err := json.Unmarshal(text, &params, schema.Lenient, json.RejectUnknownMembers(true)); err != nil {
			return "", nil, schema.DescribeJSONError(err)
		}
	}
	var c schema.Check
	c.Length("origin", params.Origin, 0, schema.MaxIDLength)
	c.That(params.Records.Kind() == '[', "records", "is required, and must be an array")
	if err := c.Err(); err != nil {
		return "", nil, err
	}
	for element := range elements(params.Records) {
		if len(records) == MaxCallRecords {
			return "", nil, &schema.FieldError{Field: "records", Problem: fmt.Sprintf("has more than %d entries: send several calls", MaxCallRecords)}
		}
		records = append(records, element)
	}
	return params.Origin, records, nil
}
