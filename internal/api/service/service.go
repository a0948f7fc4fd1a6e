// Package service puts the read methods together over one ledger, for the server, the command line and the query function.
package service

import (
	"context"
	"errors"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/api/rpc"
	"github.com/auditlake/auditlake/internal/api/wire"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/internal/query"
	"github.com/auditlake/auditlake/internal/query/inspect"
	"github.com/auditlake/auditlake/internal/query/stats"
	"github.com/auditlake/auditlake/internal/settings"
	"github.com/auditlake/auditlake/schema"
)

// Reader answers the read methods. It only gets and lists objects.
type Reader struct {
	engine *query.Engine
}

// NewReader makes no request. The reader must be closed.
func NewReader(l *ledger.Ledger, s *settings.Settings) *Reader {
	return &Reader{query.New(l, query.Options{Caps: s.Caps, Memory: s.Memory})}
}

// Methods returns the read methods by name.
func (r *Reader) Methods() map[string]rpc.Method {
	return map[string]rpc.Method{
		schema.MethodList:       rpc.Writing(r.engine.List),
		schema.MethodLegacyList: rpc.Writing(r.engine.LegacyList),
		schema.MethodSearch:     rpc.Writing(r.engine.Search),
		schema.MethodOrigins:    rpc.Origins(r.engine.Ledger()),
		schema.MethodStats: rpc.Typed(func(ctx context.Context, params schema.StatsParams) (schema.StatsResult, error) {
			return stats.Run(ctx, r.engine, params)
		}),
		schema.MethodInspect: rpc.Typed(func(ctx context.Context, params schema.InspectParams) (schema.InspectResult, error) {
			return namingOrigins(inspect.Run(ctx, r.engine, params))
		}),
		schema.MethodExplain: rpc.Typed(func(ctx context.Context, params schema.ExplainParams) (schema.ExplainResult, error) {
			return namingOrigins(inspect.Explain(ctx, r.engine, params))
		}),
	}
}

// namingOrigins gives a program the origins to choose among.
func namingOrigins[R any](result R, err error) (R, error) {
	if ambiguous, is := errors.AsType[*access.AmbiguousError](err); is {
		err = wire.Ambiguous(ambiguous.Error(), ambiguous.Origins)
	}
	return result, err
}

// KeepWarm prepares files for queries until the context ends.
func (r *Reader) KeepWarm(ctx context.Context) { r.engine.KeepWarm(ctx) }

// Ready reports whether the ledger can be read.
func (r *Reader) Ready(ctx context.Context) error {
	_, err := r.engine.Ledger().View(ctx)
	return err
}

// Close frees the reader's memory and temporary files.
func (r *Reader) Close() error { return r.engine.Close() }
