package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"

	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/schema"
)

type hello struct {
	Type     string `json:"type"`
	Protocol int    `json:"protocol"`
	Server   struct {
		Version string `json:"version"`
		ConnID  string `json:"connId"`
	} `json:"server"`
	Features wire.Features `json:"features"`
	// The protocol requires a snapshot of a gateway's state. A ledger has none.
	Snapshot struct {
		Presence     []struct{} `json:"presence"`
		Health       struct{}   `json:"health"`
		StateVersion struct {
			Presence int `json:"presence"`
			Health   int `json:"health"`
		} `json:"stateVersion"`
		UptimeMs int64 `json:"uptimeMs"`
	} `json:"snapshot"`
	Auth struct {
		Role   string       `json:"role"`
		Scopes []wire.Scope `json:"scopes"`
	} `json:"auth"`
	Policy struct {
		MaxPayload       int   `json:"maxPayload"`
		MaxBufferedBytes int   `json:"maxBufferedBytes"`
		TickIntervalMs   int64 `json:"tickIntervalMs"`
	} `json:"policy"`
}

// greet runs the handshake, and reports whether it admitted the client.
func (s *socket) greet(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, s.limits.greeting)
	defer cancel()
	s.ws.SetReadLimit(maxConnectBytes)
	challenge := fmt.Appendf(nil, `{"type":"event","event":%q,"payload":{"nonce":%q,"ts":%d}}`,
		wire.EventChallenge, rand.Text(), time.Now().UnixMilli())
	if s.ws.Write(ctx, websocket.MessageText, challenge) != nil {
		return false
	}
	_, frame, err := s.ws.Read(ctx)
	if err != nil {
		return false
	}
	request, refusal := wire.ParseRequest(frame)
	if refusal == nil {
		s.grant, refusal = s.admit(ctx, request)
	}
	if refusal != nil {
		s.dismiss(ctx, request.ID, refusal)
		return false
	}
	s.ws.SetReadLimit(wire.MaxFrameBytes)
	payload, err := json.Marshal(s.hello())
	return err == nil && s.ws.Write(ctx, websocket.MessageText, wire.AppendResult(nil, request.ID, payload)) == nil
}

// admit returns what the token allows, less the scopes that the client did not ask for.
func (g *gateway) admit(ctx context.Context, request wire.Request) (grant wire.Grant, refusal *wire.Error) {
	if request.Method != wire.MethodConnect {
		return grant, wire.Invalid("invalid handshake: the first request must be connect")
	}
	var params wire.ConnectParams
	if err := json.Unmarshal(request.Params, &params, schema.Lenient); err != nil {
		return grant, wire.Invalid("invalid connect params: " + schema.DescribeJSONError(err).Error())
	}
	if params.MinProtocol > wire.Protocol || params.MaxProtocol < wire.Protocol {
		refusal = wire.Invalid(fmt.Sprintf("protocol mismatch: this server speaks version %d", wire.Protocol))
		refusal.Details = fmt.Appendf(nil, `{"code":%q,"clientMinProtocol":%d,"clientMaxProtocol":%d,"expectedProtocol":%d}`,
			wire.DetailProtocolMismatch, params.MinProtocol, params.MaxProtocol, wire.Protocol)
		return grant, refusal
	}
	grant, refusal = g.config.RPC.Authenticate(ctx, params.Auth.Token)
	grant.Scopes = slices.DeleteFunc(grant.Scopes, func(scope wire.Scope) bool { return !slices.Contains(params.Scopes, scope) })
	return grant, refusal
}

// dismiss answers a request with a refusal, and closes the connection.
func (s *socket) dismiss(ctx context.Context, id string, refusal *wire.Error) {
	_ = s.ws.Write(ctx, websocket.MessageText, wire.AppendError(nil, id, refusal))
	s.close(closingFor(refusal))
}

func closingFor(refusal *wire.Error) (websocket.StatusCode, string) {
	switch refusal.DetailCode() {
	case wire.DetailProtocolMismatch:
		return websocket.StatusProtocolError, refusal.Message
	case wire.DetailTokenMismatch, wire.DetailTokenMissing:
		return websocket.StatusPolicyViolation, refusal.Message
	default: // the message may be longer than a close frame can hold
		return websocket.StatusPolicyViolation, "invalid handshake"
	}
}

func (s *socket) hello() hello {
	h := hello{Type: "hello-ok", Protocol: wire.Protocol}
	h.Server.Version, h.Server.ConnID = cmp.Or(s.config.Version, "auditlake"), rand.Text()
	h.Features = wire.Features{Methods: s.config.RPC.Methods(), Events: []string{wire.EventChallenge, wire.EventTick}}
	h.Snapshot.UptimeMs = time.Since(s.started).Milliseconds()
	h.Auth.Role, h.Auth.Scopes = wire.RoleOperator, s.grant.Scopes
	h.Policy.MaxPayload, h.Policy.MaxBufferedBytes = wire.MaxFrameBytes, wire.MaxFrameBytes
	h.Policy.TickIntervalMs = s.limits.tick.Milliseconds()
	return h
}
