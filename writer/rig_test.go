package writer_test

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/ledger/ledgertest"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/objstore/storetest"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

var errOutage = errors.New("the store is down")

// rig is a ledger in memory whose commits can be counted, failed and held up.
type rig struct {
	*testing.T
	now     func() time.Time
	memory  *storetest.Memory
	keyFile string
	commits atomic.Int64
	// virtual is true in virtual time.
	virtual bool
	// down fails every request.
	down atomic.Bool
	// around, if set, runs around each attempt to commit.
	around atomic.Pointer[func(ctx context.Context, send func() error) error]
}

func newRig(t *testing.T) *rig {
	now := storetest.NewClock().Now
	return &rig{T: t, now: now, memory: storetest.NewMemory(now), keyFile: filepath.Join(t.TempDir(), "key")}
}

func (r *rig) intercept(around func(ctx context.Context, send func() error) error) {
	r.around.Store(&around)
}

func (r *rig) fail() { r.intercept(func(context.Context, func() error) error { return errOutage }) }

func (r *rig) heal() { r.around.Store(nil) }

func (r *rig) open(config writer.Config) *writer.Writer {
	config.Now, config.Logger, config.KeyFile = r.now, slog.New(slog.DiscardHandler), r.keyFile
	config.Maintenance = writer.MaintenanceOff
	config.Backend = objstore.Intercept(r.memory, func(ctx context.Context, op objstore.Op, key string, send func() error) error {
		if r.down.Load() {
			return errOutage
		} else if op != objstore.OpCreate || !strings.HasPrefix(key, "log/") {
			return send()
		}
		r.commits.Add(1)
		if around := r.around.Load(); around != nil {
			return (*around)(ctx, send)
		}
		return send()
	})
	w, err := writer.Open(r.Context(), config)
	require.NoError(r, err)
	if r.virtual {
		synctest.Wait() // or the test's first record may go out with the writer's first look at the ledger
	}
	r.Cleanup(func() {
		r.heal()
		assert.NoError(r, w.Close(context.Background()))
		assertBalanced(r.T, w.Stats())
	})
	return w
}

var everything = writer.Config{Messages: writer.MessagesAll, ExecutionIdentity: true}

func (r *rig) append(w *writer.Writer, inputs ...writer.Input) writer.Result {
	result, err := w.Append(r.Context(), inputs...)
	require.NoError(r, err)
	return result
}

func (r *rig) ledger() *ledger.Ledger { return ledger.New(r.memory, ledger.Options{Now: r.now}) }

// stored returns a family's records, as another process would find them.
func (r *rig) stored(family schema.Family) []*schema.Record {
	return ledgertest.Stored(r, r.ledger(), family)
}

func assertBalanced(t *testing.T, s writer.Stats) {
	t.Helper()
	assert.Equal(t, s.Accepted, s.Stored+s.Duplicate+s.Pending+s.Dropped, "%+v", s)
}

func run(n int) writer.Event {
	return writer.Event{SourceID: "s" + strconv.Itoa(n), Action: schema.RunStarted, AgentID: "main", RunID: strconv.Itoa(n)}
}

func message(source string) writer.Event {
	return writer.Event{
		SourceID: source, Action: schema.InboundProcessed, Status: schema.Succeeded, Channel: "irc", ConversationKind: schema.ConversationDirect,
		ActorID: "RAW-actor", AccountID: "RAW-account", ConversationID: "RAW-conversation", MessageID: "RAW-message",
	}
}

func identity() writer.Identity {
	return writer.Identity{
		ContextID: "c", ExecutionID: "x", RunID: "r", AgentID: "main", RuntimeInstanceID: "RAW-runtime",
		Ingress: writer.Ingress{Kind: "api", Boundary: "http", RawSourceRef: "RAW-source"}, Runtime: writer.Runtime{Kind: "gateway"},
		Invoker: writer.Invoker{Kind: "person", RawPrincipalRef: "RAW-principal"},
	}
}
