package integration

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/testdb"
)

var errBroken = errors.New("broken")

// mishaps are ways for a handler to fail after it has written.
var mishaps = map[string]bookingHandler{
	"error": func(context.Context, *sql.Tx, doorloom.BookingChanged) error { return errBroken },
	"panic": func(context.Context, *sql.Tx, doorloom.BookingChanged) error { panic("broken") },
	"goexit": func(context.Context, *sql.Tx, doorloom.BookingChanged) error {
		runtime.Goexit()
		return nil
	},
	"time-out": func(ctx context.Context, _ *sql.Tx, _ doorloom.BookingChanged) error {
		<-ctx.Done()
		return ctx.Err()
	},
	// SQLite rolls the transaction back when a write is interrupted.
	"write that times out": func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO fragile WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n WHERE i = 0`)
		return err
	},
	"deferred constraint": func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO child VALUES ('no such parent')`)
		return err
	},
	// This ends the transaction on both databases, though in different ways.
	"fatal SQL error": func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO fragile VALUES (1), (1)`)
		return err
	},
}

// withMishaps returns a receiver whose event e3 meets mishap while times is above 0.
func withMishaps(t *testing.T, d testdb.Database, mishap bookingHandler, times *atomic.Int32) (*world, *bookings) {
	t.Helper()
	fragile := `CREATE TABLE fragile (n integer UNIQUE)`
	w := newWorld(t, d)
	if !d.IsPostgres() {
		fragile, w.d.Source = `CREATE TABLE fragile (n integer UNIQUE ON CONFLICT ROLLBACK)`, d.Source+"?_pragma=foreign_keys(1)"
	}
	w.exec(fragile)
	w.exec(`CREATE TABLE child (parent text REFERENCES held (name) DEFERRABLE INITIALLY DEFERRED)`)
	return w, w.bookings(doorloom.ReceiverConfig{
		Options: doorloom.ReceiverOptions{MaxAttempts: 2, HandlerTimeout: 500 * time.Millisecond},
		OnBooking: on("e3", func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			if times.Add(-1) < 0 {
				return nil
			}
			return mishap(ctx, tx, e)
		}),
	})
}

func TestHandlerThatWritesAndFailsOnceLeavesEveryChangeOnce(t *testing.T) {
	for name, mishap := range mishaps {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, d testdb.Database) {
				var times atomic.Int32
				times.Store(1)
				w, b := withMishaps(t, d, mishap, &times)
				want := b.deliverRange(1, 5)
				_ = w.tryDrain(b) // The failure is reported only if it happened in a transaction of its own.
				w.drain(b)
				require.Equal(t, want, w.effects())
				require.Negative(t, times.Load(), "e3 must have failed and run again")
			})
		})
	}
}

func TestEventThatAlwaysFailsIsParkedAndBlocksNothing(t *testing.T) {
	for name, mishap := range mishaps {
		t.Run(name, func(t *testing.T) {
			testdb.Each(t, func(t *testing.T, d testdb.Database) {
				var times atomic.Int32
				times.Store(1000)
				w, b := withMishaps(t, d, mishap, &times)
				b.deliverRange(1, 5)
				require.ErrorContains(t, w.tryDrain(b), `event "e3"`)
				require.EqualValues(t, 1, w.stats(b).Pending)
				require.Error(t, w.tryDrain(b))
				require.Equal(t, []string{"e1", "e2", "e4", "e5"}, w.effects())
				parked := w.parked(b)
				require.Len(t, parked, 1)
				require.Equal(t, 2, parked[0].Attempts)
				require.NotEmpty(t, parked[0].Reason)

				b.deliver(booking(6, 3, 2))
				times.Store(0)
				w.drain(b)
				require.ErrorIs(t, b.Retry(t.Context(), parked[0].ID), doorloom.ErrNotParked, "the later one has cleared it")
				w.drain(b)
				require.Equal(t, "2", w.held()["a/3"], "the parked event must not undo the later one")
				require.Equal(t, []string{"e1", "e2", "e4", "e5", "e6"}, w.effects())
				require.Empty(t, w.parked(b))
			})
		})
	}
}

func TestFailedEventWaitsOutItsBackoff(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		var runs atomic.Int32
		b := w.bookings(doorloom.ReceiverConfig{
			Options: doorloom.ReceiverOptions{PollInterval: 5 * time.Millisecond},
			OnBooking: on("e1", func(context.Context, *sql.Tx, doorloom.BookingChanged) error {
				if runs.Add(1) == 1 {
					return errBroken
				}
				return nil
			}),
		})
		w.run(b)
		b.deliver(booking(1, 1, 1))
		eventually(t, []string{"broken"}, func() []string { return w.column(`SELECT reason FROM oncekit_queue`) })
		b.deliver(booking(2, 2, 1))
		eventually(t, []string{"e2"}, w.effects)
		w.clock.Advance(time.Minute / 2)
		eventually(t, []string{"e1", "e2"}, w.effects)
	})
}

func TestHandlerCanParkAtOnceAndTheEventCanBeDiscarded(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{OnBooking: func(context.Context, *sql.Tx, doorloom.BookingChanged) error {
			return fmt.Errorf("wrapped: %w", doorloom.Park(errors.New("no such room\x00\xff")))
		}})
		b.deliverRange(1, 40)
		require.Error(t, w.tryDrain(b))
		parked := w.parked(b)
		require.Len(t, parked, 40)
		require.Equal(t, doorloom.ParkedEvent{
			ID: parked[0].ID, Account: "a", EventID: "e1", Reason: "wrapped: no such room??",
			Attempts: 1, ReceivedAt: start, Body: []byte(booking(1, 1, 1)),
		}, parked[0])

		stranger := w.doorloom(doorloom.ReceiverConfig{After: func(context.Context, doorloom.Event) error { return nil }})
		require.ErrorIs(t, stranger.Discard(t.Context(), parked[0].ID), doorloom.ErrNotParked)
		for event, err := range b.Parked(t.Context()) {
			require.NoError(t, err)
			require.NoError(t, b.Discard(t.Context(), event.ID))
		}
		require.ErrorIs(t, b.Retry(t.Context(), parked[0].ID), doorloom.ErrNotParked)
		b.deliver(booking(1, 1, 1))
		require.Equal(t, doorloom.Stats{Account: "a", Cursor: 40}, w.stats(b))
	})
}

func TestHandlerThatCommitsItselfIsParkedAndNothingDoubles(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{
			OnBooking: on("e3", func(_ context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error { return tx.Commit() }),
		})
		want := b.deliverRange(1, 5)
		require.ErrorContains(t, w.tryDrain(b), "may not commit")
		w.drain(b)
		require.Equal(t, want, w.effects())
	})
}

func TestHandlerThatIgnoresItsTimeOutIsLeftBehind(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		release, wrote := make(chan struct{}), make(chan error)
		b := w.bookings(doorloom.ReceiverConfig{
			Options: doorloom.ReceiverOptions{HandlerTimeout: 300 * time.Millisecond, Workers: 1},
			OnBooking: on("e2", func(_ context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
				<-release
				wrote <- addEffect(context.Background(), tx, "too late")
				return nil
			}),
		})
		b.deliverRange(1, 3)
		require.ErrorContains(t, w.tryDrain(b), "ignored its context")
		close(release)
		require.ErrorIs(t, <-wrote, sql.ErrTxDone)
		require.Equal(t, []string{"e1", "e3"}, w.effects())
	})
}

func TestEventsOfOneRecordNeverRunAtTheSameTime(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		var inside [4]atomic.Int32
		cfg := doorloom.ReceiverConfig{OnBooking: func(_ context.Context, _ *sql.Tx, e doorloom.BookingChanged) error {
			defer inside[e.Booking.ID].Add(-1)
			assert.EqualValues(t, 1, inside[e.Booking.ID].Add(1))
			time.Sleep(time.Millisecond)
			return nil
		}}
		replicas := []*bookings{w.bookings(cfg), w.bookings(cfg), w.bookings(cfg)}
		var senders sync.WaitGroup
		for i, b := range replicas {
			w.run(b)
			senders.Go(func() {
				for n := i + 1; n <= 120; n += 3 {
					assert.Equal(t, http.StatusOK, w.post(b.hook, booking(n, 1+n%2, n)))
				}
			})
		}
		senders.Wait()
		w.drain(replicas[0])
		require.Equal(t, map[string]string{"a/1": "120", "a/2": "119"}, w.held())
	})
}

func TestSlowEventHoldsUpNoOtherRecordOnPostgres(t *testing.T) {
	w, release := onlyPostgres(t), make(chan struct{})
	b := w.bookings(doorloom.ReceiverConfig{OnBooking: on("e2", func(ctx context.Context, _ *sql.Tx, _ doorloom.BookingChanged) error {
		select {
		case <-release:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})})
	want := b.deliverRange(1, 3)
	w.run(b)
	eventually(t, []string{"e1", "e3"}, w.effects)
	close(release)
	eventually(t, want, w.effects)
	require.NotContains(t, w.logs.String(), "event failed")
}

func TestRowThatCommitsLateBehindAHigherOneIsApplied(t *testing.T) {
	w := onlyPostgres(t)
	worker := w.bookings(doorloom.ReceiverConfig{Options: doorloom.ReceiverOptions{PollInterval: 10 * time.Millisecond}})
	slow := w.bookings(doorloom.ReceiverConfig{})
	w.exec(`CREATE TABLE latch (n integer); CREATE SEQUENCE waiting;
		CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN PERFORM nextval(''waiting''); LOCK TABLE latch; RETURN NULL; END';
		CREATE TRIGGER wait AFTER INSERT ON oncekit_queue FOR EACH ROW WHEN (NEW.event_id = 'e1') EXECUTE FUNCTION wait()`)
	latch, err := w.db.Begin()
	require.NoError(t, err)
	_, err = latch.Exec(`LOCK TABLE latch`)
	require.NoError(t, err)
	answer := make(chan int)
	go func() { answer <- w.post(slow.hook, booking(1, 1, 1)) }()
	eventually(t, []string{"true"}, func() []string { return w.column(`SELECT is_called FROM waiting`) })

	w.clock.Advance(time.Second)
	w.run(worker)
	worker.deliver(booking(2, 2, 1))
	eventually(t, []string{"e2"}, w.effects)
	require.NoError(t, latch.Rollback())
	require.Equal(t, http.StatusOK, <-answer)
	eventually(t, []string{"e1", "e2"}, w.effects)
}

func TestEventTakenOverFromAStalledProcessCommitsOnce(t *testing.T) {
	w := onlyPostgres(t)
	entered, release := make(chan struct{}), make(chan struct{})
	config := func(pause func()) doorloom.ReceiverConfig {
		return doorloom.ReceiverConfig{OnOther: func(ctx context.Context, tx *sql.Tx, e doorloom.Event) error {
			pause()
			return addEffect(ctx, tx, e.Meta().ID)
		}}
	}
	cfg := config(sync.OnceFunc(func() { close(entered); <-release }))
	cfg.DB, cfg.Options.TxPerEvent = w.pool(), true
	cfg.DB.SetMaxOpenConns(1) // so that it cannot renew its claim
	stalled, other := w.bookings(cfg), w.bookings(config(func() {}))
	// The second waits in the stalled process with no lock on it, and has no marks.
	stalled.deliver(`{"id":"u1","sequence":1,"type":"new.kind"}`, `{"id":"u2","sequence":2,"type":"new.kind"}`)
	stop := w.run(stalled)
	<-entered
	w.endLeases()
	w.run(other)
	eventually(t, []string{"u2"}, w.effects)
	close(release)
	stop()
	w.drain(other)
	require.Equal(t, []string{"u1", "u2"}, w.effects())
}

func TestBacklogOfOneAccountDoesNotStarveAnother(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		var order []string
		b := w.bookings(doorloom.ReceiverConfig{
			Options: doorloom.ReceiverOptions{Workers: 1},
			OnBooking: func(_ context.Context, _ *sql.Tx, e doorloom.BookingChanged) error {
				order = append(order, e.Account)
				return nil
			},
		})
		b.deliverRange(1, 1500)
		w.clock.Advance(time.Second)
		require.Equal(t, http.StatusOK, w.post(b.add("b"), booking(1, 1, 1)))
		w.drain(b)
		require.Len(t, w.effects(), 1501)
		require.Less(t, slices.Index(order, "b"), 10)
	})
}

func TestRunFinishesWorkInFlightAndHandsBackTheRest(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		ctx, cancel := context.WithCancel(t.Context())
		b := w.bookings(doorloom.ReceiverConfig{
			Options: doorloom.ReceiverOptions{Workers: 1},
			OnBooking: on("e1", func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
				cancel()
				return addEffect(ctx, tx, "after cancel")
			}),
		})
		want := b.deliverRange(1, 100)
		require.NoError(t, b.Run(ctx))
		require.Contains(t, w.effects(), "after cancel")
		require.Less(t, len(w.effects()), 100)
		require.Empty(t, w.column(`SELECT id FROM oncekit_queue WHERE owner <> 0 OR attempts > 0`))
		w.drain(b)
		require.ElementsMatch(t, append(want, "after cancel"), w.effects())
	})
}

func TestSecondRunIsRefused(t *testing.T) {
	w := newWorld(t, testdb.SQLite(t))
	b := w.bookings(doorloom.ReceiverConfig{})
	w.run(b)
	b.deliver(booking(1, 1, 1))
	eventually(t, []string{"e1"}, w.effects)
	require.ErrorContains(t, b.Run(t.Context()), "already running")
}

func TestNativePgxWritesInTheHandlersTransaction(t *testing.T) {
	w, fail := onlyPostgres(t), true
	b := w.bookings(doorloom.ReceiverConfig{OnBooking: func(ctx context.Context, _ *sql.Tx, _ doorloom.BookingChanged) error {
		return doorloom.RawConn(ctx, func(conn *stdlib.Conn) error {
			_, err := conn.Conn().CopyFrom(ctx, pgx.Identifier{"effects"}, []string{"what"}, pgx.CopyFromRows([][]any{{"copied"}}))
			if fail {
				panic("broken")
			}
			return err
		})
	}})
	b.deliver(booking(1, 1, 1))
	require.ErrorContains(t, w.tryDrain(b), "panic: broken")
	require.Empty(t, w.effects())
	fail = false
	w.drain(b)
	require.Equal(t, []string{"copied", "e1"}, w.effects())
}

func TestStatsCountPendingEventsAndTheirAge(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		b.deliver(booking(1, 1, 1))
		w.clock.Advance(time.Minute)
		b.deliver(booking(2, 2, 1), booking(4, 4, 1))
		require.Equal(t, doorloom.Stats{Account: "a", Pending: 3, OldestPending: time.Minute, Cursor: 2, CursorLag: 2}, w.stats(b))
	})
}
