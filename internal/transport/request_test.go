package transport_test

import (
	"encoding/json"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/transport/stub"
	"github.com/oncekit/oncekit/kit"
)

func TestNewClientChecksItsConfig(t *testing.T) {
	const local = "https://127.0.0.1"
	for _, c := range []struct {
		cfg  doolae.Config
		want string
	}{
		{doolae.Config{BaseURL: local}, "APIKey"},
		{doolae.Config{BaseURL: local, APIKey: " \n"}, "APIKey"},
		{doolae.Config{BaseURL: local, APIKey: apiKey + "\nX: y"}, "APIKey"},
		{doolae.Config{APIKey: apiKey, BaseURL: "http://vendor.invalid"}, "must use https"},
		{doolae.Config{APIKey: apiKey, BaseURL: "http://localhost.invalid"}, "must use https"},
		{doolae.Config{APIKey: apiKey, BaseURL: "127.0.0.1/v1"}, "absolute"},
		{doolae.Config{APIKey: apiKey, BaseURL: "https://me:" + apiKey + "@127.0.0.1"}, "may not hold"},
		{doolae.Config{APIKey: apiKey, BaseURL: local + "?key=" + apiKey}, "may not hold"},
		{doolae.Config{APIKey: apiKey, BaseURL: local, Retry: doolae.RetryPolicy{Timeout: -1}}, "negative"},
	} {
		_, err := doolae.NewClient(c.cfg)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), apiKey)
	}
	for _, base := range []string{"http://localhost", "http://127.0.0.1", "http://[::1]"} {
		_, err := doolae.NewClient(doolae.Config{APIKey: apiKey, BaseURL: base})
		require.NoError(t, err)
	}
}

func TestRequestCarriesTheBasePathAndItsHeaders(t *testing.T) {
	r := setup(t, created)
	r.cfg.APIKey, r.cfg.BaseURL = apiKey+"\n", r.URL+"/a%2Fb/"
	client := r.doolae()
	require.NoError(t, client.Do(t.Context(), "post", "/v1/x?q=a b&n=ก", note, nil, nil, doolae.WithHeader("x-trace", "t1")))
	require.NoError(t, client.Do(t.Context(), "GET", "/v1/x", nil, nil))

	first, second := r.Requests()[0], r.Requests()[1]
	assert.Equal(t, "POST /a%2Fb/v1/x?n=%E0%B8%81&q=a+b", first.Method+" "+first.URI)
	for name, want := range map[string]string{
		"Authorization": "Bearer " + apiKey, "Accept": "application/json", "Content-Type": "application/json", "X-Trace": "t1",
	} {
		assert.Equal(t, want, first.Header.Get(name))
	}
	for _, name := range []string{"X-Trace", "Content-Type", "Idempotency-Key"} {
		assert.NotContains(t, second.Header, name)
	}
}

func TestIDStaysOnePathSegment(t *testing.T) {
	for id, want := range map[string]string{
		"a/b?c": "a%2Fb%3Fc", "../x": "..%2Fx", "%2e%2e": "%252e%252e", "a #ก": "a%20%23%E0%B8%81",
		strings.Repeat("a", 255): strings.Repeat("a", 255),
	} {
		r := setup(t, created)
		_, err := r.doolae().Tenants.Create(t.Context(), id, note)
		require.NoError(t, err)
		assert.Equal(t, "/v1/rooms/"+want+"/tenant", r.Requests()[0].URI)
	}
}

func TestBadIDIsRefusedBeforeSending(t *testing.T) {
	r := setup(t, created)
	for _, id := range []string{"", ".", "..", "a\nb", "\xff", strings.Repeat("a", 256), strings.Repeat("a", 1<<20)} {
		_, err := r.doolae().Tenants.Create(t.Context(), id, note)
		require.ErrorIs(t, err, kit.ErrInvalidRequest)
		require.Less(t, len(err.Error()), 200)
		require.ErrorContains(t, err, "the room id")
	}
	assert.Zero(t, r.Connections())
}

func TestBadCallIsRefusedBeforeSending(t *testing.T) {
	r := setup(t, created)
	do, ctx := r.doolae().Do, t.Context()
	for want, err := range map[string]error{
		"the method":          do(ctx, "TRACE", "/v1/x", nil, nil),
		"on a PUT":            do(ctx, "PUT", "/v1/x", nil, nil),
		"must start with /":   do(ctx, "GET", r.URL+"/v1/x", nil, nil),
		"hold no #":           do(ctx, "GET", "/v1/x#y", nil, nil),
		"empty":               do(ctx, "DELETE", "/v1/rooms/", nil, nil),
		"dot":                 do(ctx, "DELETE", "/v1/rooms/%2e%2E", nil, nil),
		"badly escaped seg":   do(ctx, "GET", "/v1/100%", nil, nil),
		"the query":           do(ctx, "GET", "/v1/x?a=%", nil, nil),
		"base64":              do(ctx, "POST", "/v1/x", []byte("{}"), nil),
		"NaN":                 do(ctx, "POST", "/v1/x", math.NaN(), nil),
		"non-nil pointer":     do(ctx, "POST", "/v1/x", note, struct{}{}),
		"not a header name":   do(ctx, "GET", "/v1/x", nil, nil, doolae.WithHeader("a b", "c")),
		"not printable":       do(ctx, "GET", "/v1/x", nil, nil, doolae.WithHeader("A", "b\r\nC: d")),
		"use WithKey":         do(ctx, "POST", "/v1/x", note, nil, doolae.WithHeader("idempotency-key", "k")),
		"takes no idempotenc": do(ctx, "GET", "/v1/x", nil, nil, doolae.WithKey("k")),
	} {
		require.ErrorIs(t, err, kit.ErrInvalidRequest, want)
		require.ErrorContains(t, err, want)
		require.NotErrorIs(t, err, kit.ErrOutcomeUnknown)
	}
	assert.Zero(t, r.Connections())
}

// counter gives other JSON each time that it is encoded.
type counter int

func (c *counter) MarshalJSON() ([]byte, error) {
	*c++
	return json.Marshal(map[string]int{"n": int(*c)})
}

func TestBodyIsEncodedOnce(t *testing.T) {
	r := setup(t, broken, stub.Drop, created)
	_, err := r.doolae().Messages.Create(t.Context(), new(counter))
	require.NoError(t, err)
	require.Len(t, r.Requests(), 3)
	for _, request := range r.Requests() {
		assert.JSONEq(t, `{"n":1}`, request.Body)
	}
}

func TestCallersRoundTripperSeesEveryAttemptAndItsClientIsUnchanged(t *testing.T) {
	r := setup(t, broken, created)
	own := &http.Client{Transport: stub.RoundTripper(func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.Header.Set("Traceparent", "t1")
		return http.DefaultTransport.RoundTrip(req)
	})}
	r.cfg.HTTPClient = own
	require.NoError(t, r.keyedWrite())
	assert.Equal(t, "t1t1", r.Requests()[0].Header.Get("Traceparent")+r.Requests()[1].Header.Get("Traceparent"))
	assert.IsType(t, stub.RoundTripper(nil), own.Transport)
	assert.Nil(t, own.CheckRedirect)
}

func TestCallersClientTimeoutLeavesNoGoroutine(t *testing.T) {
	r := setup(t, created)
	r.cfg.HTTPClient = &http.Client{Timeout: time.Hour, Transport: answering(204, nil)}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	require.NoError(t, r.read())
}

func TestFailedCallLeavesIdleConnectionsOpen(t *testing.T) {
	r := setup(t, broken)
	r.cfg.HTTPClient = &http.Client{Transport: &http.Transport{}}
	require.Error(t, r.keyedWrite())
	require.Error(t, r.keyedWrite())
	assert.Equal(t, 1, r.Connections())
}

func TestBusyCallerReusesItsConnections(t *testing.T) {
	const callers = 100
	var arrived sync.WaitGroup
	r := setup(t, func(w http.ResponseWriter, req *http.Request) {
		arrived.Done()
		arrived.Wait()
		created(w, req)
	})
	client := r.doolae()
	for range 2 {
		arrived.Add(callers)
		var group errgroup.Group
		for range callers {
			group.Go(func() error { return client.Do(t.Context(), "GET", "/v1/x", nil, nil) })
		}
		require.NoError(t, group.Wait())
	}
	assert.Equal(t, callers, r.Connections())
}
