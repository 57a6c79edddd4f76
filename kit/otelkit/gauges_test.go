package otelkit_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel"

	"github.com/oncekit/oncekit/kit"
)

type stub struct {
	kit.Operator
	name  string
	stats []kit.Stats
	err   error
}

func (s *stub) Name() string                               { return s.name }
func (s *stub) Stats(context.Context) ([]kit.Stats, error) { return s.stats, s.err }

func TestGaugesSumTheAccountsOnceUntilTheirOperatorStops(t *testing.T) {
	m := newTelemetry(t)
	outbox := &stub{name: "doolae outbox", stats: []kit.Stats{
		{Pending: 5, Failing: 2, Parked: 3, InDoubt: 1, OldestPending: time.Minute},
		{Pending: 1, Parked: 1, OldestPending: time.Second},
	}}
	want := map[string]float64{
		"oncekit.backlog doolae.outbox": 6, "oncekit.failing doolae.outbox": 2, "oncekit.backlog.age doolae.outbox": 60,
		"oncekit.parked doolae.outbox": 4, "oncekit.in_doubt doolae.outbox": 1,
	}
	for _, stop := range []func(){m.observer.Watch(outbox), m.observer.Watch(outbox)} {
		assert.Equal(t, want, m.metrics("messaging.destination.name"))
		stop()
	}
	assert.Equal(t, want, m.metrics("messaging.destination.name"), "the last reading")
	assert.Empty(t, m.metrics())
}

func TestOperatorThatFailsIsReportedAndHidesNoOther(t *testing.T) {
	var reported error
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { reported = err }))
	m := newTelemetry(t)
	m.observer.Watch(&stub{name: "birp receiver", err: assert.AnError})
	m.observer.Watch(&stub{name: "doolae outbox", stats: []kit.Stats{{Pending: 1}}})
	metrics := m.metrics("messaging.destination.name")
	assert.Contains(t, metrics, "oncekit.backlog doolae.outbox")
	assert.NotContains(t, metrics, "oncekit.backlog birp.receiver")
	assert.ErrorIs(t, reported, assert.AnError)
}
