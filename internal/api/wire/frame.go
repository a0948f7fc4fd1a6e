// Package wire holds what servers and clients share of OpenClaw's protocol: frames, errors, scopes and the handshake.
package wire

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/schema"
)

// Limits of a request frame.
const (
	// MaxFrameBytes stays under Lambda's 6 MB even when the body arrives as base64.
	MaxFrameBytes = 4 << 20
	// MaxDepth counts nested objects and arrays, the frame itself included.
	MaxDepth = 32
	// MaxNameBytes bounds the id, the method and the traceparent.
	MaxNameBytes = 256
)

// UnknownID stands in the answer to a frame whose id could not be read.
const UnknownID = "invalid"

// Request is a frame of type req.
type Request struct {
	ID     string
	Method string
	// Params is empty if the frame has none.
	Params      []byte
	Traceparent string
}

// Response is a frame of type res. Reading an event into it sets Type and Event.
type Response struct {
	Type    string         `json:"type"`
	ID      string         `json:"id"`
	OK      bool           `json:"ok"`
	Event   string         `json:"event"`
	Payload jsontext.Value `json:"payload"`
	Error   *Error         `json:"error"`
}

// ParseRequest reads a frame. With an error it still returns the id, if that can be read, and otherwise [UnknownID].
func ParseRequest(text []byte) (Request, *Error) {
	var frame struct {
		Type        once[string]         `json:"type"`
		ID          once[string]         `json:"id"`
		Method      once[string]         `json:"method"`
		Traceparent once[string]         `json:"traceparent"`
		Params      once[jsontext.Value] `json:"params"`
	}
	var check schema.Check
	check.That(jsontext.Value(text).Kind() == '{', "", "must be a JSON object")
	if err := json.Unmarshal(text, &frame, closedFrame); err != nil {
		check.NoError("", schema.DescribeJSONError(err))
	}
	request := Request{frame.ID.value, frame.Method.value, frame.Params.value, frame.Traceparent.value}
	check.That(frame.Type.value == "req", "type", "must be req")
	check.That(request.ID != "", "id", "is required")
	check.That(request.Method != "", "method", "is required")
	check.That(len(request.ID) <= MaxNameBytes, "id", nameTooLong)
	check.That(len(request.Method) <= MaxNameBytes, "method", nameTooLong)
	check.That(len(request.Traceparent) <= MaxNameBytes, "traceparent", nameTooLong)
	check.That(!nestsDeeper(request.Params, MaxDepth-1), "", tooDeep)
	if err := check.Err(); err != nil {
		return Request{ID: idOf(text)}, Invalid("invalid request frame: " + err.Error())
	}
	return request, nil
}

var (
	closedFrame = json.JoinOptions(schema.Lenient, json.RejectUnknownMembers(true))
	nameTooLong = fmt.Sprintf("is longer than %d bytes", MaxNameBytes)
	tooDeep     = fmt.Sprintf("nests deeper than %d levels", MaxDepth)
)

// once is a member of a frame that must not be repeated, although those inside the parameters may be.
type once[T any] struct {
	value T
	given bool
}

func (o *once[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if o.given {
		return errors.New("is given twice")
	}
	o.given = true
	return json.UnmarshalDecode(decoder, &o.value)
}

// idOf reads the id of a frame whose other members may be wrong, or that is cut short after it.
func idOf(text []byte) string {
	var frame struct {
		ID string `json:"id"`
	}
	_ = json.Unmarshal(text, &frame, schema.Lenient)
	if frame.ID == "" || len(frame.ID) > MaxNameBytes {
		return UnknownID
	}
	return frame.ID
}

func nestsDeeper(value []byte, limit int) bool {
	if bytes.Count(value, []byte("{"))+bytes.Count(value, []byte("[")) <= limit {
		return false
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), schema.Lenient)
	for decoder.StackDepth() <= limit {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// AppendRequest appends a request frame. Params is JSON, or empty.
func AppendRequest(dst []byte, id, method string, params []byte) []byte {
	dst = appendString(append(dst, `{"type":"req","id":`...), id)
	dst = appendString(append(dst, `,"method":`...), method)
	if len(params) > 0 {
		dst = append(append(dst, `,"params":`...), params...)
	}
	return append(dst, '}')
}

// AppendResult appends the frame that answers a request with the given JSON.
func AppendResult(dst []byte, id string, payload []byte) []byte {
	return append(append(OpenResult(dst, id), payload...), '}')
}

// AppendError appends the frame that refuses a request.
func AppendError(dst []byte, id string, failure *Error) []byte {
	encoded, _ := json.Marshal(failure, schema.Lenient) // its details were written or read as JSON
	return append(append(append(openResponse(dst, id), `,"ok":false,"error":`...), encoded...), '}')
}

// OpenResult appends such a frame up to its payload, which a closing brace must follow.
func OpenResult(dst []byte, id string) []byte {
	return append(openResponse(dst, id), `,"ok":true,"payload":`...)
}

func openResponse(dst []byte, id string) []byte {
	return appendString(append(dst, `{"type":"res","id":`...), id)
}

func appendString(dst []byte, value string) []byte {
	dst, _ = jsontext.AppendQuote(dst, value) // its one error is invalid UTF-8, which it replaces
	return dst
}
