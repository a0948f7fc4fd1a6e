package client

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/schema"
)

// poster sends each frame with POST /rpc.
type poster struct {
	endpoint *url.URL
	token    string
	web      *http.Client
}

func (p *poster) call(ctx context.Context, method string, params []byte) ([]byte, error) {
	return p.callWith(ctx, p.token, method, params)
}

func (p *poster) callWith(ctx context.Context, token, method string, params []byte) ([]byte, error) {
	frame, err := requestFrame("1", method, params)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.endpoint.String(), bytes.NewReader(frame))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	answer, err := p.web.Do(request)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(io.LimitReader(answer.Body, maxAnswerBytes))
	if err != nil {
		return nil, err
	}
	var response wire.Response
	if json.Unmarshal(body, &response, schema.Lenient) != nil || response.Type != "res" {
		return nil, statusError(p.endpoint.Host, answer.StatusCode)
	}
	return payloadOf(&response)
}

func (p *poster) close() { p.web.CloseIdleConnections() }
