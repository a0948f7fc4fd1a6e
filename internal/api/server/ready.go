package server

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/auditlake/auditlake/internal/telemetry"
)

// readiness shares one check among its callers, who have no token and must not be able to run up store requests.
type readiness struct {
	check func(context.Context) error
	lasts time.Duration
	log   *telemetry.QuietLog

	mu    sync.Mutex
	until time.Time
	ready bool
}

func (c *readiness) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if c.current(r.Context()) {
		healthy(w, r)
	} else {
		http.Error(w, "not ready; see the server's log", http.StatusServiceUnavailable)
	}
}

func (c *readiness) current(ctx context.Context) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().After(c.until) {
		// The result is shared, so a caller that hangs up must not spoil it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.lasts)
		defer cancel()
		err := c.check(ctx)
		if err != nil {
			c.log.Warn("error", telemetry.Describe(err))
		}
		c.ready, c.until = err == nil, time.Now().Add(c.lasts)
	}
	return c.ready
}
