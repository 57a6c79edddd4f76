package main

import (
	"context"
	"database/sql"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
)

var bookingEvent = doorloomtest.Event{Body: []byte(`{"id": "evt_1", "sequence": 1, "type": "booking.changed", "data": {"id": 1, "revision": 1}}`)}

func TestFailingEventShowsInHealthAndInTheConsoleBehindItsPassword(t *testing.T) {
	f := setup(t, testdb.SQLite(t))
	delete(f.env, "DOORLOOM_API_KEY")
	f.env["CONSOLE_PASSWORD"] = "test-secret\n"
	_, err := f.db.Exec(`CREATE TABLE bookings (id bigint PRIMARY KEY)`)
	require.NoError(t, err)
	s := f.start("-console", "127.0.0.1:0")
	_, err = f.doorloom.Send(t.Context(), s.url("/doorloom"), bookingEvent)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.EqualValues(c, 1, s.health(c).Failing) }, patience, poll)

	get := func(url, password string) string {
		request, err := http.NewRequest(http.MethodGet, url, nil)
		require.NoError(t, err)
		request.SetBasicAuth("ada", password)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.Status + " " + string(body)
	}
	console := "http://" + s.logged(`the console" address=(\S+)\n`)[1]
	assert.Regexp(t, `(?s)^200 .*1 failing.*no column named revision`, get(console, "test-secret"))
	assert.Regexp(t, `^401 `, get(console, "wrong"))
	assert.Regexp(t, `^404 `, get(s.url("/"), "test-secret"))
}

func TestRetryParkedLeavesAnEventInDoubt(t *testing.T) {
	f := setup(t, testdb.SQLite(t))
	delete(f.env, "DOORLOOM_API_KEY")
	ctx, clock := t.Context(), doorloomtest.NewClock(time.Now())
	earlier, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB: f.db, Clock: clock, Logger: slog.New(slog.DiscardHandler),
		OnBooking: func(context.Context, *sql.Tx, doorloom.BookingChanged) error { return nil },
		After:     func(context.Context, doorloom.Event) error { return assert.AnError },
	})
	require.NoError(t, err)
	hook, err := earlier.Add(ctx, doorloom.Account{Name: "doorloom", Secrets: []string{f.doorloom.Secret}, NoCatchUp: true})
	require.NoError(t, err)
	hook.ServeHTTP(httptest.NewRecorder(), f.doorloom.Webhook(bookingEvent))
	require.Error(t, earlier.Drain(ctx))
	clock.Advance(24 * time.Hour)
	require.Error(t, earlier.Drain(ctx))

	s := f.start("-retry-parked")
	s.logged("in doubt are not retried.* vendor=doorloom count=1")
	require.EqualValues(t, 1, s.settle().InDoubt)
}
