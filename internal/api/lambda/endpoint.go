package lambda

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/telemetry"
)

// secretsLast is how long an instance keeps its secrets, and so how long a withdrawn token still works.
const secretsLast = 5 * time.Minute

// endpoint is the handler of `auditlake serve`, made anew whenever the secrets are read.
type endpoint struct {
	*Function
	methods map[string]rpc.Method
	page    http.Handler

	// mu keeps to one request at a time, which is all that Lambda sends to an instance.
	mu      sync.Mutex
	handler http.Handler
	readAt  time.Time
}

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.refresh(r.Context()); err != nil {
		e.log.Error("cannot load the tokens and the key", "error", err)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = w.Write(wire.AppendError(nil, wire.UnknownID, wire.Unavailable("the function cannot load its secrets; see its log")))
		return
	}
	e.handler.ServeHTTP(w, r)
	if err := e.telemetry.Flush(context.WithoutCancel(r.Context())); err != nil {
		e.log.Warn("telemetry was not sent", "error", telemetry.Describe(err))
	}
}

func (e *endpoint) refresh(ctx context.Context) error {
	// Round drops the monotonic reading, which may stand still while an instance is frozen.
	now := e.now().Round(0)
	if now.Sub(e.readAt) < secretsLast {
		return nil
	}
	if err := loadSecrets(ctx, e.Settings); err != nil {
		return err
	}
	tokens := rpc.Tokens{Read: e.Settings.ReadTokens(), Write: e.Settings.WriteTokens()}
	handler, err := rpc.NewHandler(rpc.Config{Methods: e.methods, Tokens: tokens, Observer: e.telemetry, Log: e.log})
	if err != nil {
		return err
	}
	// There is no readiness check, which would let a caller with no token cause store requests.
	e.handler, e.readAt = server.NewHandler(server.Config{RPC: handler, Page: e.page, Log: e.log}), now
	return nil
}
