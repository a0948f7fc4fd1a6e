package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

type spans struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// newSpans returns nil unless the environment asks for traces.
func newSpans(ctx context.Context, log *slog.Logger) (*spans, error) {
	if exporterSetting("ENDPOINT") == "" || os.Getenv("OTEL_TRACES_EXPORTER") == "none" ||
		strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	if exporterSetting("PROTOCOL") == "grpc" {
		// These variables are often set for a whole machine, so this is no reason not to serve.
		log.Warn("tracing is off: set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/protobuf and use the collector's HTTP port")
		return nil, nil
	}
	failures := NewQuietLog(log, "tracing failed")
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { failures.Warn("error", Describe(err)) }))

	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("set up tracing: %w", err)
	}
	// The process and host detectors are left out, as they report paths and arguments.
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "auditlake")), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("read OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))
	return &spans{provider, provider.Tracer("github.com/auditlake/auditlake")}, nil
}

func exporterSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func (s *spans) start(ctx context.Context, method, traceparent string) context.Context {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceparent})
	ctx, _ = s.tracer.Start(ctx, method, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attribute.String("rpc.method", method)))
	return ctx
}

func endSpan(ctx context.Context, outcome Outcome) {
	span := trace.SpanFromContext(ctx)
	span.SetAttributes(attribute.String("auditlake.outcome", string(outcome)))
	if outcome == OutcomeUnavailable { // the other failures are the caller's
		span.SetStatus(codes.Error, "")
	}
	span.End()
}
