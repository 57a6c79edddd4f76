package integration

import (
	"context"
	"database/sql"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
)

// parkBroken parks the events of the account "broken".
func parkBroken(_ context.Context, _ *sql.Tx, e doorloom.BookingChanged) error {
	if e.Account == "broken" {
		return doorloom.Park(errBroken)
	}
	return nil
}

// resend delivers as a vendor does, until it gets 200.
func (b *bookings) resend(account string, n int) {
	b.w.t.Helper()
	eventually(b.w.t, http.StatusOK, func() int { return b.w.post(b.Handler(account), bookingOf(account, n)) })
}

func TestEventsApplyOnceAfterALaggingStandbyIsPromoted(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts two servers")
	}
	t.Parallel()
	const lag = 300
	primary := testdb.StartCluster(t)
	standby := primary.Standby()
	old := newWorld(t, primary.Database)
	old.clock = nil // It reads the real time, in which backoffs end.
	w := &world{t: t, d: standby.Database, db: standby.Open(t), clock: old.clock, logs: old.logs}
	pool, network := old.networkedPool()
	held := newHang(t)
	b := old.bookings(doorloom.ReceiverConfig{DB: pool, OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
		if e.Account != "a" {
			return parkBroken(ctx, tx, e)
		}
		time.Sleep(20 * time.Millisecond)
		return held.wait(ctx)
	}})
	b.add("broken")
	kept := b.flood("a", 1, 50)
	written := old.column(`SELECT pg_current_wal_lsn()`)[0]
	eventually(t, []string{"true"}, func() []string { return w.column(`SELECT pg_last_wal_replay_lsn() >= '` + written + `'`) })
	w.exec(`ALTER SYSTEM SET primary_conninfo = ''`)
	w.exec(`SELECT pg_reload_conf()`)
	eventually(t, []string{}, func() []string { return w.column(`SELECT pid FROM pg_stat_wal_receiver`) })

	// The standby gets none of this.
	b.add("recent")
	b.resend("broken", 1)
	old.drainOnly("broken")
	staleID := old.parked(b)[0].ID
	b.flood("a", 51, 50+lag)
	old.run(b)
	held.awaitWaiting(t, 2)

	require.Equal(t, []string{"true"}, w.column(`SELECT pg_promote()`))
	network.leadTo(standby.Database)
	network.cut()
	eventually(t, nil, func() error { // It must not be given the id of the account that was lost.
		_, err := b.Add(t.Context(), doorloom.Account{Name: "newest", Secrets: []string{secret}, NoCatchUp: true})
		return err
	})
	b.resend("broken", 2)
	b.resend("newest", 1)
	b.resend("recent", 1)
	fresh := b.flood("a", 51+lag, 50+2*lag)
	held.lift()

	w.awaitBacklog(b, backlog{Parked: 1})
	require.Equal(t, inOrder(kept, fresh, []string{"newest-1", "recent-1"}), inOrder(w.effects()))
	require.ErrorIs(t, b.Discard(t.Context(), staleID), kit.ErrNotParked)
	require.ErrorIs(t, b.Retry(t.Context(), staleID), kit.ErrNotParked)
	require.Equal(t, "broken-2", w.parked(b)[0].EventID)

	lost := b.flood("a", 51, 50+lag) // as a catch-up would bring them
	w.awaitBacklog(b, backlog{Parked: 1})
	require.Equal(t, inOrder(kept, fresh, lost), w.effectsOf("a")())
}

// drainOnly has another replica park one account's events.
func (w *world) drainOnly(account string) {
	b := w.bookings(doorloom.ReceiverConfig{OnBooking: parkBroken})
	b.add(account)
	b.Remove("a")
	require.ErrorIs(w.t, w.tryDrain(b), errBroken)
}

// snapshot copies an SQLite file's tables, and returns the function that puts them back.
func (w *world) snapshot() (restore func()) {
	var script strings.Builder
	for _, table := range w.column(`SELECT name FROM sqlite_master WHERE type = 'table'`) {
		named := strings.NewReplacer("T", table).Replace
		w.exec(named(`create table copy_of_T as select * from T`))
		script.WriteString(named(`delete from T; insert into T select * from copy_of_T;`))
	}
	return func() { w.exec(`BEGIN IMMEDIATE;` + script.String() + `COMMIT`) }
}

func TestIDsAreNotGivenOutAgainAfterAnSQLiteFileIsRestored(t *testing.T) {
	t.Parallel()
	w, held := onlySQLite(t), newHang(t)
	var afters afterLog
	b := w.bookings(doorloom.ReceiverConfig{OnBooking: parkBroken, After: func(ctx context.Context, e doorloom.Event) error {
		_ = held.wait(ctx)
		return afters.note(ctx, e)
	}})
	b.add("broken")
	restore := w.snapshot()
	b.add("recent")
	w.run(b)
	b.resend("broken", 1)
	w.awaitBacklog(b, backlog{Parked: 1})
	staleID, lost := w.parked(b)[0].ID, b.flood("a", 1, 4)
	held.awaitWaiting(t, 4)

	restore()
	b.add("newest")
	b.resend("broken", 2)
	fresh := inOrder(b.flood("a", 5, 20), b.flood("recent", 1, 2), b.flood("newest", 1, 2))
	held.lift()
	w.awaitBacklog(b, backlog{Parked: 1})
	require.Equal(t, fresh, inOrder(w.effects()))
	eventually(t, inOrder(lost, fresh), afters.all)
	require.ErrorIs(t, b.Discard(t.Context(), staleID), kit.ErrNotParked)
}
