package rpc

import (
	"context"
	"slices"

	"github.com/auditlake/auditlake/internal/access"
	"github.com/auditlake/auditlake/internal/ledger"
	"github.com/auditlake/auditlake/schema"
)

// Origins returns audit.origins.list. It reads the ledger's head and no file.
func Origins(l *ledger.Ledger) Method {
	return Typed(func(ctx context.Context, params schema.OriginsParams) (result schema.OriginsResult, err error) {
		v, err := l.View(ctx)
		if err != nil {
			return result, err
		}
		result = v.ListOrigins()
		result.Origins = slices.DeleteFunc(result.Origins, func(o schema.OriginStatus) bool {
			return !params.Origin.Allows(o.Origin) || !access.Allows(ctx, o.Origin)
		})
		return result, nil
	})
}
