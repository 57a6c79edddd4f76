package doorloom_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

const (
	wireSecret = "wire-secret"
	wireEvent  = `{"id":"e1","sequence":1,"type":"booking.changed","data":{"id":7,"revision":1}}`
	wireCursor = `"cursor":{"next_after_sequence":1,"has_more":false}`
	wirePage   = `{"data":[{"event":` + wireEvent + `}],` + wireCursor + `}`
)

// wireClient returns a client of a server that answers with the status and body of reply.
func wireClient(t *testing.T, w doorloom.Wire, reply func(*http.Request) (int, string)) *doorloom.Client {
	t.Helper()
	server := stub.Answering(t, reply)
	client, err := doorloom.NewClient(doorloom.Config{
		APIKey: "wire-key", BaseURL: server.URL, HTTPClient: server.Client(), Clock: doorloomtest.NewClock(time.Now()), Wire: w,
	})
	require.NoError(t, err)
	return client
}

func wireAlways(status int, body string) func(*http.Request) (int, string) {
	return func(*http.Request) (int, string) { return status, body }
}

// wireRewrite turns the reply from into to.
func wireRewrite(from, to string) doorloom.Wire {
	return doorloom.Wire{RewriteReply: func(_, _ string, body []byte) ([]byte, error) {
		return []byte(strings.Replace(string(body), from, to, 1)), nil
	}}
}

// wireMirror is a receiver with one account, and the bookings that it applied.
type wireMirror struct {
	*doorloom.Receiver
	applied atomic.Int32
}

func wireReceive(t *testing.T, account doorloom.Account) *wireMirror {
	t.Helper()
	m := new(wireMirror)
	var err error
	m.Receiver, err = doorloom.NewReceiver(t.Context(), doorloom.ReceiverConfig{
		DB: testdb.SQLite(t).Open(t), Logger: slog.New(slog.DiscardHandler),
		OnBooking: func(context.Context, *sql.Tx, doorloom.BookingChanged) error {
			m.applied.Add(1)
			return nil
		},
	})
	require.NoError(t, err)
	account.Name, account.NoCatchUp = "a", account.NoCatchUp || account.Client == nil
	_, err = m.Add(t.Context(), account)
	require.NoError(t, err)
	return m
}

func (m *wireMirror) deliver(r *http.Request) int {
	w := httptest.NewRecorder()
	m.Handler("a").ServeHTTP(w, r)
	return w.Code
}

func (m *wireMirror) stats(t *testing.T) doorloom.Stats {
	t.Helper()
	stats, err := m.Stats(t.Context())
	require.NoError(t, err)
	return stats[0]
}

func wireSigned(body string) *http.Request {
	return doorloomtest.SignedWebhook(wireSecret, time.Now(), []byte(body))
}

func TestWireAuthorizeSendsTheKeyAnotherWay(t *testing.T) {
	reply := func(r *http.Request) (int, string) {
		if r.Header.Get("X-Api-Key") != "wire-key" || r.Header.Get("Authorization") != "" {
			return 401, `{}`
		}
		return 200, `{"data":{"slug":"lakeside"}}`
	}

	_, err := wireClient(t, doorloom.Wire{}, reply).Me(t.Context())
	require.ErrorContains(t, err, "Wire.Authorize")

	w := doorloom.Wire{Authorize: func(h http.Header, key string) { h.Set("X-Api-Key", key) }}
	me, err := wireClient(t, w, reply).Me(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "lakeside", me.Slug)
}

func TestWireReplyReadsSuccessesOfAnotherForm(t *testing.T) {
	ctx := t.Context()
	me := func(c *doorloom.Client) (bool, error) {
		got, err := c.Me(ctx)
		return got.Slug == "s", err
	}
	get := func(c *doorloom.Client) (bool, error) {
		got, err := c.Bookings.Get(ctx, 7)
		return got.Revision == 2, err
	}
	book := func(c *doorloom.Client) (bool, error) {
		got, err := c.Bookings.Create(ctx, doorloom.BookingParams{})
		return got.ID == 7, err
	}
	create := func(c *doorloom.Client) (bool, error) {
		got, err := c.Properties.Create(ctx, doorloom.PropertyParams{})
		return got.ID == 3, err
	}
	bulk := func(c *doorloom.Client) (bool, error) {
		got, err := c.Properties.CreateMany(ctx, []doorloom.PropertyParams{{ExternalID: "p"}})
		return len(got) == 1, err
	}
	const row = `"external_id":"p","property":{"doorloom_id":3}`
	for name, tt := range map[string]struct {
		call           func(*doorloom.Client) (right bool, err error)
		body, from, to string
	}{
		"no data":             {me, `{"result":{"slug":"s"}}`, "result", "data"},
		"integration":         {me, `{"data":{"handle":"s"}}`, "handle", "slug"},
		"booking is nested":   {get, `{"data":{"booking":{"id":7,"revision":2}}}`, `{"booking":{"id":7,"revision":2}}`, `{"id":7,"revision":2}`},
		"revision is renamed": {get, `{"data":{"id":7,"version":2}}`, "version", "revision"},
		"booking id":          {book, `{"data":{"booking_id":7,"revision":1}}`, "booking_id", "id"},
		"property id":         {create, `{"data":{"id":3}}`, "id", "doorloom_id"},
		"bulk results":        {bulk, `{"data":{"rows":[{"status":"created",` + row + `}]}}`, "rows", "results"},
		"bulk status":         {bulk, `{"data":{"results":[{"status":"ok",` + row + `}]}}`, "ok", "created"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := tt.call(wireClient(t, doorloom.Wire{}, wireAlways(200, tt.body)))
			require.ErrorIs(t, err, doorloom.ErrUnexpectedReply)
			require.ErrorContains(t, err, "Wire.RewriteReply")

			right, err := tt.call(wireClient(t, wireRewrite(tt.from, tt.to), wireAlways(200, tt.body)))
			require.NoError(t, err)
			assert.True(t, right)
		})
	}
}

func TestWireReplyGetsTheCallAndMayRefuseIt(t *testing.T) {
	refusal := errors.New("refused")
	w := doorloom.Wire{RewriteReply: func(method, path string, _ []byte) ([]byte, error) {
		assert.Equal(t, "GET /events", method+" "+path)
		return nil, refusal
	}}
	m := wireReceive(t, doorloom.Account{Client: wireClient(t, w, wireAlways(200, wirePage)), NoWebhook: true})
	require.ErrorIs(t, m.CatchUp(t.Context(), "a"), refusal)
}

func TestWireReplyReadsAnEventListOfAnotherFormAndTheCursorWaitsForIt(t *testing.T) {
	for name, body := range map[string]string{
		"rows are elsewhere":   strings.Replace(wirePage, "data", "events", 1),
		"cursor is elsewhere":  strings.Replace(wirePage, "cursor", "meta", 1),
		"has_more is renamed":  strings.Replace(wirePage, "has_more", "more", 1),
		"next is renamed":      `{"data":[{"event":` + wireEvent + `}],"cursor":{"next":1,"has_more":true}}`,
		"a row is the event":   `{"data":[` + wireEvent + `],` + wireCursor + `}`,
		"the event is renamed": strings.Replace(wirePage, `"event"`, `"payload"`, 1),
	} {
		t.Run(name, func(t *testing.T) {
			m := wireReceive(t, doorloom.Account{Client: wireClient(t, doorloom.Wire{}, wireAlways(200, body)), NoWebhook: true})
			require.ErrorContains(t, m.CatchUp(t.Context(), "a"), "Wire.RewriteReply")
			assert.Zero(t, m.stats(t).Cursor)

			m = wireReceive(t, doorloom.Account{Client: wireClient(t, wireRewrite(body, wirePage), wireAlways(200, body)), NoWebhook: true})
			require.NoError(t, m.CatchUp(t.Context(), "a"))
			require.NoError(t, m.Drain(t.Context()))
			assert.EqualValues(t, 1, m.applied.Load())
			assert.EqualValues(t, 1, m.stats(t).Cursor)
		})
	}
}

func TestWireFailureReadsARefusalOfAnotherForm(t *testing.T) {
	const body = `{"problem":"UNAVAILABLE"}`
	_, err := wireClient(t, doorloom.Wire{}, wireAlways(409, body)).Bookings.Create(t.Context(), doorloom.BookingParams{})
	require.ErrorContains(t, err, "Wire.RewriteFailure")
	var failed *doorloom.Error
	require.ErrorAs(t, err, &failed)
	assert.JSONEq(t, body, string(failed.Body))

	w := doorloom.Wire{RewriteFailure: func(body []byte) []byte { return []byte(strings.Replace(string(body), "problem", "code", 1)) }}
	_, err = wireClient(t, w, wireAlways(409, body)).Bookings.Create(t.Context(), doorloom.BookingParams{})
	require.ErrorAs(t, err, new(*doorloom.UnavailableError))
}

func TestWireEventReadsAnEventOfAnotherForm(t *testing.T) {
	rename := strings.NewReplacer(`"id":7`, `"booking_id":7`)
	event, reply := rename.Replace(wireEvent), wireAlways(200, rename.Replace(wirePage))
	w := doorloom.Wire{RewriteEvent: func(body []byte) ([]byte, error) {
		return []byte(strings.Replace(string(body), "booking_id", "id", 1)), nil
	}}

	_, err := doorloom.ParseEvent([]byte(event))
	require.ErrorContains(t, err, "Wire.RewriteEvent")
	_, err = w.ParseEvent([]byte(event))
	require.NoError(t, err)

	client := wireClient(t, w, reply)
	var listed []int64
	for e, err := range client.Events.List(t.Context(), 0) {
		require.NoError(t, err)
		listed = append(listed, e.(doorloom.BookingChanged).Booking.ID)
	}
	assert.Equal(t, []int64{7}, listed)

	for _, noCatchUp := range []bool{false, true} {
		m := wireReceive(t, doorloom.Account{Client: client, Secrets: []string{wireSecret}, NoCatchUp: noCatchUp})
		require.Equal(t, 200, m.deliver(wireSigned(event)))
		require.NoError(t, m.Drain(t.Context()))
		assert.EqualValues(t, 1, m.applied.Load())
	}
}

// No client can see that a repeat did the work again, so only the change is tested.
func TestWireSwitchesStopARepeatThatWouldRunTwice(t *testing.T) {
	ctx := t.Context()
	property := doorloom.PropertyParams{ExternalID: "p", Units: []doorloom.UnitParams{}}
	book := func(c *doorloom.Client) error {
		_, err := c.Bookings.Create(ctx, doorloom.BookingParams{})
		return err
	}
	create := func(c *doorloom.Client) error {
		_, err := c.Properties.Create(ctx, property)
		return err
	}
	bulk := func(c *doorloom.Client) error {
		_, err := c.Properties.CreateMany(ctx, []doorloom.PropertyParams{property})
		return err
	}
	replace := func(c *doorloom.Client) error { return c.Properties.Replace(ctx, 3, property) }
	put := func(c *doorloom.Client) error { return c.Do(ctx, "PUT", "/properties/3", property, nil) }
	cancel := func(c *doorloom.Client) error {
		_, err := c.Bookings.Cancel(ctx, 7, "")
		return err
	}
	for name, tt := range map[string]struct {
		wire   doorloom.Wire
		status int
		call   func(*doorloom.Client) error
	}{
		"NoIdempotency, booking":  {doorloom.Wire{NoIdempotency: true}, 502, book},
		"NoIdempotency, property": {doorloom.Wire{NoIdempotency: true}, 502, create},
		"NoIdempotency, bulk":     {doorloom.Wire{NoIdempotency: true}, 502, bulk},
		"UnsafePUT, Replace":      {doorloom.Wire{UnsafePUT: true}, 502, replace},
		"UnsafePUT, Do":           {doorloom.Wire{UnsafePUT: true}, 502, put},
		"RateLimitMayWork":        {doorloom.Wire{RateLimitMayWork: true}, 429, cancel},
	} {
		t.Run(name, func(t *testing.T) {
			var runs, keyed atomic.Int32
			reply := func(r *http.Request) (int, string) {
				if r.Header.Get("Idempotency-Key") != "" {
					keyed.Add(1)
				}
				if runs.Add(1) == 1 {
					return tt.status, `{}`
				}
				return 200, `{"data":{"id":7,"revision":1,"doorloom_id":3,
					"results":[{"status":"created","external_id":"p","property":{"doorloom_id":3}}]}}`
			}

			require.NoError(t, tt.call(wireClient(t, doorloom.Wire{}, reply)))
			assert.EqualValues(t, 2, runs.Swap(0))

			keyed.Store(0)
			require.ErrorIs(t, tt.call(wireClient(t, tt.wire, reply)), doorloom.ErrOutcomeUnknown)
			assert.EqualValues(t, 1, runs.Load())
			assert.Zero(t, keyed.Load())
		})
	}
}

func TestWireVerifierHeaderReadsASignatureUnderAnotherName(t *testing.T) {
	header := http.Header{"X-Signature": wireSigned(wireEvent).Header.Values("X-Doorloom-Signature")}

	verify, err := doorloom.NewVerifier(doorloom.VerifierConfig{Secrets: []string{wireSecret}})
	require.NoError(t, err)
	err = verify(header, []byte(wireEvent))
	require.ErrorIs(t, err, doorloom.ErrSignatureMissing)
	require.ErrorContains(t, err, "VerifierConfig.Header")

	verify, err = doorloom.NewVerifier(doorloom.VerifierConfig{Secrets: []string{wireSecret}, Header: "x-signature"})
	require.NoError(t, err)
	require.NoError(t, verify(header, []byte(wireEvent)))
}

func TestWireAccountVerifierTakesAnotherScheme(t *testing.T) {
	request := func(token string) *http.Request {
		r := wireSigned(wireEvent)
		r.Header.Set("X-Doorloom-Signature", token)
		return r
	}

	m := wireReceive(t, doorloom.Account{Secrets: []string{wireSecret}})
	assert.Equal(t, 401, m.deliver(request("right")))
	assert.EqualValues(t, 1, m.stats(t).SignatureFailures)

	m = wireReceive(t, doorloom.Account{Verifier: func(h http.Header, _ []byte) error {
		if h.Get("X-Doorloom-Signature") != "right" {
			return doorloom.ErrSignatureWrong
		}
		return nil
	}})
	assert.Equal(t, 401, m.deliver(request("wrong")))
	assert.Equal(t, 200, m.deliver(request("right")))
	require.NoError(t, m.Drain(t.Context()))
	assert.EqualValues(t, 1, m.applied.Load())
}

func TestWireEventOfAnotherFormIsParkedWithTheField(t *testing.T) {
	const night = `{"id":"e1","sequence":1,"type":"availability.changed","property":{"doorloom_id":3},
		"window":{"from":"2026-10-01","to":"2026-10-01"},"data":{"dates":[`
	for field, body := range map[string]string{
		"data.id":         strings.Replace(wireEvent, `"id":7`, `"booking_id":7`, 1),
		"/data/id":        strings.Replace(wireEvent, `"id":7`, `"id":"bk_7"`, 1),
		"data.dates":      night + `{"night":"2026-10-01"}]}}`,
		"available_units": night + `{"date":"2026-10-01","available_units":["a"]}]}}`,
	} {
		m := wireReceive(t, doorloom.Account{Secrets: []string{wireSecret}})
		require.Equal(t, 200, m.deliver(wireSigned(body)))
		require.ErrorContains(t, m.Drain(t.Context()), field)
		assert.EqualValues(t, 1, m.stats(t).Parked)
	}
}
