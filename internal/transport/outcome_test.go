package transport_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/transport/stub"
	"github.com/oncekit/oncekit/kit"
)

var errNoRoute = errors.New("no route")

// failDials makes each dial fail for which fails is true. Dials count from 1.
func (r *rig) failDials(fails func(n int32) bool) {
	var dials atomic.Int32
	r.cfg.HTTPClient = &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if fails(dials.Add(1)) {
				return nil, errNoRoute
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
}

func TestUnkeyedWriteThatNeverLeftIsRetried(t *testing.T) {
	r := setup(t, created)
	r.failDials(func(n int32) bool { return n <= 2 })
	require.NoError(t, r.plainWrite())
	assert.Len(t, r.Requests(), 1)
}

func TestWriteThatNeverLeftDidNoWork(t *testing.T) {
	r := setup(t, created)
	r.failDials(func(int32) bool { return true })
	err := r.keyedWrite()
	require.ErrorIs(t, err, errNoRoute)
	assertOutcome(t, kit.ErrNoWork, err)
	assertOutcome(t, kit.ErrOutcomeUnknown, r.keyedWrite(doolae.WithKey("from-an-earlier-run")))
	assertOutcome(t, nil, r.read())
}

func TestEndedContextSendsNothing(t *testing.T) {
	r := setup(t, created)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.doolae().Messages.Create(ctx, note)
	require.ErrorIs(t, err, context.Canceled)
	assertOutcome(t, kit.ErrNoWork, err)
	assert.Zero(t, r.Connections())
}

func TestFailedDialDoesNotSettleALostReply(t *testing.T) {
	r := setup(t, stub.Drop)
	r.failDials(func(n int32) bool { return n > 1 })
	assertOutcome(t, kit.ErrOutcomeUnknown, r.keyedWrite())
}

func TestTransportThatReportsNothingMayHaveSent(t *testing.T) {
	r, calls := setup(t, created), 0
	r.cfg.HTTPClient = &http.Client{Transport: stub.RoundTripper(func(*http.Request) (*http.Response, error) {
		calls++
		return nil, &net.OpError{Op: "dial", Err: errNoRoute}
	})}
	assertOutcome(t, kit.ErrOutcomeUnknown, r.plainWrite())
	assert.Equal(t, 1, calls)
}

func TestNetHTTPDoesNotResendAWriteWithABody(t *testing.T) {
	r := setup(t, created, stub.Drop, created)
	r.cfg.Retry.MaxAttempts = 1
	require.NoError(t, r.read()) // leaves a connection to reuse
	assertOutcome(t, kit.ErrOutcomeUnknown, r.keyedWrite())
	assert.Len(t, r.Requests(), 2)
	assert.Equal(t, 1, r.Connections())
}

func TestHiddenResendIsCountedAndLeavesTheOutcomeUnknown(t *testing.T) {
	for name, dialFails := range map[string]bool{"answered with 429": false, "that cannot connect": true} {
		t.Run(name, func(t *testing.T) {
			r := setup(t, created, stub.Drop, limited)
			r.cfg.Retry.MaxAttempts = 1
			r.failDials(func(n int32) bool { return dialFails && n > 1 })
			// Behind a caller's own transport, a keyed write with no body can still be resent.
			r.cfg.HTTPClient.Transport = stub.RoundTripper(r.cfg.HTTPClient.Transport.RoundTrip)
			require.NoError(t, r.read())
			err := r.doolae().Do(t.Context(), "DELETE", "/v1/rooms/1", nil, nil)
			assertOutcome(t, kit.ErrOutcomeUnknown, err)
			assert.Equal(t, dialFails, errors.Is(err, errNoRoute))
			assert.Equal(t, !dialFails, errors.Is(err, kit.ErrRateLimited))
			assert.Len(t, r.Requests()[1:], apiError(t, err).Attempts)
		})
	}
}

func TestUntrustedCertificateIsNotRetried(t *testing.T) {
	server := httptest.NewUnstartedServer(created)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	defer server.Close()
	r := setup(t, created)
	r.cfg.BaseURL = server.URL
	err := r.keyedWrite()
	assertOutcome(t, kit.ErrNoWork, err)
	assert.Equal(t, 1, apiError(t, err).Attempts)
}

func TestResetHTTP2StreamIsRetriedOnlyUnderAKey(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		assert.Equal(t, 2, req.ProtoMajor)
		if requests.Add(1) <= 2 {
			panic(http.ErrAbortHandler)
		}
		created(w, req)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	r := setup(t, created)
	r.URL, r.cfg.BaseURL, r.cfg.HTTPClient = server.URL, server.URL, server.Client()
	assertOutcome(t, kit.ErrOutcomeUnknown, r.plainWrite())
	require.NoError(t, r.keyedWrite())
	assert.EqualValues(t, 3, requests.Load())
}

func TestRedirectIsNotFollowed(t *testing.T) {
	elsewhere := stub.Serve(t, created)
	for _, status := range []int{301, 302, 303, 307, 308} {
		for _, own := range []*http.Client{nil, {}} {
			r := setup(t, stub.Reply(status, "", "Location", elsewhere.URL))
			r.cfg.HTTPClient = own
			err := r.keyedWrite()
			assert.Equal(t, status, apiError(t, err).Status)
			assertOutcome(t, kit.ErrOutcomeUnknown, err)
			assert.Len(t, r.Requests(), 1)
		}
	}
	assert.Zero(t, elsewhere.Connections())
}
