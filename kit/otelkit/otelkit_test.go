package otelkit_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
)

// private is in every payload, secret, path and error text of these tests.
const private = "hunter2"

func newClient(m telemetry) (*doolae.Client, *doolaetest.Server) {
	clock := doolaetest.NewClock(time.Now())
	vendor := doolaetest.NewServer(doolaetest.Config{APIKey: private, Clock: clock})
	m.t.Cleanup(vendor.Close)
	client, err := doolae.NewClient(doolae.Config{APIKey: private, BaseURL: vendor.URL, Clock: clock, Observer: m.observer})
	require.NoError(m.t, err)
	return client, vendor
}

func newReceiver(m telemetry, d testdb.Database) *doorloom.Receiver {
	receiver, err := doorloom.NewReceiver(m.t.Context(), doorloom.ReceiverConfig{
		DB: d.Open(m.t), Logger: quiet, Observer: m.observer, Options: doorloom.ReceiverOptions{MinWait: time.Hour, MaxWait: time.Hour},
		OnBooking: func(ctx context.Context, _ *sql.Tx, e doorloom.BookingChanged) error {
			_, span := m.tracer.Start(ctx, "handler")
			defer span.End()
			return map[string]error{"fail": errors.New(private), "park": doorloom.Park(errors.New(private))}[e.Booking.Status]
		},
		After: func(context.Context, doorloom.Event) error { return nil },
	})
	require.NoError(m.t, err)
	_, err = receiver.Add(m.t.Context(), doorloom.Account{Name: "lakeside", Secrets: []string{private}, NoCatchUp: true})
	require.NoError(m.t, err)
	return receiver
}

func deliver(ctx context.Context, t *testing.T, r *doorloom.Receiver, sequence, id, revision int, status string) {
	answer := httptest.NewRecorder()
	r.Handler("lakeside").ServeHTTP(answer, doorloomtest.SignedWebhook(private, time.Now(), fmt.Appendf(nil,
		`{"id": "evt_%d", "sequence": %[1]d, "type": "booking.changed", "data": {"id": %d, "revision": %d, "status": %q, "notes": %q}}`,
		sequence, id, revision, status, private)).WithContext(ctx))
	require.Equal(t, http.StatusOK, answer.Code)
}

func newOutbox(m telemetry, d testdb.Database) (*doolae.Outbox, *doolaetest.Server) {
	client, vendor := newClient(m)
	outbox, err := doolae.NewOutbox(m.t.Context(), doolae.OutboxConfig{
		DB: d.Open(m.t), Logger: quiet, Observer: m.observer,
		OnResult: func(context.Context, *sql.Tx, doolae.Result) error { return nil },
	})
	require.NoError(m.t, err)
	require.NoError(m.t, outbox.Add(m.t.Context(), doolae.Account{Name: "main", Client: client}))
	return outbox, vendor
}

func queue(ctx context.Context, t *testing.T, outbox *doolae.Outbox, id, room string) {
	require.NoError(t, outbox.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		return outbox.Queue(ctx, tx, doolae.Write{Account: "main", ID: id, Call: doolae.CreateTenant(room, map[string]string{"name": private})})
	}))
}

func TestEachAttemptIsAClientSpanWithARouteThatHoldsNoID(t *testing.T) {
	m := newTelemetry(t)
	client, vendor := newClient(m)
	vendor.Inject(doolaetest.Fault{Kind: doolaetest.ServerError})
	ctx, parent := m.tracer.Start(t.Context(), "job")
	_, err := client.Tenants.Create(ctx, private, map[string]string{"name": private})
	require.NoError(t, err)

	spans := m.exporter.GetSpans()
	require.Len(t, spans, 2)
	server, err := url.Parse(vendor.URL)
	require.NoError(t, err)
	route := attributes(spans[0])["url.template"]
	require.Regexp(t, `/rooms/\{\w+\}/tenant$`, route)
	for i, particular := range []map[string]string{
		{"http.response.status_code": "502", "error.type": "502"},
		{"http.response.status_code": "201", "http.request.resend_count": "1"},
	} {
		want := map[string]string{"oncekit.vendor": "doolae", "http.request.method": "POST", "url.template": route, "server.address": "127.0.0.1", "server.port": server.Port()}
		maps.Copy(want, particular)
		assert.Equal(t, want, attributes(spans[i]))
		assert.Equal(t, "POST "+route, spans[i].Name)
		assert.Equal(t, trace.SpanKindClient, spans[i].SpanKind)
		assert.Equal(t, parent.SpanContext(), spans[i].Parent)
	}
	assert.Equal(t, []codes.Code{codes.Error, codes.Unset}, []codes.Code{spans[0].Status.Code, spans[1].Status.Code})
	assert.Equal(t, map[string]float64{"http.client.request.duration 502": 1, "http.client.request.duration 201": 1}, m.metrics("http.response.status_code"))
	assert.NotContains(t, m.everything(), private)
}

func assertLinked(t *testing.T, consumer, producer tracetest.SpanStub) {
	t.Helper()
	assert.Equal(t, trace.SpanKindProducer, producer.SpanKind)
	assert.Equal(t, trace.SpanKindConsumer, consumer.SpanKind)
	assert.False(t, consumer.Parent.IsValid())
	require.Len(t, consumer.Links, 1)
	assert.Equal(t, producer.SpanContext.WithRemote(true), consumer.Links[0].SpanContext)
}

func TestHandlerIsLinkedToItsDeliveryAcrossARestart(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d testdb.Database) {
		before, after := newTelemetry(t), newTelemetry(t)
		ctx, request := before.tracer.Start(t.Context(), "POST /doorloom")
		deliver(ctx, t, newReceiver(before, d), 1, 1, 1, "confirmed")
		ctx, _ = after.tracer.Start(t.Context(), "main")
		require.NoError(t, newReceiver(after, d).Drain(ctx))

		delivery, apply := before.span("delivery doorloom.receiver"), after.span("apply doorloom.receiver")
		assert.Equal(t, request.SpanContext(), delivery.Parent)
		assertLinked(t, apply, delivery)
		assertLinked(t, after.span("after doorloom.receiver"), delivery)
		assert.Equal(t, apply.SpanContext, after.span("handler").Parent)
		assert.Equal(t, map[string]string{
			"messaging.system.name": "oncekit", "messaging.destination.name": "doorloom.receiver", "messaging.message.id": "evt_1",
			"messaging.operation.name": "apply", "messaging.operation.type": "process",
			"oncekit.account": "lakeside", "oncekit.type": "booking.changed", "oncekit.outcome": "applied",
		}, attributes(apply))
	})
}

func TestSentWriteIsLinkedToItsQueueAcrossARestart(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d testdb.Database) {
		before, after := newTelemetry(t), newTelemetry(t)
		outbox, _ := newOutbox(before, d)
		queue(t.Context(), t, outbox, "tenant/1", private)
		outbox, _ = newOutbox(after, d)
		require.NoError(t, outbox.Drain(t.Context()))

		queued, send := before.span("queue doolae.outbox"), after.span("send doolae.outbox")
		assertLinked(t, send, queued)
		assertLinked(t, after.span("result doolae.outbox"), queued)
		request := after.exporter.GetSpans()[0]
		assert.Equal(t, trace.SpanKindClient, request.SpanKind)
		assert.Equal(t, send.SpanContext, request.Parent)
		assert.NotContains(t, before.everything()+after.everything(), private)
	})
}

func TestOutcomesAreCountedAndNothingPrivateIsExported(t *testing.T) {
	ctx, m, d := t.Context(), newTelemetry(t), testdb.SQLite(t)
	receiver := newReceiver(m, d)
	for _, e := range []struct {
		sequence, id, revision int
		status                 string
	}{{2, 1, 2, "confirmed"}, {2, 1, 2, "confirmed"}, {1, 1, 1, "older"}, {3, 2, 1, "park"}, {4, 3, 1, "fail"}} {
		deliver(ctx, t, receiver, e.sequence, e.id, e.revision, e.status)
		require.NoError(t, receiver.RunOnce(ctx))
	}
	outbox, vendor := newOutbox(m, d)
	vendor.RefuseRoom("gone-" + private)
	queue(ctx, t, outbox, "sent", private)
	queue(ctx, t, outbox, "refused", "gone-"+private)
	require.NoError(t, outbox.RunOnce(ctx))

	metrics := m.metrics("messaging.operation.name", "oncekit.outcome")
	assert.Subset(t, metrics, map[string]float64{
		"oncekit.outcomes delivery pending": 4, "oncekit.outcomes delivery duplicate": 1,
		"oncekit.outcomes apply applied": 1, "oncekit.outcomes apply stale": 1, "oncekit.outcomes apply parked": 1, "oncekit.outcomes apply failed": 1,
		"oncekit.outcomes after done": 1, "oncekit.outcomes queue pending": 2, "oncekit.outcomes send sent": 1, "oncekit.outcomes send refused": 1,
		"messaging.process.duration apply applied": 1, "messaging.client.operation.duration delivery pending": 4,
		"oncekit.backlog": 1, "oncekit.failing": 1, "oncekit.parked": 1, "oncekit.in_doubt": 0,
	})
	for _, span := range m.spans("apply doorloom.receiver") {
		outcome := attributes(span)["oncekit.outcome"]
		assert.Equal(t, outcome == "parked" || outcome == "failed", span.Status.Code == codes.Error, outcome)
	}
	exported := m.everything()
	require.Contains(t, exported, "evt_3")
	assert.NotContains(t, exported, private)
}
