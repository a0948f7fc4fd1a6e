// Package telemetry counts and traces calls and store requests. Every label
// and attribute comes from a closed set, so none can hold what a caller sent.
package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/auditlake/auditlake/internal/objstore"
)

// The names of the metrics, which are the same in Prometheus and CloudWatch.
const (
	metricCalls         = "auditlake_rpc_calls_total"
	metricDuration      = "auditlake_rpc_duration_seconds"
	metricStoreRequests = "auditlake_store_requests_total"
	metricRejected      = "auditlake_records_rejected_total"
	metricQueued        = "auditlake_writer_queued_records"
	metricLag           = "auditlake_writer_lag_seconds"
	metricStored        = "auditlake_writer_stored_total"
	metricDuplicates    = "auditlake_writer_duplicates_total"
	metricDropped       = "auditlake_writer_dropped_total"
)

// flushTimeout keeps a collector that is down from holding up an answer or a stop for long.
const flushTimeout = 2 * time.Second

// Metrics is where the figures go: a [Prometheus] or a [CloudWatch].
type Metrics interface {
	countCall(method string, outcome Outcome, took time.Duration)
	countStoreRequest(op objstore.Op, outcome string)
	countRejected(cause Cause, records int)
	watchWriter(stats func() WriterStats)
	flush() error
}

// WriterStats are the figures of a writer that become metrics. The counts are totals since it was opened.
type WriterStats struct {
	Pending, Stored, Duplicate, Dropped int64
	// OldestPending is how long the oldest record that is not durable has waited.
	OldestPending time.Duration
}

// Telemetry watches calls, a store and a writer.
type Telemetry struct {
	metrics Metrics
	spans   *spans // nil when tracing is off
	// rejections has a log for each cause, so that a frequent one hides no other.
	rejections map[Cause]*QuietLog
}

// New returns telemetry that traces if the OTEL_EXPORTER_OTLP_* variables name a collector.
func New(ctx context.Context, metrics Metrics, log *slog.Logger) (*Telemetry, error) {
	spans, err := newSpans(ctx, log)
	if err != nil {
		return nil, err
	}
	rejections := map[Cause]*QuietLog{}
	for _, cause := range Causes {
		rejections[cause] = NewQuietLog(log, "records rejected")
	}
	return &Telemetry{metrics, spans, rejections}, nil
}

// Begin starts the span of a call.
func (t *Telemetry) Begin(ctx context.Context, method, traceparent string) context.Context {
	if t.spans == nil {
		return ctx
	}
	return t.spans.start(ctx, method, traceparent)
}

// End counts a call, and ends its span.
func (t *Telemetry) End(ctx context.Context, method string, outcome Outcome, took time.Duration) {
	t.metrics.countCall(method, outcome, took)
	if t.spans != nil {
		endSpan(ctx, outcome)
	}
}

// CountRejected counts and logs the records of a call that were rejected for one cause.
func (t *Telemetry) CountRejected(cause Cause, field string, records int) {
	t.metrics.countRejected(cause, records)
	t.rejections[cause].Warn("cause", cause, "field", field, "records", records)
}

// CountStore is an [objstore.Interceptor].
func (t *Telemetry) CountStore(_ context.Context, op objstore.Op, _ string, send func() error) error {
	err := send()
	t.metrics.countStoreRequest(op, storeOutcome(err))
	return err
}

func storeOutcome(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, objstore.ErrNotFound):
		return "not_found"
	case errors.Is(err, objstore.ErrExists), errors.Is(err, objstore.ErrChanged):
		return "conflict"
	case errors.Is(err, objstore.ErrDenied):
		return "denied"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	default:
		return "error"
	}
}

// WatchWriter reports the figures of the process's one writer. Stats must be safe for concurrent use.
func (t *Telemetry) WatchWriter(stats func() WriterStats) { t.metrics.watchWriter(stats) }

// Flush sends what is held back. A Lambda function calls it before it answers, since it is frozen afterwards.
func (t *Telemetry) Flush(ctx context.Context) error {
	return t.drain(ctx, (*trace.TracerProvider).ForceFlush)
}

// Close flushes and stops tracing. Its context may already be cancelled.
func (t *Telemetry) Close(ctx context.Context) error {
	return t.drain(context.WithoutCancel(ctx), (*trace.TracerProvider).Shutdown)
}

func (t *Telemetry) drain(ctx context.Context, send func(*trace.TracerProvider, context.Context) error) error {
	err := t.metrics.flush()
	if t.spans == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	return errors.Join(err, send(t.spans.provider, ctx))
}
