// Package service puts the read methods together over one ledger, for the server, the command line and the query function.
package service

import (
	"context"
	"errors"

	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/inspect"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
)

// Reader answers the read methods. It only gets and lists objects.
type Reader struct {
	ledger *ledger.Ledger
	engine *query.Engine
	stats  *stats.Engine
}

// NewReader makes no request. The reader must be closed.
func NewReader(l *ledger.Ledger, s *settings.Settings) *Reader {
	return &Reader{ledger: l, engine: query.New(l, query.Options{Caps: s.Caps, Memory: s.Memory}), stats: stats.New(l, s.Caps)}
}

// Methods returns the read methods by name.
func (r *Reader) Methods() map[string]rpc.Method {
	return map[string]rpc.Method{
		schema.MethodList:       rpc.Appending(r.engine.List),
		schema.MethodLegacyList: rpc.Appending(r.engine.LegacyList),
		schema.MethodSearch:     rpc.Appending(r.engine.Search),
		schema.MethodStats:      rpc.Typed(r.stats.Stats),
		schema.MethodInspect: rpc.Typed(func(ctx context.Context, params schema.InspectParams) (schema.InspectResult, error) {
			return inspect.Run(ctx, r.engine, params)
		}),
	}
}

// Ready reports whether the ledger can be read.
func (r *Reader) Ready(ctx context.Context) error {
	_, err := r.ledger.View(ctx)
	return err
}

// Close frees the reader's memory and temporary files.
func (r *Reader) Close() error { return errors.Join(r.engine.Close(), r.stats.Close()) }
