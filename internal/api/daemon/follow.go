package daemon

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/auditlake/auditlake/internal/api/server"
	"github.com/auditlake/auditlake/internal/ingest/follow"
	"github.com/auditlake/auditlake/internal/objstore"
	"github.com/auditlake/auditlake/internal/telemetry"
	"github.com/auditlake/auditlake/writer"
)

// Follower is one run of auditlake follow that goes on until it is stopped.
type Follower struct {
	Source follow.Source
	// Writer has a URL or a Backend.
	Writer   writer.Config
	Renamed  bool
	Interval time.Duration
	// Listen, unless it is empty, is the address for metrics and health.
	Listen string
}

// Run mirrors the source until ctx ends.
func (f Follower) Run(ctx context.Context) (report follow.Report, err error) {
	log, metrics := f.Writer.Logger, telemetry.NewPrometheus()
	watch, err := telemetry.New(ctx, metrics, log)
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, watch.Close(ctx)) }()
	if f.Writer.Backend != nil {
		f.Writer.Backend = objstore.Intercept(f.Writer.Backend, watch.CountStore)
	}
	follower := follow.New(f.Source, f.Writer)
	follower.Renamed = f.Renamed
	watchWriter(watch, follower.Stats)
	running, ctx := errgroup.WithContext(ctx)
	if f.Listen != "" {
		listener, err := server.Listen(f.Listen, server.TLS{})
		if err != nil {
			return report, err
		}
		log.Info("serving metrics and health", "url", listener.URL())
		running.Go(func() error {
			return listener.Serve(ctx, server.Config{Ready: follower.Ready, Metrics: metrics, Log: log})
		})
	}
	log.Info("following the gateway", "interval", f.Interval)
	running.Go(func() (err error) {
		report, err = follower.Run(ctx, f.Interval)
		return err
	})
	err = running.Wait()
	return report, err
}
