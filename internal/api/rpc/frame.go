// Package rpc answers OpenClaw's request frames, whatever transport brought them.
package rpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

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
	// Params is a part of the frame that was parsed, and empty if the frame has none.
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

type frameParser struct {
	frame   []byte
	input   bytes.Buffer
	decoder jsontext.Decoder
}

var frameParsers = sync.Pool{New: func() any { return new(frameParser) }}

// ParseRequest reads a frame without copying its parameters. With an error it
// still returns the id, if that came before the fault, and otherwise [UnknownID].
func ParseRequest(frame []byte) (Request, *Error) {
	parser := frameParsers.Get().(*frameParser)
	parser.reset(frame)
	request := Request{ID: UnknownID}
	err := parser.read(&request)
	parser.reset(nil)
	frameParsers.Put(parser)
	if err == nil {
		return request, nil
	}
	return request, Invalid("invalid request frame: " + schema.DescribeJSONError(err).Error())
}

func (p *frameParser) reset(frame []byte) {
	p.frame, p.input = frame, *bytes.NewBuffer(frame)
	p.decoder.Reset(&p.input, schema.Lenient)
}

func (p *frameParser) read(request *Request) error {
	if token, err := p.decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return &schema.FieldError{Problem: "must be a JSON object"}
	}
	var check schema.Check
	var frameType, id string
	for p.decoder.PeekKind() != '}' {
		name, err := p.decoder.ReadToken()
		if err != nil {
			return err
		}
		switch name.String() {
		case "type":
			err = p.text(&check, "type", &frameType)
		case "id":
			if err = p.text(&check, "id", &id); id != "" {
				request.ID = id
			}
		case "method":
			err = p.text(&check, "method", &request.Method)
		case "traceparent":
			err = p.text(&check, "traceparent", &request.Traceparent)
		case "params":
			check.That(request.Params == nil, "params", "is given twice")
			request.Params, err = p.value()
		default:
			check.That(false, "", "may hold only type, id, method, params and traceparent")
			_, err = p.value()
		}
		if err != nil {
			return err
		}
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	_, err := p.decoder.ReadToken()
	check.That(errors.Is(err, io.EOF), "", "must be one JSON object with nothing after it")
	check.That(frameType == "req", "type", "must be req")
	check.That(id != "", "id", "is required")
	check.That(request.Method != "", "method", "is required")
	return check.Err()
}

// text reads a short string. Another value is noted in check and passed over, as the id may still follow.
func (p *frameParser) text(check *schema.Check, field string, into *string) error {
	check.That(*into == "", field, "is given twice")
	if p.decoder.PeekKind() != '"' {
		check.That(false, field, "must be a string")
		_, err := p.value()
		return err
	}
	token, err := p.decoder.ReadToken()
	if err != nil {
		return err
	}
	if text := token.String(); len(text) <= MaxNameBytes {
		*into = text
	} else {
		check.That(false, field, fmt.Sprintf("is longer than %d bytes", MaxNameBytes))
	}
	return nil
}

// value passes over a member's value and returns its text.
func (p *frameParser) value() ([]byte, error) {
	start := p.decoder.InputOffset()
	for {
		_, err := p.decoder.ReadToken()
		switch depth := p.decoder.StackDepth(); {
		case err != nil:
			return nil, err
		case depth > MaxDepth:
			return nil, &schema.FieldError{Problem: fmt.Sprintf("nests deeper than %d levels", MaxDepth)}
		case depth == 1:
			end := p.decoder.InputOffset()
			return bytes.TrimLeft(p.frame[start:end:end], ": \t\r\n"), nil
		}
	}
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
	return append(append(openResult(dst, id), payload...), '}')
}

// AppendError appends the frame that refuses a request.
func AppendError(dst []byte, id string, failure *Error) []byte {
	encoded, _ := json.Marshal(failure, schema.Lenient) // its details were written or read as JSON
	return append(append(append(openResponse(dst, id), `,"ok":false,"error":`...), encoded...), '}')
}

func openResult(dst []byte, id string) []byte {
	return append(openResponse(dst, id), `,"ok":true,"payload":`...)
}

func openResponse(dst []byte, id string) []byte {
	return appendString(append(dst, `{"type":"res","id":`...), id)
}

func appendString(dst []byte, value string) []byte {
	dst, _ = jsontext.AppendQuote(dst, value) // its one error is invalid UTF-8, which it replaces
	return dst
}
