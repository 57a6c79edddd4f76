package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/kit"
)

func TestRunOnceDoesWhatIsDueAndObeysBackoff(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		var runs atomic.Int32
		var afters afterLog
		cfg := doorloom.ReceiverConfig{After: afters.note, OnBooking: on("e2", func(context.Context, *sql.Tx, doorloom.BookingChanged) error {
			runs.Add(1)
			if w.clock.Now().Equal(start) {
				return errBroken
			}
			return nil
		})}
		once := func() { require.NoError(t, w.bookings(cfg).RunOnce(t.Context())) }
		w.bookings(cfg).deliverRange(1, 3)
		once()
		require.Equal(t, []string{"e1", "e3"}, afters.all())
		tried := runs.Load()
		once()
		require.Equal(t, tried, runs.Load())
		w.clock.Advance(time.Minute)
		once()
		require.Equal(t, []string{"e1", "e2", "e3"}, afters.all())
		require.Equal(t, afters.all(), w.effects())

		w.clock.Advance(31 * day)
		once()
		require.Empty(t, w.column(`SELECT ref FROM oncekit_seen UNION SELECT ref FROM oncekit_outcomes`), "it sweeps")
	})
}

func TestRunOnceCatchesUpOnlyWhenThatIsDue(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		h := newHotel(w, doorloomtest.Config{})
		listingsOfOneRun := func() int {
			before := len(h.vendor.Requests())
			var err error
			h.client, err = doorloom.NewClient(doorloom.Config{APIKey: h.vendor.APIKey, BaseURL: h.vendor.URL})
			require.NoError(t, err)
			require.NoError(t, h.replica().RunOnce(t.Context()))
			return len(h.vendor.Requests()) - before
		}
		h.block("2026-10-01", "2026-10-03", 1)
		require.Equal(t, 1, listingsOfOneRun())
		require.Equal(t, h.truth(), w.held())
		require.Zero(t, listingsOfOneRun())

		h.block("2026-10-02", "2026-10-04", 2)
		h.vendor.Inject(doorloomtest.Fault{Kind: doorloomtest.RateLimit, RetryAfter: time.Hour})
		for _, want := range []int{1, 0, 0, 1} {
			w.clock.Advance(25 * time.Minute)
			require.Equal(t, want, listingsOfOneRun())
		}
		require.Equal(t, h.truth(), w.held())
	})
}

func TestRunOnceObeysItsDeadlineAndChargesNoEventWithIt(t *testing.T) {
	t.Parallel()
	for _, inAfter := range []bool{false, true} {
		t.Run(fmt.Sprint("inAfter=", inAfter), func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				stuck := newHang(t)
				cfg := doorloom.ReceiverConfig{Options: kit.ReceiverOptions{MaxAttempts: 1}, OnBooking: hangIn("a", stuck)}
				if inAfter {
					cfg.OnBooking, cfg.After = nil, func(ctx context.Context, _ doorloom.Event) error { return stuck.wait(ctx) }
				}
				b := w.bookings(cfg)
				want := b.flood("a", 1, 20)
				ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
				defer cancel()
				began := time.Now()
				require.ErrorIs(t, b.RunOnce(ctx), context.DeadlineExceeded)
				require.Less(t, time.Since(began), sized(patience/2, time.Second))
				require.Equal(t, backlog{Pending: 20}, w.backlog(b))

				stuck.lift()
				require.NoError(t, w.bookings(cfg).RunOnce(t.Context()))
				require.Zero(t, w.backlog(b))
				require.Equal(t, want, w.effectsOf("a")())
			})
		})
	}
}

func TestListOfAccountsThatHangsDelaysNeitherRunOnceNorAShutdown(t *testing.T) {
	t.Parallel()
	w, table := onlySQLite(t), newHang(t)
	r := w.doorloom(doorloom.ReceiverConfig{OnBooking: parkBroken, Accounts: func(ctx context.Context) ([]doorloom.Account, error) {
		return nil, table.wait(ctx)
	}})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	began := time.Now()
	require.ErrorIs(t, r.RunOnce(ctx), context.DeadlineExceeded)
	stop := w.run(r)
	table.awaitWaiting(t, 1)
	stop()
	require.Less(t, time.Since(began), patience)
}

func TestOperatorFailsUntilTheListOfAccountsHasBeenRead(t *testing.T) {
	t.Parallel()
	w := onlySQLite(t)
	var up atomic.Bool
	r := w.doorloom(doorloom.ReceiverConfig{OnBooking: parkBroken, Accounts: func(context.Context) ([]doorloom.Account, error) {
		if !up.Load() {
			return nil, errBroken
		}
		return []doorloom.Account{{Name: "a", Secrets: []string{"secret"}, NoCatchUp: true}}, nil
	}})
	_, err := r.Stats(t.Context())
	require.ErrorIs(t, err, errBroken)
	_, err = r.Lookup(t.Context(), "a", "e1")
	require.ErrorIs(t, err, errBroken)

	up.Store(true)
	require.Equal(t, http.StatusUnauthorized, w.unsigned(r.Handler("a")))
	up.Store(false)
	require.Equal(t, http.StatusServiceUnavailable, w.unsigned(r.Handler("unknown")))
	stats, err := r.Stats(t.Context())
	require.NoError(t, err)
	require.Len(t, stats, 1)
}

func (w *world) unsigned(hook http.Handler) int {
	reply := httptest.NewRecorder()
	hook.ServeHTTP(reply, httptest.NewRequestWithContext(w.t.Context(), http.MethodPost, "/", strings.NewReader("{}")))
	return reply.Code
}
