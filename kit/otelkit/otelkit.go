// Package otelkit reports what oncekit does to OpenTelemetry, as traces and metrics
// under the semantic conventions for HTTP clients and for messaging. Give one
// observer to each client's, receiver's and outbox's config.
//
// It exports account names, event types, and the ids of events and writes. It exports
// no payload, URL or header, and no error's text, since a handler's may quote a secret.
//
// It is a module of its own, so a program that does not import it does not depend on
// OpenTelemetry.
package otelkit

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/httpconv"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncekit/oncekit/kit"
)

const (
	scope       = "github.com/oncekit/oncekit/kit/otelkit"
	traceparent = "traceparent"
)

// Config says where to report. A nil provider means OpenTelemetry's global one.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

type observer struct {
	*gauges
	tracer   trace.Tracer
	outcomes metric.Int64Counter
	// durations has a histogram for each kind of span.
	durations map[trace.SpanKind]metric.Float64Histogram
}

// New returns an observer, which any number of clients, receivers and outboxes may
// share. Its own failures go to [otel.Handle].
func New(cfg Config) kit.Observer {
	if cfg.TracerProvider == nil {
		cfg.TracerProvider = otel.GetTracerProvider()
	}
	if cfg.MeterProvider == nil {
		cfg.MeterProvider = otel.GetMeterProvider()
	}
	meter := cfg.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	buckets := metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
	return &observer{
		gauges: newGauges(meter),
		tracer: cfg.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)),
		outcomes: reported(meter.Int64Counter("oncekit.outcomes", metric.WithUnit("{operation}"),
			metric.WithDescription("Deliveries, runs of handlers and tries of writes, by how they ended."))),
		durations: map[trace.SpanKind]metric.Float64Histogram{
			trace.SpanKindClient:   reported(httpconv.NewClientRequestDuration(meter, buckets)).Inst(),
			trace.SpanKindProducer: reported(messagingconv.NewClientOperationDuration(meter, buckets)).Inst(),
			trace.SpanKindConsumer: reported(messagingconv.NewProcessDuration(meter, buckets)).Inst(),
		},
	}
}

// reported passes on an instrument's error. OpenTelemetry returns a usable instrument with it.
func reported[T any](instrument T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}

func (o *observer) Start(ctx context.Context, a kit.Activity) (context.Context, func(kit.Ending)) {
	d := describe(a)
	options := []trace.SpanStartOption{trace.WithSpanKind(d.kind), trace.WithAttributes(d.shared...), trace.WithAttributes(d.spanOnly...)}
	if d.kind == trace.SpanKindConsumer {
		// Under Run's own span, one trace would grow for the life of the process.
		options = append(options, trace.WithNewRoot())
	}
	if origin := parseTrace(a.Trace); origin.IsValid() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: origin}))
	}
	start := time.Now()
	ctx, span := o.tracer.Start(ctx, d.name, options...)

	return ctx, func(e kit.Ending) {
		defer span.End()
		ending := describeEnding(a.Step, e)
		if failure, failed := errorType(e); failed {
			ending = append(ending, failure)
			span.SetStatus(codes.Error, "")
		}
		span.SetAttributes(ending...)
		attributes := metric.WithAttributeSet(attribute.NewSet(append(ending, d.shared...)...))
		o.durations[d.kind].Record(ctx, time.Since(start).Seconds(), attributes)
		if a.Step != kit.StepRequest {
			o.outcomes.Add(ctx, 1, attributes)
		}
	}
}

// Trace returns a W3C traceparent. Baggage is left out, since it would be stored.
func (*observer) Trace(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparent]
}

func parseTrace(text string) trace.SpanContext {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceparent: text})
	return trace.SpanContextFromContext(ctx)
}
