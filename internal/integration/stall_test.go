package integration

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
)

func TestHangingAfterHoldsUpNoChangeAndNoOtherAccountsAfter(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		thirdParty := newHang(t)
		var afters afterLog
		b := w.bookings(doorloom.ReceiverConfig{After: func(ctx context.Context, e doorloom.Event) error {
			if e.Meta().Account == "a" {
				if err := thirdParty.wait(ctx); err != nil {
					return err
				}
			}
			return afters.note(ctx, e)
		}})
		b.add("b")
		w.run(b)
		want := b.flood("a", 1, 10)
		thirdParty.awaitWaiting(t, 8)
		want = inOrder(want, b.flood("a", 11, sized(100, 1500)))
		within(t, 5*time.Second, "the changes", want, w.effectsOf("a"))
		others := b.flood("b", 1, 20)
		within(t, 5*time.Second, "another account's Afters", others, afters.all)
		thirdParty.lift()
		w.awaitBacklog(b, backlog{})
		require.Equal(t, inOrder(want, others), afters.all())
	})
}

// hangIn is a handler that waits for h in one account.
func hangIn(account string, h *hang) bookingHandler {
	return func(ctx context.Context, _ *sql.Tx, e doorloom.BookingChanged) error {
		if e.Account != account {
			return nil
		}
		return h.wait(ctx)
	}
}

// On SQLite a handler has the file's one write lock, so this holds only on PostgreSQL.
func TestAccountWhoseHandlersHangHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*world) *sql.DB{
		"no limit": (*world).pool,
		"SetMaxOpenConns(4)": func(w *world) *sql.DB {
			pool := w.pool()
			pool.SetMaxOpenConns(4)
			return pool
		},
		"OpenDBFromPool of 4": poolOfFour,
	} {
		t.Run(name, func(t *testing.T) {
			w, stuck := onlyPostgres(t), newHang(t)
			b := w.bookings(doorloom.ReceiverConfig{DB: open(w), OnBooking: hangIn("a", stuck)})
			b.add("b")
			w.run(b)
			want := b.flood("a", 1, sized(200, 5000))
			stuck.awaitWaiting(t, 1)
			time.Sleep(sized(1200*time.Millisecond, 5*time.Second)) // Batches that overrun are split meanwhile.
			within(t, 5*time.Second, "the other account", b.flood("b", 1, sized(100, 800)), w.effectsOf("b"))
			stuck.lift()
			w.awaitBacklog(b, backlog{})
			require.Equal(t, want, w.effectsOf("a")())
		})
	}
}

func poolOfFour(w *world) *sql.DB {
	native, err := pgxpool.New(context.Background(), w.d.Source+"&pool_max_conns=4")
	require.NoError(w.t, err)
	w.t.Cleanup(native.Close)
	pool := stdlib.OpenDBFromPool(native)
	w.t.Cleanup(func() { require.NoError(w.t, pool.Close()) })
	return pool
}

func TestSlowHandlersLeaveAConnectionOfAPgxPoolFree(t *testing.T) {
	t.Parallel()
	w, slow := onlyPostgres(t), newHang(t)
	pool := poolOfFour(w)
	var want []string
	var replicas []*bookings
	for _, account := range []string{"x", "y"} { // Two receivers share it, as those of two vendors do.
		b := w.bookings(doorloom.ReceiverConfig{DB: pool, OnBooking: hangIn(account, slow)})
		b.Remove("a")
		b.add(account)
		want, replicas = inOrder(want, b.flood(account, 1, 30)), append(replicas, b)
		w.run(b)
	}
	slow.awaitWaiting(t, 1)
	for n := 31; n <= 45; n++ {
		time.Sleep(100 * time.Millisecond)
		want = inOrder(want, replicas[0].flood("x", n, n))
		require.LessOrEqual(t, slow.waiting.Load(), int32(3))
	}
	slow.lift()
	eventually(t, want, func() []string { return inOrder(w.effects()) })
}

func TestConnectionsThatGoSilentHoldUpOnlyTheirOwnRecords(t *testing.T) {
	t.Parallel()
	w, inside := onlyPostgres(t), newHang(t)
	w.clock = nil // It reads the real time, in which backoffs end.
	pool, network := w.networkedPool()
	b := w.bookings(doorloom.ReceiverConfig{
		DB: pool, OnBooking: hangIn("a", inside), Options: doorloom.ReceiverOptions{HandlerTimeout: sized(3*time.Second, 0)},
	})
	b.add("b")
	w.run(b)
	held := b.flood("a", 1, 40)
	inside.awaitWaiting(t, 3)
	network.silence()
	inside.lift()

	// A delivery that meets a silent connection gets 503, and is sent again.
	const events = 50
	var senders sync.WaitGroup
	for n := 1; n <= events; n++ {
		senders.Go(func() {
			time.Sleep(time.Duration(n) * 40 * time.Millisecond)
			for t.Context().Err() == nil && w.post(b.Handler("b"), bookingOf("b", n)) != http.StatusOK {
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	t.Cleanup(senders.Wait)
	within(t, 5*time.Second, "half of another account's events", true, func() bool { return len(w.effectsOf("b")()) >= events/2 })
	within(t, time.Minute, "the held records", held, w.effectsOf("a"))
	within(t, time.Minute, "every event", events, func() int { return len(w.effectsOf("b")()) })
	w.awaitBacklog(b, backlog{})
	require.Len(t, w.effects(), len(held)+events)
	assert.Contains(t, w.logs.String(), "level=WARN", "the stall is logged")
}

func TestReadsThatHangHoldUpNoEventThatNeedsNone(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		api := newHang(t)
		s := newShop(w).replica(birp.ReceiverConfig{}, func(a *birp.Account) {
			a.Read = func(ctx context.Context, _ birp.Resource, _ string) (json.RawMessage, error) {
				return nil, errors.Join(api.wait(ctx), errBroken)
			}
		})
		for n := range sized(20, 1500) {
			s.deliver(change(fmt.Sprint("b", n), "stock_level.updated", fmt.Sprint("s", n), 1))
		}
		w.run(s)
		api.awaitWaiting(t, 8)
		s.deliver(change("last", "product.updated", "p1", 1))
		within(t, patience, "a product of the same account", map[string]string{"product/p1": "1"}, w.held)
	})
}

func TestHandlersRunSideBySideWhenConnectingIsSlow(t *testing.T) {
	t.Parallel()
	w, stuck := onlyPostgres(t), newHang(t)
	pool, network := w.networkedPool()
	network.dialTime = 400 * time.Millisecond
	b := w.bookings(doorloom.ReceiverConfig{DB: pool, OnBooking: hangIn("a", stuck)})
	b.add("b")
	b.flood("a", 1, 20)
	w.run(b)
	stuck.awaitWaiting(t, 1)
	time.Sleep(2 * time.Second)
	within(t, 5*time.Second, "the other account", b.flood("b", 1, 20), w.effectsOf("b"))
}
