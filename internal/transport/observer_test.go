package transport_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/transport/stub"
	"github.com/oncekit/oncekit/kit"
)

// requestLog is an Observer of one call at a time.
type requestLog struct {
	kit.Observer
	started []kit.Activity
	ended   []kit.Ending
}

type spanKey struct{}

func (l *requestLog) Start(ctx context.Context, a kit.Activity) (context.Context, func(kit.Ending)) {
	l.started = append(l.started, a)
	return context.WithValue(ctx, spanKey{}, a.Attempt), func(e kit.Ending) { l.ended = append(l.ended, e) }
}

func TestObserverIsToldOfEachAttempt(t *testing.T) {
	r, log := setup(t, stub.Drop, broken, created), &requestLog{}
	var spans []any
	r.cfg.Observer = log
	r.cfg.HTTPClient = &http.Client{Transport: stub.RoundTripper(func(req *http.Request) (*http.Response, error) {
		spans = append(spans, req.Context().Value(spanKey{}))
		return transport.SharedTransport().RoundTrip(req)
	})}
	_, err := r.doolae().Tenants.Create(t.Context(), "room_1", note)
	require.NoError(t, err)

	assert.Equal(t, []any{1, 2, 3}, spans)
	assert.Equal(t, kit.Activity{
		Step: kit.StepRequest, Vendor: "doolae", Method: "POST", Route: "/v1/rooms/{id}/tenant",
		Host: strings.TrimPrefix(r.URL, "http://"), Attempt: 3,
	}, log.started[2])
	require.Error(t, log.ended[0].Err)
	assert.Equal(t, []kit.Ending{{Status: 503}, {Status: 201}}, log.ended[1:])
}

func TestRouteHoldsNoIDOrQuery(t *testing.T) {
	r, log := setup(t, stub.Reply(404, "")), &requestLog{}
	hotel, err := doorloom.NewClient(doorloom.Config{APIKey: apiKey, BaseURL: r.URL, Observer: log})
	require.NoError(t, err)
	shop, err := birp.NewClient(birp.Config{APIKey: apiKey, BaseURL: r.URL, Observer: log})
	require.NoError(t, err)

	_, _ = hotel.Bookings.Cancel(t.Context(), 7, "ill")
	for _, err := range hotel.Events.List(t.Context(), 7) {
		require.Error(t, err)
	}
	_, _ = birp.Get[struct{}](t.Context(), shop, birp.Order, "7")
	_ = shop.Do(t.Context(), "GET", "/orders/7", nil, nil)
	var routes []string
	for _, a := range log.started {
		routes = append(routes, a.Vendor+" "+a.Route)
	}
	assert.Equal(t, []string{"doorloom /bookings/{id}/cancel", "doorloom /events", "birp /orders/{id}", "birp "}, routes)
}
