// Package access confines a caller to some origins.
package access

import (
	"context"
	"slices"
)

type boundOrigins struct{}

// Bind confines what is done with the context to some origins. With none it confines nothing.
func Bind(ctx context.Context, origins ...string) context.Context {
	if len(origins) == 0 {
		return ctx
	}
	return context.WithValue(ctx, boundOrigins{}, origins)
}

// Origins returns those that the context is bound to, or nil if it reaches the whole ledger.
func Origins(ctx context.Context) []string {
	origins, _ := ctx.Value(boundOrigins{}).([]string)
	return origins
}

// Allows reports whether the context reaches an origin.
func Allows(ctx context.Context, origin string) bool {
	origins := Origins(ctx)
	return origins == nil || slices.Contains(origins, origin)
}
