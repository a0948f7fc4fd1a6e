// Package rpc answers OpenClaw's request frames, whatever transport brought them.
package rpc

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
)

// MethodUnknown stands in logs, metrics and spans for any name that is not one of the handler's methods.
const MethodUnknown = "unknown"

// maxEchoBytes is how much of an unknown method's name its error repeats.
const maxEchoBytes = 64

// callTimeout is how long a method may wait for the store. Sending the answer is not cut short by it.
const callTimeout = 30 * time.Second

// Observer is told of every call. It never sees a name that the caller chose.
type Observer interface {
	// Begin starts a call and returns the context for its method. The caller wrote traceparent, which may be empty.
	Begin(ctx context.Context, method, traceparent string) context.Context
	// End finishes a call. A request that was turned away unread ends without having begun.
	End(ctx context.Context, method string, outcome telemetry.Outcome, took time.Duration)
}

// Config describes a [Handler].
type Config struct {
	// Methods holds what is served and advertised, by name.
	Methods map[string]Method
	Tokens  Tokens
	// Observer may be nil, and so may Log.
	Observer Observer
	Log      *slog.Logger
}

// Handler answers frames. It is safe for concurrent use.
type Handler struct {
	methods  map[string]Method
	keyring  keyring
	observer Observer

	badTokens, missingScopes, overloads, failures, panics *telemetry.QuietLog
}

// NewHandler returns a handler, or an error if there is no token.
func NewHandler(config Config) (*Handler, error) {
	keyring, err := config.Tokens.keyring()
	if err != nil {
		return nil, err
	}
	log := cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	return &Handler{
		methods:       config.Methods,
		keyring:       keyring,
		observer:      cmp.Or[Observer](config.Observer, unobserved{}),
		badTokens:     telemetry.NewQuietLog(log, "token refused"),
		missingScopes: telemetry.NewQuietLog(log, "scope missing"),
		overloads:     telemetry.NewQuietLog(log, "too many requests in flight"),
		failures:      telemetry.NewQuietLog(log, "call failed"),
		panics:        telemetry.NewQuietLog(log, "call panicked"),
	}, nil
}

// Methods returns the names of the methods, sorted.
func (h *Handler) Methods() []string { return slices.Sorted(maps.Keys(h.methods)) }

// Authenticate returns what a token allows. It logs and counts a refusal.
func (h *Handler) Authenticate(ctx context.Context, token string) (wire.Grant, *wire.Error) {
	grant, err := h.keyring.grantOf(token)
	switch {
	case err == nil:
		return grant, nil
	case token == "":
		return grant, h.refuse(ctx, unauthorized("the request has no token", wire.DetailTokenMissing, "token_missing"))
	}
	return grant, h.refuse(ctx, mismatch(err))
}

// Expired logs and counts a request on a connection that has outlasted its token, and returns its error.
func (h *Handler) Expired(ctx context.Context) *wire.Error {
	return h.refuse(ctx, mismatch(wire.ErrExpiredToken))
}

func (h *Handler) refuse(ctx context.Context, refusal *wire.Error) *wire.Error {
	h.badTokens.Warn("reason", refusal.DetailCode())
	h.observer.End(ctx, MethodUnknown, telemetry.OutcomeUnauthorized, 0)
	return refusal
}

// Busy logs and counts a request that a transport has no room for, and returns its error.
func (h *Handler) Busy(ctx context.Context) *wire.Error {
	h.overloads.Warn()
	h.observer.End(ctx, MethodUnknown, telemetry.OutcomeBusy, 0)
	return wire.Unavailable("the server is busy; try again shortly")
}

// Handle appends the answer to a frame to dst. A traceparent in the frame wins over the one given.
func (h *Handler) Handle(ctx context.Context, dst, frame []byte, grant wire.Grant, traceparent string) ([]byte, telemetry.Outcome) {
	started := time.Now()
	request, failure := wire.ParseRequest(frame)
	name := MethodUnknown
	if h.methods[request.Method] != nil {
		name = request.Method
	}
	ctx = h.observer.Begin(ctx, name, cmp.Or(request.Traceparent, traceparent))
	var answer []byte
	if failure == nil {
		answer, failure = h.call(ctx, dst, request, grant)
	}
	outcome := telemetry.OutcomeOK
	if failure != nil {
		answer, outcome = wire.AppendError(dst, request.ID, failure), outcomeOf(failure)
	}
	h.observer.End(ctx, name, outcome, time.Since(started))
	return answer, outcome
}

func (h *Handler) call(ctx context.Context, dst []byte, request wire.Request, grant wire.Grant) (answer []byte, failure *wire.Error) {
	name := request.Method
	method := h.methods[name]
	if method == nil {
		return nil, wire.Invalid("unknown method: " + strings.ToValidUTF8(name[:min(len(name), maxEchoBytes)], ""))
	}
	if needed := wire.ScopeOf(name); !slices.Contains(grant.Scopes, needed) {
		h.missingScopes.Warn("method", name, "scope", string(needed))
		return nil, missingScope(needed)
	}
	defer func() {
		if value := recover(); value != nil {
			h.panics.Warn("method", name, "panic", describePanic(value), "stack", callers())
			failure = &wire.Error{Code: wire.CodeUnavailable, Message: "internal error; see the server's log"}
		}
	}()
	ctx, cancel := context.WithTimeout(access.Bind(ctx, grant.Origins...), callTimeout)
	defer cancel()
	answer, err := method(ctx, wire.OpenResult(dst, request.ID), request.Params)
	if err == nil {
		answer, err = Flush(ctx, answer)
	}
	if err != nil {
		return nil, h.errorOf(name, err)
	}
	return append(answer, '}'), nil
}

func (h *Handler) errorOf(method string, err error) *wire.Error {
	if failure, ok := errors.AsType[*wire.Error](err); ok {
		return failure
	}
	if _, ok := errors.AsType[*schema.FieldError](err); ok {
		return wire.Invalid("invalid " + method + " params: " + err.Error())
	}
	message := telemetry.Describe(err)
	if errors.Is(err, context.DeadlineExceeded) {
		message = "the call ran out of time: " + message
	}
	if !errors.Is(err, context.Canceled) {
		h.failures.Warn("method", method, "error", message)
	}
	return wire.Unavailable(message)
}

type unobserved struct{}

func (unobserved) Begin(ctx context.Context, _, _ string) context.Context        { return ctx }
func (unobserved) End(context.Context, string, telemetry.Outcome, time.Duration) {}

func outcomeOf(e *wire.Error) telemetry.Outcome {
	switch e.Code {
	case wire.CodeInvalidRequest:
		return telemetry.OutcomeInvalid
	case wire.CodeForbidden:
		return telemetry.OutcomeForbidden
	default:
		return telemetry.OutcomeUnavailable
	}
}
