package otelkit_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncekit/oncekit/kit"
	"github.com/oncekit/oncekit/kit/otelkit"
)

var quiet = slog.New(slog.DiscardHandler)

// telemetry is what one process exports.
type telemetry struct {
	t        *testing.T
	observer kit.Observer
	tracer   trace.Tracer
	exporter *tracetest.InMemoryExporter
	reader   *sdkmetric.ManualReader
}

func newTelemetry(t *testing.T) telemetry {
	exporter, reader := tracetest.NewInMemoryExporter(), sdkmetric.NewManualReader()
	traces := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))
	observer := otelkit.New(otelkit.Config{TracerProvider: traces, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	return telemetry{t, observer, traces.Tracer("application"), exporter, reader}
}

func (m telemetry) spans(name string) (found tracetest.SpanStubs) {
	for _, span := range m.exporter.GetSpans() {
		if span.Name == name {
			found = append(found, span)
		}
	}
	return found
}

func (m telemetry) span(name string) tracetest.SpanStub {
	m.t.Helper()
	found := m.spans(name)
	require.Len(m.t, found, 1, name)
	return found[0]
}

func attributes(span tracetest.SpanStub) map[string]string {
	all := map[string]string{}
	for _, kv := range span.Attributes {
		all[string(kv.Key)] = kv.Value.String()
	}
	return all
}

func (m telemetry) collect() (all metricdata.ResourceMetrics) {
	require.NoError(m.t, m.reader.Collect(context.Background(), &all))
	return all
}

// metrics returns each sum, gauge and histogram count, by its name and the values of these attributes.
func (m telemetry) metrics(by ...attribute.Key) map[string]float64 {
	values := map[string]float64{}
	for _, scope := range m.collect().ScopeMetrics {
		for _, metric := range scope.Metrics {
			add := func(set attribute.Set, value float64) {
				key := metric.Name
				for _, name := range by {
					if v, ok := set.Value(name); ok {
						key += " " + v.String()
					}
				}
				values[key] += value
			}
			switch data := metric.Data.(type) {
			case metricdata.Sum[int64]:
				addPoints(data.DataPoints, add)
			case metricdata.Gauge[int64]:
				addPoints(data.DataPoints, add)
			case metricdata.Gauge[float64]:
				addPoints(data.DataPoints, add)
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, float64(p.Count))
				}
			}
		}
	}
	return values
}

func addPoints[N int64 | float64](points []metricdata.DataPoint[N], add func(attribute.Set, float64)) {
	for _, p := range points {
		add(p.Attributes, float64(p.Value))
	}
}

// everything is all that was exported, as text.
func (m telemetry) everything() string {
	text, err := json.Marshal([]any{m.exporter.GetSpans(), m.collect()})
	require.NoError(m.t, err)
	return string(text)
}
