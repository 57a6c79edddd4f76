package integration

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/kit"
)

func (w *world) doolae() (*doolaetest.Server, *doolae.Client) {
	vendor := doolaetest.NewServer(doolaetest.Config{Clock: w.clock})
	w.t.Cleanup(vendor.Close)
	client, err := doolae.NewClient(doolae.Config{APIKey: vendor.APIKey, BaseURL: vendor.URL, Retry: doolae.RetryPolicy{MaxAttempts: 1}})
	require.NoError(w.t, err)
	return vendor, client
}

func TestAfterIsInDoubtOnceItsKeyMayHaveExpired(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		ctx := t.Context()
		vendor, rooms := w.doolae()
		s := newShop(w).replica(birp.ReceiverConfig{Options: brisk(), After: func(ctx context.Context, e birp.Event) error {
			key := doolae.KeyFor("order-confirmed", e.Account, e.ID)
			_, err := rooms.Notifications.Create(ctx, map[string]string{"order": e.RecordID}, doolae.WithKey(key))
			return err
		}}, nil)
		notified := func() int { return len(vendor.Records(doolaetest.Notifications)) }
		vendor.Inject(doolaetest.Fault{Kind: doolaetest.ServerErrorAfterCommit}, doolaetest.Fault{Kind: doolaetest.ServerError, Times: -1})
		w.run(s)
		s.deliver(change("sent", "order.confirmed", "o1", 0))
		w.rest(s)
		s.deliver(change("unsent", "order.confirmed", "o2", 0))
		w.pass(s, 2, 10*time.Hour)
		require.Equal(t, backlog{Pending: 2, Failing: 2}, w.backlog(s))
		s.deliver(change("recent", "order.confirmed", "o3", 0))
		w.pass(s, 2, 5*time.Hour)
		vendor.ClearFaults()
		w.pass(s, 1, time.Hour)
		require.Equal(t, backlog{Parked: 2, InDoubt: 2}, w.backlog(s))
		require.Equal(t, 2, notified(), "the first once, and the one whose key is recent")

		sent, unsent := w.lookUp(s, "sent"), w.lookUp(s, "unsent")
		require.Equal(t, kit.StateInDoubt, sent.State)
		require.True(t, sent.Committed)
		require.ErrorIs(t, s.Retry(ctx, sent.ID), kit.ErrInDoubt)
		for _, f := range []kit.Filter{{State: kit.StateInDoubt}, {ID: sent.ID}} {
			_, err := s.RetryAll(ctx, f)
			require.ErrorIs(t, err, kit.ErrInDoubt)
		}
		for _, f := range []kit.Filter{{}, {Account: "a"}, {State: kit.StateFailing}, {Reason: "23 hours"}} {
			require.Zero(t, w.changed(s.RetryAll(ctx, f)))
		}
		w.drain(s)
		require.Equal(t, backlog{Parked: 2, InDoubt: 2}, w.backlog(s))

		require.Equal(t, 1, w.changed(s.Resolve(ctx, kit.Filter{ID: sent.ID}, true)))
		require.Equal(t, 1, w.changed(s.Resolve(ctx, kit.Filter{ID: unsent.ID}, false)))
		w.awaitBacklog(s, backlog{})
		require.Equal(t, 3, notified())
		require.Equal(t, kit.StateApplied, w.lookUp(s, "sent").State)
	})
}

func TestRetryOfAnAfterThatWasParkedForADayDoesNotRunIt(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		var runs atomic.Int32
		b := w.bookings(doorloom.ReceiverConfig{Options: brisk(), After: func(context.Context, doorloom.Event) error {
			runs.Add(1)
			return doorloom.Park(errBroken)
		}})
		w.run(b)
		b.deliver(booking(1, 1, 1))
		w.pass(b, 1, day)
		require.Equal(t, 1, w.changed(b.RetryAll(t.Context(), kit.Filter{})))
		w.awaitBacklog(b, backlog{Parked: 1, InDoubt: 1})
		require.EqualValues(t, 1, runs.Load())
	})
}

func TestAfterThatNoReplicaHasWaitsAndThenParks(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		old := w.bookings(doorloom.ReceiverConfig{After: func(context.Context, doorloom.Event) error { return errBroken }})
		old.deliver(booking(1, 1, 1))
		require.ErrorIs(t, w.tryDrain(old), errBroken)
		without := w.bookings(doorloom.ReceiverConfig{Options: brisk()})
		goneFor := func(steps int, step time.Duration) {
			w.exec(`DELETE FROM oncekit_handlers WHERE name = 'After'`) // as minutes on the database's clock would
			stop := w.run(without)
			defer stop()
			for range steps {
				w.clock.Advance(step)
				w.rest(without)
			}
		}
		goneFor(2, time.Hour)
		require.Equal(t, backlog{Pending: 1, Failing: 1}, w.backlog(without))
		require.Contains(t, w.lookUp(without, "e1").Reason, "no live replica")

		var afters afterLog
		w.drain(w.bookings(doorloom.ReceiverConfig{After: afters.note}))
		require.Equal(t, []string{"e1"}, afters.all())

		old.deliver(booking(2, 2, 1))
		require.ErrorIs(t, w.tryDrain(old), errBroken)
		goneFor(2, 2*day)
		require.Equal(t, backlog{Parked: 1}, w.backlog(without))
		require.True(t, w.parked(without)[0].Committed)
		require.Equal(t, []string{"e1", "e2"}, w.effects())
	})
}

// outlastAnHour checks that n events fail through an hour of retries, and all finish after mend.
func (w *world) outlastAnHour(r kit.Receiver, n int64, mend func()) {
	w.t.Helper()
	w.run(r)
	w.pass(r, sized(1, 60), sized(time.Hour, time.Minute))
	require.Equal(w.t, backlog{Pending: n, Failing: n}, w.backlog(r))
	mend()
	eventually(w.t, backlog{}, func() backlog {
		w.pass(r, 1, 11*time.Minute)
		return w.backlog(r)
	})
}

func TestEventsOutlastAMissingColumn(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		w.exec(`ALTER TABLE held RENAME value TO old`)
		b := w.bookings(doorloom.ReceiverConfig{Options: brisk()})
		want := b.deliverRange(1, 3)
		w.outlastAnHour(b, 3, func() { w.exec(`ALTER TABLE held RENAME old TO value`) })
		require.Equal(t, want, w.effects())
	})
}

func TestEventsOutlastALockedTable(t *testing.T) {
	t.Parallel()
	w, options := onlyPostgres(t), brisk()
	options.HandlerTimeout = 250 * time.Millisecond
	b := w.bookings(doorloom.ReceiverConfig{Options: options})
	want := b.deliverRange(1, 3)
	w.outlastAnHour(b, 3, w.lockTable("held"))
	require.Equal(t, want, w.effects())
}

// lockTable keeps a PostgreSQL table from being written.
func (w *world) lockTable(name string) (unlock func()) {
	tx, err := w.db.BeginTx(w.t.Context(), nil)
	require.NoError(w.t, err)
	require.NoError(w.t, statements(`LOCK TABLE `+name+` IN SHARE MODE`)(w.t.Context(), tx))
	return func() { require.NoError(w.t, tx.Rollback()) }
}

func TestEventsOutlastARevokedKey(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		shop := newShop(w)
		revoked, err := birp.NewClient(birp.Config{APIKey: "revoked", BaseURL: shop.vendor.URL})
		require.NoError(t, err)
		s := shop.replica(birp.ReceiverConfig{Options: brisk()}, func(a *birp.Account) { a.Client = revoked })
		s.deliver(s.put("stock_level", "s1", 1), s.put("stock_level", "s2", 2))
		w.outlastAnHour(s, 2, func() {
			_, err := s.Add(t.Context(), birp.Account{Name: "a", Client: s.client, Secrets: []string{secret}, NoCatchUp: true})
			require.NoError(t, err)
		})
		require.Equal(t, s.truth(), w.held())
	})
}

func TestAfterOutlastsAServiceThatRefusesConnections(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		var mended atomic.Bool
		var afters afterLog
		b := w.bookings(doorloom.ReceiverConfig{Options: brisk(), After: func(ctx context.Context, e doorloom.Event) error {
			if !mended.Load() {
				return &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
			}
			return afters.note(ctx, e)
		}})
		want := b.deliverRange(1, 3)
		w.outlastAnHour(b, 3, func() { mended.Store(true) })
		require.Equal(t, want, afters.all())
		require.Equal(t, want, w.effects())
	})
}

func TestEventIsParkedAfterFailingForThreeDays(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{Options: brisk(), OnBooking: mishaps["error"]})
		b.deliver(booking(1, 1, 1))
		w.clock.Advance(5 * day) // Time in the queue does not count.
		for range 20 {           // Nor does the number of attempts.
			require.ErrorIs(t, w.tryDrain(b), errBroken)
		}
		w.run(b)
		w.pass(b, 1, 3*day-time.Hour)
		require.Equal(t, backlog{Pending: 1, Failing: 1}, w.backlog(b))
		w.pass(b, 1, time.Hour)
		require.Equal(t, backlog{Parked: 1}, w.backlog(b))
		w.awaitLog(`level=ERROR msg="event parked"`)

		require.NoError(t, b.Retry(t.Context(), w.parked(b)[0].ID))
		w.pass(b, 1, day)
		require.Equal(t, backlog{Pending: 1, Failing: 1}, w.backlog(b), "a retry gives it three more days")
	})
}

func TestFailuresThatAHandlerCausesCountTowardsMaxAttempts(t *testing.T) {
	t.Parallel()
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(hanging.Close)
	client, err := birp.NewClient(birp.Config{APIKey: "key", BaseURL: hanging.URL})
	require.NoError(t, err)
	call := func(ctx context.Context, _ *sql.Tx) error {
		_, err := birp.Get[item](ctx, client, birp.Product, "p1")
		return err
	}
	leaveOpen := func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.QueryContext(ctx, `SELECT 1 UNION ALL SELECT 2`) //nolint:rowserrcheck,sqlclosecheck // It is the mistake under test.
		return err
	}
	for name, c := range map[string]struct {
		onlyPostgres bool
		mistake      txStep
	}{
		"rows left open": {true, leaveOpen},
		"a write with rows open": {true, func(ctx context.Context, tx *sql.Tx) error {
			return errors.Join(leaveOpen(ctx, tx), addEffect(ctx, tx, "more"))
		}},
		"temp_file_limit":   {true, statements(`SET LOCAL temp_file_limit = 0; SET LOCAL work_mem = 64`, `SELECT count(*) FROM generate_series(1, 100000)`)},
		"statement_timeout": {true, statements(`SET LOCAL statement_timeout = 1`, `SELECT pg_sleep(1)`)},
		"time used up before a call": {false, func(ctx context.Context, tx *sql.Tx) error {
			<-ctx.Done()
			return call(ctx, tx)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				if c.onlyPostgres && !w.d.IsPostgres() {
					t.Skip("it is no failure on SQLite")
				}
				options := brisk()
				options.MaxAttempts, options.HandlerTimeout = 2, 300*time.Millisecond
				b := w.bookings(doorloom.ReceiverConfig{Options: options, OnBooking: func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
					return c.mistake(ctx, tx)
				}})
				b.deliver(booking(1, 1, 1))
				w.run(b)
				w.pass(b, 5, time.Hour)
				require.Equal(t, backlog{Parked: 1}, w.backlog(b), w.logs.String())
				require.Equal(t, 2, w.parked(b)[0].Attempts)
				require.Empty(t, w.effects())
			})
		})
	}
}

func TestReadThatFailsUsesNoneOfMaxAttempts(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		options := brisk()
		options.MaxAttempts = 1
		s := newShop(w).replica(birp.ReceiverConfig{Options: options}, func(a *birp.Account) {
			a.Read = func(context.Context, birp.Resource, string) (json.RawMessage, error) {
				return nil, fmt.Errorf("read: %w", errBroken)
			}
		})
		s.deliver(s.put("stock_level", "s1", 1))
		w.run(s)
		w.pass(s, 3, 2*day)
		require.Equal(t, backlog{Pending: 1, Failing: 1}, w.backlog(s))
	})
}
