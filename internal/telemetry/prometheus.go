package telemetry

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/auditlake/auditlake/internal/objstore"
)

// maxScrapes bounds the work that callers without a token can cause at once.
const maxScrapes = 4

// Prometheus keeps metrics, and serves them as an [http.Handler].
type Prometheus struct {
	http.Handler
	register                       promauto.Factory
	calls, storeRequests, rejected *prometheus.CounterVec
	durations                      *prometheus.HistogramVec
}

// NewPrometheus returns metrics that include those of the Go runtime and the process.
func NewPrometheus() *Prometheus {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	register := promauto.With(registry)
	callLabels := []string{"method", "outcome"}
	return &Prometheus{
		Handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
		register: register,
		calls:    register.NewCounterVec(prometheus.CounterOpts{Name: metricCalls, Help: "Calls answered."}, callLabels),
		durations: register.NewHistogramVec(prometheus.HistogramOpts{
			Name: metricDuration, Help: "Time to work out an answer.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10},
		}, callLabels),
		storeRequests: register.NewCounterVec(prometheus.CounterOpts{Name: metricStoreRequests, Help: "Operations on the object store."},
			[]string{"op", "outcome"}),
		rejected: register.NewCounterVec(prometheus.CounterOpts{Name: metricRejected, Help: "Records that audit.record rejected."}, []string{"cause"}),
	}
}

func (p *Prometheus) countCall(method string, outcome Outcome, took time.Duration) {
	p.calls.WithLabelValues(method, string(outcome)).Inc()
	p.durations.WithLabelValues(method, string(outcome)).Observe(took.Seconds())
}

func (p *Prometheus) countStoreRequest(op objstore.Op, outcome string) {
	p.storeRequests.WithLabelValues(string(op), outcome).Inc()
}

func (p *Prometheus) countRejected(cause Cause, records int) {
	p.rejected.WithLabelValues(string(cause)).Add(float64(records))
}

func (p *Prometheus) watchWriter(stats func() WriterStats) {
	for _, cause := range Causes {
		p.countRejected(cause, 0) // an alert sees no rise in a series that starts above zero
	}
	p.register.NewGaugeFunc(prometheus.GaugeOpts{Name: metricQueued, Help: "Records accepted and not yet durable."},
		func() float64 { return float64(stats().Pending) })
	p.register.NewGaugeFunc(prometheus.GaugeOpts{Name: metricLag, Help: "How long the oldest queued record has waited."},
		func() float64 { return stats().OldestPending.Seconds() })
	p.register.NewCounterFunc(prometheus.CounterOpts{Name: metricStored, Help: "Records made durable."},
		func() float64 { return float64(stats().Stored) })
	p.register.NewCounterFunc(prometheus.CounterOpts{Name: metricDuplicates, Help: "Records that the ledger already held."},
		func() float64 { return float64(stats().Duplicate) })
	p.register.NewCounterFunc(prometheus.CounterOpts{Name: metricDropped, Help: "Records accepted and never stored."},
		func() float64 { return float64(stats().Dropped) })
}

func (*Prometheus) flush() error { return nil }
