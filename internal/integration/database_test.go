package integration

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/testdb"
)

// switchable is a database that can be down.
type switchable struct {
	driver driver.Driver
	source string
	down   atomic.Bool
}

func (s *switchable) Driver() driver.Driver { return s.driver }

func (s *switchable) Connect(context.Context) (driver.Conn, error) {
	if s.down.Load() {
		return nil, errors.New("connection refused")
	}
	return s.driver.Open(s.source)
}

func TestDeliveryGets503WhileTheDatabaseIsDownAndAppliesWhenSentAgain(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		database := &switchable{driver: w.db.Driver(), source: w.d.Source}
		db := sql.OpenDB(database)
		t.Cleanup(func() { require.NoError(t, db.Close()) })
		db.SetMaxIdleConns(0)
		b := w.bookings(doorloom.ReceiverConfig{DB: db, Options: doorloom.ReceiverOptions{PollInterval: 10 * time.Millisecond}})
		b.deliver(booking(1, 1, 1))

		database.down.Store(true)
		require.Equal(t, http.StatusServiceUnavailable, w.post(b.hook, booking(2, 2, 1)))
		require.ErrorContains(t, w.tryDrain(b), "connection refused")
		w.run(b)
		eventually(t, true, func() bool { return strings.Contains(w.logs.String(), "database failed") })

		database.down.Store(false)
		b.deliver(booking(2, 2, 1))
		eventually(t, []string{"e1", "e2"}, w.effects)
	})
}

func TestLostConnectionUsesNoAttempt(t *testing.T) {
	w, cut := onlyPostgres(t), true
	b := w.bookings(doorloom.ReceiverConfig{
		Options: doorloom.ReceiverOptions{MaxAttempts: 1},
		OnBooking: func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
			if !cut {
				return nil
			}
			_, _ = tx.ExecContext(ctx, `SELECT pg_terminate_backend(pg_backend_pid())`)
			return errors.New("an error that hides its cause")
		},
	})
	b.deliver(booking(1, 1, 1))
	require.Error(t, w.tryDrain(b))
	cut = false
	w.drain(b)
	require.Equal(t, []string{"e1"}, w.effects())
}

// SQLite is given a size that it may not pass. PostgreSQL raises its disk_full from a trigger.
func TestFullDiskLosesNothingAndUsesNoAttempt(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		db, padding := w.pool(), strings.Repeat(" ", 64<<10)
		db.SetMaxOpenConns(1)
		b := w.bookings(doorloom.ReceiverConfig{DB: db, Options: doorloom.ReceiverOptions{MaxAttempts: 1},
			OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
				return hold(ctx, tx, e.ID, padding)
			}})
		want := b.deliverRange(1, 3)
		fill, free := `PRAGMA max_page_count = 1`, `PRAGMA max_page_count = 1000000`
		if w.d.IsPostgres() {
			fill = `CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
				CREATE TRIGGER no_space BEFORE INSERT ON held EXECUTE FUNCTION no_space();
				CREATE TRIGGER no_space BEFORE INSERT ON oncekit_queue EXECUTE FUNCTION no_space()`
			free = `DROP FUNCTION no_space CASCADE`
		}
		_, err := db.Exec(fill)
		require.NoError(t, err)
		require.Equal(t, http.StatusServiceUnavailable, w.post(b.hook, booking(4, 4, 1)+padding))
		require.ErrorContains(t, w.tryDrain(b), "full")
		require.Empty(t, w.effects())

		_, err = db.Exec(free)
		require.NoError(t, err)
		b.deliver(booking(4, 4, 1) + padding)
		w.drain(b)
		require.Equal(t, append(want, "e4"), w.effects())
	})
}

func TestPoolOfOneIsEnough(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		db := w.pool()
		db.SetMaxOpenConns(1)
		var afters atomic.Int32
		b := w.bookings(doorloom.ReceiverConfig{DB: db, After: func(ctx context.Context, _ doorloom.Event) error {
			afters.Add(1)
			return db.PingContext(ctx)
		}})
		w.run(b)
		var senders sync.WaitGroup
		for n := 1; n <= 100; n++ {
			senders.Go(func() { assert.Equal(t, http.StatusOK, w.post(b.hook, booking(n, n, 1))) })
		}
		senders.Wait()
		eventually(t, doorloom.Stats{Account: "a", Cursor: 100}, func() doorloom.Stats { return w.stats(b) })
		require.Len(t, w.effects(), 100)
		require.EqualValues(t, 100, afters.Load())
	})
}

func TestExhaustedPoolTurnsAwayWhatIsPastTheLimitAndAnswersNothingEarly(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		db := w.pool()
		db.SetMaxOpenConns(1)
		b := w.bookings(doorloom.ReceiverConfig{DB: db, Options: doorloom.ReceiverOptions{MaxInFlight: 4}})
		taken, err := db.Conn(t.Context())
		require.NoError(t, err)
		answers := make(chan int)
		for n := 1; n <= 10; n++ {
			go func() { answers <- w.post(b.hook, booking(n, n, 1)) }()
		}
		for range 6 {
			require.Equal(t, http.StatusServiceUnavailable, <-answers)
		}
		require.NoError(t, taken.Close())
		for range 4 {
			require.Equal(t, http.StatusOK, <-answers)
		}
		w.drain(b)
		require.Len(t, w.effects(), 4)
	})
}

func TestApplicationWritesShareTheSQLiteFileWithABacklog(t *testing.T) {
	w := newWorld(t, testdb.SQLite(t))
	b := w.bookings(doorloom.ReceiverConfig{Options: doorloom.ReceiverOptions{MaxAttempts: 1}})
	b.deliverRange(1, 1000)
	w.run(b)
	var writers sync.WaitGroup
	writers.Go(func() { // through the receiver, on its plain pool
		for range 50 {
			assert.NoError(t, b.Tx(t.Context(), func(ctx context.Context, tx *sql.Tx) error { return addEffect(ctx, tx, "own") }))
		}
	})
	writers.Go(func() { // past it, as another process would
		for range 50 {
			_, err := w.db.Exec(`INSERT INTO effects VALUES ('own')`)
			assert.NoError(t, err)
		}
	})
	b.deliverRange(1001, 1100)
	writers.Wait()
	eventually(t, 1200, func() int { return len(w.effects()) })
	require.Empty(t, w.logs.String())
}

func TestDeliveryWaitsForAnotherWriterOfTheSQLiteFile(t *testing.T) {
	w := newWorld(t, testdb.SQLite(t))
	b := w.bookings(doorloom.ReceiverConfig{})
	tx, err := w.db.Begin()
	require.NoError(t, err)
	require.NoError(t, addEffect(t.Context(), tx, "own"))
	time.AfterFunc(50*time.Millisecond, func() { assert.NoError(t, tx.Commit()) })
	b.deliver(booking(1, 1, 1))
	require.Equal(t, []string{"own"}, w.effects())
}

func TestTxRollsBackOnErrorAndPanic(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		require.ErrorIs(t, b.Tx(t.Context(), func(ctx context.Context, tx *sql.Tx) error {
			return errors.Join(addEffect(ctx, tx, "lost"), errBroken)
		}), errBroken)
		require.Panics(t, func() {
			_ = b.Tx(t.Context(), func(ctx context.Context, tx *sql.Tx) error { panic(fmt.Sprint(addEffect(ctx, tx, "lost"))) })
		})
		b.deliver(booking(1, 1, 1))
		w.drain(b)
		require.Equal(t, []string{"e1"}, w.effects())
	})
}

func TestLongHandlerKeepsItsEventWhenItsClaimCannotBeRenewed(t *testing.T) {
	w := onlyPostgres(t)
	entered, release := make(chan struct{}), make(chan struct{})
	cfg := doorloom.ReceiverConfig{DB: w.pool(), OnBooking: func(context.Context, *sql.Tx, doorloom.BookingChanged) error {
		close(entered)
		<-release
		return nil
	}}
	cfg.DB.SetMaxOpenConns(1)
	long, other := w.bookings(cfg), w.bookings(doorloom.ReceiverConfig{})
	long.deliver(booking(1, 1, 1))
	w.run(long)
	<-entered
	w.endLeases()
	other.deliver(booking(2, 2, 1))
	w.run(other)
	eventually(t, []string{"e2"}, w.effects)
	require.Equal(t, []string{"0"}, w.column(`SELECT crashes FROM oncekit_queue`), "it must not have been taken over")
	close(release)
	eventually(t, []string{"e1", "e2"}, w.effects)
}

func TestHandlersOwnDeadlineUsesAnAttempt(t *testing.T) {
	w := onlyPostgres(t)
	b := w.bookings(doorloom.ReceiverConfig{
		Options: doorloom.ReceiverOptions{MaxAttempts: 1},
		OnBooking: func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
			ctx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
			defer cancel()
			_, err := tx.ExecContext(ctx, `SELECT pg_sleep(1)`)
			return err
		},
	})
	b.deliver(booking(1, 1, 1))
	require.ErrorIs(t, w.tryDrain(b), context.DeadlineExceeded)
	require.Len(t, w.parked(b), 1)
}

func TestManyAftersEndingAtOnceTakeFewConnections(t *testing.T) {
	w := onlyPostgres(t)
	db := w.pool()
	db.SetMaxOpenConns(12)
	b := w.bookings(doorloom.ReceiverConfig{
		DB: db, Options: doorloom.ReceiverOptions{Workers: 2}, After: func(context.Context, doorloom.Event) error { return nil },
	})
	b.deliverRange(1, 300)
	w.drain(b)
	require.Zero(t, db.Stats().WaitCount)
}

// cancelling ends a context as the database begins a transaction.
type cancelling struct {
	driver.Conn
	cancel *atomic.Pointer[context.CancelFunc]
	begun  *atomic.Int32
}

func (c cancelling) Begin() (driver.Tx, error) {
	tx, err := c.Conn.(driver.ConnBeginTx).BeginTx(context.Background(), driver.TxOptions{})
	if cancel := c.cancel.Load(); cancel != nil && c.begun.Add(-1) == 0 {
		(*cancel)()
	}
	return tx, err
}

type cancellingDriver struct {
	driver.Driver
	conn cancelling
}

func (d cancellingDriver) Open(source string) (_ driver.Conn, err error) {
	d.conn.Conn, err = d.Driver.Open(source)
	return d.conn, err
}

func TestShutdownAsATransactionBeginsParksNothing(t *testing.T) {
	w := newWorld(t, testdb.SQLite(t))
	conn := cancelling{cancel: new(atomic.Pointer[context.CancelFunc]), begun: new(atomic.Int32)}
	db := sql.OpenDB(&switchable{driver: cancellingDriver{w.db.Driver(), conn}, source: w.d.Source})
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	b := w.bookings(doorloom.ReceiverConfig{DB: db})
	var want []string
	for n := 1; n <= 9; n++ {
		want = append(want, b.deliverRange(n, n)...)
		ctx, cancel := context.WithCancel(t.Context())
		conn.begun.Store(3) // Drain hastens, claims and then applies.
		conn.cancel.Store(&cancel)
		require.ErrorIs(t, b.Drain(ctx), context.Canceled)
		conn.cancel.Store(nil)
	}
	w.drain(b)
	require.Empty(t, w.parked(b))
	require.Equal(t, want, w.effects())
}
