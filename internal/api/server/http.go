// Package server carries RPC frames over HTTP and over OpenClaw's Gateway WebSocket.
package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/telemetry"
)

// Config says what is served. Every field is optional.
type Config struct {
	// RPC answers POST /rpc and the WebSocket.
	RPC *rpc.Handler
	// Ready checks the store for /readyz. However many callers ask, it runs once in five seconds at most.
	Ready func(context.Context) error
	// Metrics answers GET /metrics.
	Metrics http.Handler
	// Page answers every other path.
	Page http.Handler
	// Version is what hello-ok reports.
	Version string
	Log     *slog.Logger
}

func (c Config) quietLog(message string) *telemetry.QuietLog {
	return telemetry.NewQuietLog(cmp.Or(c.Log, slog.New(slog.DiscardHandler)), message)
}

// NewHandler returns everything but the WebSocket, for a caller that has its own way to receive requests.
func NewHandler(config Config) http.Handler {
	limits := standardLimits()
	return routes(config, limits, newCapacity(limits))
}

func routes(config Config, limits limits, capacity *capacity) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", healthy)
	if config.Ready == nil {
		mux.HandleFunc("GET /readyz", healthy)
	} else {
		mux.Handle("GET /readyz", &readiness{check: config.Ready, lasts: limits.readiness, log: config.quietLog("not ready")})
	}
	if config.RPC != nil {
		mux.Handle("/rpc", postHandler{config.RPC, capacity})
	}
	if config.Metrics != nil {
		mux.Handle("GET /metrics", config.Metrics)
	}
	if config.Page != nil {
		mux.Handle("/", config.Page)
	}
	return mux
}

func healthy(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	_, _ = io.WriteString(w, "ok\n")
}

// postHandler sends no CORS header, so a page from another origin cannot add the token to a request.
type postHandler struct {
	rpc      *rpc.Handler
	capacity *capacity
}

func (h postHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		turnAway(w, http.StatusMethodNotAllowed, wire.Invalid("send request frames with POST"))
		return
	}
	grant, refusal := h.rpc.Authenticate(r.Context(), bearerToken(r))
	if refusal != nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
		turnAway(w, http.StatusUnauthorized, refusal)
		return
	}
	exchange := h.capacity.open()
	defer exchange.close()
	switch err := exchange.readBody(r); {
	case err == nil:
		if exchange.serve(r.Context(), h.rpc, grant, r.Header.Get("Traceparent"), httpReply{w}) != nil {
			panic(http.ErrAbortHandler) // so that the client cannot take a part for the whole
		}
	case errors.Is(err, errEncoding):
		w.Header().Set("Accept-Encoding", "gzip")
		turnAway(w, http.StatusUnsupportedMediaType, wire.Invalid(err.Error()))
	case errors.Is(err, errNotGzip):
		turnAway(w, http.StatusBadRequest, wire.Invalid(err.Error()))
	case errors.Is(err, errTooLarge):
		turnAway(w, http.StatusRequestEntityTooLarge, wire.TooLarge())
	case errors.Is(err, errBusy):
		w.Header().Set("Retry-After", "1")
		turnAway(w, http.StatusTooManyRequests, h.rpc.Busy(r.Context()))
	default:
		turnAway(w, http.StatusRequestTimeout, wire.Unavailable("the request's body did not arrive whole"))
	}
}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func statusOf(outcome telemetry.Outcome) int {
	switch outcome {
	case telemetry.OutcomeOK:
		return http.StatusOK
	case telemetry.OutcomeInvalid:
		return http.StatusBadRequest
	case telemetry.OutcomeForbidden:
		return http.StatusForbidden
	default:
		return http.StatusServiceUnavailable
	}
}

// turnAway answers a request whose body is unread. On a connection that stays open, net/http would first wait for it.
func turnAway(w http.ResponseWriter, status int, refusal *wire.Error) {
	w.Header().Set("Connection", "close")
	respond(w, status, wire.AppendError(nil, wire.UnknownID, refusal))
}

func respond(w http.ResponseWriter, status int, frame []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(frame)))
	startAnswer(w, status)
	_, _ = w.Write(frame) //nolint:gosec // it is JSON; and a client that has gone cannot be told
}

func startAnswer(w http.ResponseWriter, status int) {
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
}

type httpReply struct{ http.ResponseWriter }

func (w httpReply) whole(answer []byte, outcome telemetry.Outcome) error {
	respond(w, statusOf(outcome), answer)
	return nil
}

func (w httpReply) inPieces() (io.WriteCloser, error) {
	startAnswer(w, http.StatusOK)
	return w, nil
}

// Close has nothing to do: the answer ends when the handler returns.
func (httpReply) Close() error { return nil }
