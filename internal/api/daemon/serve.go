// Package daemon puts together the two processes that run until they are stopped: the server and the follower.
package daemon

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/api/client"
	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/api/service"
	"github.com/auditlake/auditlake/internal/api/web"
	"github.com/auditlake/auditlake/internal/ledger/retention"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/schema"
	"github.com/auditlake/auditlake/writer"
)

// closeTimeout can be short, since a record is durable before it is acknowledged.
const closeTimeout = 3 * time.Second

// Server is one run of auditlake serve.
type Server struct {
	Settings *settings.Settings
	// The server answers from Store, or else passes reads on to Remote.
	Store   objstore.Store
	Remote  *client.Client
	Version string
	// Started is called once the server is ready to answer.
	Started func()

	telemetry *telemetry.Telemetry
	methods   map[string]rpc.Method
	tokens    rpc.Tokens
	ready     func(context.Context) error
	// closers run last to first, once calls in flight have been answered.
	closers []func(context.Context) error
}

// Serve answers until ctx ends.
func (s *Server) Serve(ctx context.Context, listener *server.Listener) (err error) {
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		for _, closer := range slices.Backward(s.closers) {
			err = errors.Join(err, closer(ctx))
		}
	}()
	log, metrics := s.Settings.Log, telemetry.NewPrometheus()
	if s.telemetry, err = telemetry.New(ctx, metrics, log); err != nil {
		return err
	}
	s.closers, s.tokens.Read = append(s.closers, s.telemetry.Close), s.Settings.ReadTokens()
	if s.Remote != nil {
		s.forward()
	} else if err := s.openStore(ctx); err != nil {
		return err
	}
	handler, err := rpc.NewHandler(rpc.Config{Methods: s.methods, Tokens: s.tokens, Observer: s.telemetry, Log: log})
	if err != nil {
		return err
	}
	s.Started()
	return listener.Serve(ctx, server.Config{RPC: handler, Ready: s.ready, Metrics: metrics, Page: web.Handler(), Version: s.Version, Log: log})
}

func (s *Server) forward() {
	s.methods = s.Remote.ReadMethods()
	s.ready = func(ctx context.Context) error {
		_, err := s.methods[schema.MethodList](ctx, nil, []byte(`{"limit":1}`))
		return err
	}
}

// openStore serves the store, and records into it if there is a write token.
func (s *Server) openStore(ctx context.Context) error {
	store := objstore.Intercept(s.Store, s.telemetry.CountStore)
	l := s.Settings.Keeper(store)
	reader := service.NewReader(l.Ledger, s.Settings)
	s.methods, s.ready = reader.Methods(), reader.Ready
	s.closers = append(s.closers, func(context.Context) error { return reader.Close() })
	go reader.KeepWarm(ctx)

	if s.tokens.Write = s.Settings.WriteTokens(); len(s.tokens.Write) > 0 {
		w, err := writer.Open(ctx, s.Settings.Writer(store, s.Settings.Log))
		if err != nil {
			return err
		}
		s.closers = append(s.closers, w.Close)
		maps.Copy(s.methods, rpc.RecordMethods(w, s.telemetry.CountRejected))
		watchWriter(s.telemetry, w.Stats)
		return nil
	}
	switch exists, err := l.Exists(ctx); {
	case err != nil:
		return err
	case !exists:
		return s.serveEmpty(ctx, l)
	case s.Settings.Maintenance == writer.MaintenanceOff:
		l.NoteRetentionOption(ctx)
	default:
		s.maintainInBackground(ctx, store, l)
	}
	return nil
}

// serveEmpty allows a bucket or a folder that waits for its first writer. A folder that is not there is taken for a typing error.
func (s *Server) serveEmpty(ctx context.Context, l *retention.Keeper) error {
	if _, absent := os.Stat(s.Settings.Store); absent != nil && !objstore.IsS3(s.Settings.Store) {
		return s.Settings.NoLedger()
	}
	if err := l.CheckVacant(ctx); err != nil {
		return err
	}
	s.Settings.Log.Warn("the store holds no ledger yet, so answers are empty until a writer starts one")
	return nil
}

// maintainInBackground opens a writer that records nothing, for its hourly maintenance. Read-only credentials still serve.
func (s *Server) maintainInBackground(ctx context.Context, store objstore.Store, l *retention.Keeper) {
	config := s.Settings.Writer(store, s.Settings.Log)
	config.Disabled = true
	open := sync.OnceValue(func() *writer.Writer {
		w, err := writer.Open(ctx, config)
		if err != nil && ctx.Err() == nil {
			config.Logger.Warn("this server does no maintenance", "error", err)
			l.NoteRetentionOption(ctx)
		}
		return w
	})
	go open()
	s.closers = append(s.closers, func(ctx context.Context) error {
		if w := open(); w != nil {
			return w.Close(ctx)
		}
		return nil
	})
}

func watchWriter(t *telemetry.Telemetry, stats func() writer.Stats) {
	t.WatchWriter(func() telemetry.WriterStats {
		s := stats()
		return telemetry.WriterStats{Pending: s.Pending, Stored: s.Stored, Duplicate: s.Duplicate, Dropped: s.Dropped, OldestPending: s.OldestPending}
	})
}
