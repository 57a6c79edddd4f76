package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

// with returns a replica that has cfg's handlers. The earlier ones count as gone.
func (h hotel) with(cfg doorloom.ReceiverConfig, startAfter int64) *hotel {
	h.w.exec(`DELETE FROM oncekit_handlers`)
	h.Receiver = h.w.doorloom(cfg)
	var err error
	h.hook, err = h.Add(h.w.t.Context(), doorloom.Account{Name: "a", Client: h.client, Secrets: []string{secret}, StartAfter: startAfter})
	require.NoError(h.w.t, err)
	return &h
}

func (j *journal) windows(_ context.Context, e doorloom.Event) error {
	if e, ok := e.(doorloom.AvailabilityChanged); ok {
		j.add(e.Sequence, e.Window, len(e.Dates), e.Late)
	}
	return nil
}

func TestDoorloomAfterGetsOnlyTheNightsThatApplied(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		afters, broken := &journal{}, true
		cfg := doorloom.ReceiverConfig{After: func(ctx context.Context, e doorloom.Event) error {
			if broken && e.Meta().Sequence == 1 {
				return errBroken
			}
			return afters.windows(ctx, e)
		}}
		h := newHotel(w, doorloomtest.Config{}).with(cfg, 0)
		month, few := h.block("2026-10-01", "2026-10-31", 1), h.block("2026-10-10", "2026-10-12", 2)
		h.deliver(few)
		w.drain(h)
		h.deliver(month)
		require.ErrorIs(t, w.tryDrain(h), errBroken)
		broken = false
		w.drain(h.with(cfg, 0)) // Another replica has only what was stored.
		require.Equal(t, []string{
			"2 {2026-10-10 2026-10-12} 3 false", "1 {2026-10-01 2026-10-09} 9 true", "1 {2026-10-13 2026-10-31} 19 true",
		}, afters.inOrder())
	})
}

func TestStartAfterLeavesTheHistoryAlone(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		afters := &journal{}
		h := newHotel(w, doorloomtest.Config{}).with(doorloom.ReceiverConfig{After: afters.windows}, 2)
		h.block("2026-10-01", "2026-10-01", 1)
		handled := h.block("2026-10-02", "2026-10-02", 1)
		h.block("2026-10-03", "2026-10-03", 1)
		require.EqualValues(t, 2, w.stats(h).Cursor)
		h.deliver(handled)
		require.NoError(t, h.CatchUp(t.Context(), "a"))
		w.drain(h)
		require.Equal(t, []string{"3 {2026-10-03 2026-10-03} 1 false"}, afters.inOrder())
		require.Equal(t, "2", h.vendor.Requests()[0].Query.Get("after_sequence"))
		require.EqualValues(t, 3, w.stats(h).Cursor)
		require.Zero(t, w.stats(h).Missed)

		_, err := h.Add(t.Context(), doorloom.Account{Name: "b", Client: h.client, NoWebhook: true, StartAfter: -1})
		require.ErrorContains(t, err, "StartAfter")
	})
}

func (j *journal) events(_ context.Context, e birp.Event) error {
	var record item
	err := e.Decode(&record)
	j.add(e.Type, record)
	return err
}

func (j *journal) changes(_ context.Context, c birp.Change) error {
	var record item
	if c.Removed {
		j.add(c.Account, c.Resource, c.ID, "removed")
		return nil
	}
	err := c.Decode(&record)
	j.add(c.Account, c.Resource, c.ID, record)
	return err
}

func TestBIRPAfterGetsNothingThatAReadOverruled(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		afters := &journal{}
		s := newShop(w).replica(birp.ReceiverConfig{After: afters.events}, nil)
		first := s.put("product", "p1", 1)
		second := s.change(func() error { return s.vendor.SetExternalIDs("product", "p1", map[string]string{"shop": "x"}) })
		s.apply(second, first)
		require.Equal(t, []string{"product.updated 1x"}, afters.inOrder())

		older, newer := s.put("stock_level", "s1", 5), s.put("stock_level", "s1", 4)
		s.apply(older, newer)
		require.Equal(t, []string{"stock_level.created 4", "stock_level.updated 4"}, afters.inOrder()[1:])

		update, deletion := s.put("stock_level", "s2", 1), s.remove("stock_level", "s2")
		s.apply(update, deletion)
		require.Equal(t, []string{"stock_level.deleted 0"}, afters.inOrder()[3:])
	})
}

func TestAfterChangeGetsEverySettledStateAndNoOlderOneAfterANewer(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		changes, broken := &journal{}, atomic.Bool{}
		s := newShop(w).replica(birp.ReceiverConfig{AfterChange: func(ctx context.Context, c birp.Change) error {
			if broken.Load() {
				return errBroken
			}
			return changes.changes(ctx, c)
		}}, nil)
		broken.Store(true)
		for n := range 3 {
			s.deliver(s.put("product", "p1", n))
			require.ErrorIs(t, w.tryDrain(s), errBroken)
		}
		require.Equal(t, s.truth(), w.held(), "a failing AfterChange holds no change up")
		broken.Store(false)
		w.drain(s)

		s.put("product", "p2", 1)
		s.reconcile(full)
		s.remove("product", "p1")
		s.reconcile(full)
		s.reconcile(full)
		require.NoError(t, s.Rebuild(t.Context(), "a", birp.Product))
		w.drain(s)
		s.apply(s.remove("product", "p2"))
		require.Equal(t, []string{"a product p1 2", "a product p2 1", "a product p1 removed", "a product p2 1", "a product p2 removed"}, changes.inOrder())
	})
}

func TestAfterChangeOfARecordRunsOnOneReplicaAtATime(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		changes, entered, release := &journal{}, make(chan struct{}), make(chan struct{})
		base := newShop(w)
		slow := base.replica(birp.ReceiverConfig{Options: birp.ReceiverOptions{PollInterval: time.Hour}, AfterChange: func(ctx context.Context, c birp.Change) error {
			if len(changes.inOrder()) == 0 {
				close(entered)
				<-release
			}
			return changes.changes(ctx, c)
		}}, nil)
		fast := base.replica(birp.ReceiverConfig{Options: quickPoll, AfterChange: changes.changes}, nil)
		slow.deliver(slow.put("product", "p1", 1))
		w.run(slow)
		<-entered
		w.run(fast)
		fast.deliver(fast.put("product", "p1", 2))
		eventually(t, fast.truth(), w.held)
		time.Sleep(100 * time.Millisecond) // It gives the fast replica the chance to go wrong.
		close(release)
		eventually(t, []string{"a product p1 1", "a product p1 2"}, func() []string {
			w.clock.Advance(time.Second)
			return changes.inOrder()
		})
	})
}

func TestAfterChangeThatLandsLateFromAFrozenReplicaIsPutRight(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		changes, entered, thaw := &journal{}, make(chan struct{}), make(chan struct{})
		base := newShop(w)
		freeze := sync.OnceFunc(func() {
			close(entered)
			<-thaw
		})
		frozen := base.replica(birp.ReceiverConfig{Options: birp.ReceiverOptions{PollInterval: time.Hour}, AfterChange: func(ctx context.Context, c birp.Change) error {
			freeze()
			return changes.changes(ctx, c)
		}}, nil)
		healthy := base.replica(birp.ReceiverConfig{AfterChange: changes.changes}, nil)
		frozen.deliver(frozen.put("product", "p1", 1))
		w.run(frozen)
		<-entered
		healthy.deliver(healthy.put("product", "p1", 2))
		w.exec(`UPDATE oncekit_queue SET owner = 2, due = 0 WHERE stage = 1`) // as if it could not renew its lease
		w.drain(healthy)
		close(thaw)
		eventually(t, []string{"a product p1 1", "a product p1 2"}, func() []string {
			all := changes.inOrder()
			return all[max(len(all)-2, 1):]
		})
	})
}

func noteStep(ctx context.Context, tx *sql.Tx, e birp.Event) error { return addEffect(ctx, tx, e.Type) }

func rawEvent(w *world, id, name, data string) birptest.Event {
	at := w.clock.Now().Format(time.RFC3339)
	return birptest.Event{Body: fmt.Appendf(nil, `{"id":%q,"type":%q,"occurred_at":%q,"data":%s}`, id, name, at, data)}
}

func TestDeletionUnderAnotherNameIsReadAndRemoved(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		s := newShop(w).replica(birp.ReceiverConfig{OnStep: noteStep}, nil)
		s.apply(s.put("product", "p1", 1), s.put("product", "p2", 1), s.put("product", "p3", 1))
		whole := string(s.vendor.Records("product")["p2"])
		s.remove("product", "p1")
		s.remove("product", "p2")
		s.apply(rawEvent(w, "e1", "product.removed", `{"id":"p1"}`), rawEvent(w, "e2", "product.archived", whole))
		require.Equal(t, map[string]string{"product/p3": "1"}, w.held())
		require.Equal(t, []string{"product.archived", "product.removed"}, w.effects())
	})
}

func TestIDIsNeededOnlyOfARecordThatIsHeld(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		base := newShop(w)
		base.resources = []birp.Resource{birp.Product}
		s := base.replica(birp.ReceiverConfig{OnOther: noteStep}, nil)
		s.apply(rawEvent(w, "e1", "stock_level.updated", `{"product_id":"p1","quantity":3}`))
		require.Equal(t, []string{"stock_level.updated"}, w.effects())

		s.deliver(rawEvent(w, "e2", "product.updated", `{"name":"Tea"}`))
		require.ErrorContains(t, w.tryDrain(s), "Endpoint.ID")
		require.Len(t, w.parked(s), 1)
	})
}

func TestStepAppliesWhileItsRecordWaitsForARead(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		afters := &journal{}
		s := newShop(w).replica(birp.ReceiverConfig{OnStep: noteStep, After: afters.events}, nil)
		s.apply(s.put("order", "o1", 1))
		require.NoError(t, s.vendor.Put("order", "o1", item{N: 2})) // Its updated_at ties.
		s.vendor.Inject(birptest.Fault{Kind: birptest.ServerError, Status: http.StatusForbidden, Times: -1})
		s.deliver(s.change(func() error { return s.vendor.Step("order", "o1", "confirmed") }))
		require.ErrorContains(t, w.tryDrain(s), "403")
		require.Equal(t, []string{"order.confirmed"}, w.effects())
		require.Equal(t, []string{"order.created 1", "order.confirmed 2"}, afters.inOrder())
		require.Equal(t, map[string]string{"order/o1": "1"}, w.held())

		s.vendor.ClearFaults()
		w.drain(s)
		require.Equal(t, s.truth(), w.held())
		require.Equal(t, []string{"order.confirmed"}, w.effects())
		require.Len(t, afters.inOrder(), 2)
	})
}

func TestRetryAfterHoldsReadsAndListings(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		base := newShop(w)
		client, err := birp.NewClient(birp.Config{APIKey: base.vendor.APIKey, BaseURL: base.vendor.URL, Clock: w.clock})
		require.NoError(t, err)
		s := base.replica(birp.ReceiverConfig{}, func(a *birp.Account) { a.Client = client })
		s.vendor.Inject(birptest.Fault{Kind: birptest.RateLimit, RetryAfter: time.Hour})
		s.deliver(s.put("stock_level", "first", 1))
		require.ErrorIs(t, w.tryDrain(s), birp.ErrRateLimited)
		for n := range 50 {
			s.deliver(s.put("stock_level", fmt.Sprint(n), n))
		}
		for range 3 {
			require.Error(t, w.tryDrain(s))
			require.ErrorIs(t, s.Reconcile(t.Context(), "a", full), birp.ErrRateLimited)
		}
		require.Len(t, s.vendor.Requests(), 1)

		w.clock.Advance(time.Hour)
		w.drain(s)
		require.Equal(t, s.truth(), w.held())
	})
}

func TestReadIsNotTakenForFreshAfterTheMarksWentBackInTime(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		base := newShop(w)
		cfg := birp.ReceiverConfig{Options: birp.ReceiverOptions{PollInterval: time.Hour}}
		slow, fast := base.replica(cfg, nil), base.replica(cfg, nil)
		slow.apply(slow.put("stock_level", "s1", 1))
		w.exec(`CREATE TABLE standby AS SELECT * FROM oncekit_marks`)
		slow.apply(slow.put("stock_level", "s1", 2))
		paused, resume := slow.pauseReply()
		slow.deliver(slow.put("stock_level", "s1", 3))
		w.run(slow)
		<-paused

		w.exec(`UPDATE oncekit_marks SET data = (SELECT data FROM standby WHERE standby.key = oncekit_marks.key)`)
		fast.deliver(fast.put("stock_level", "s1", 4))
		stop := w.run(fast)
		eventually(t, fast.truth(), w.held)
		stop()
		resume()
		eventually(t, int64(0), func() int64 { return w.stats(slow).Pending })
		require.Equal(t, map[string]string{"stock_level/s1": "4"}, w.held())
	})
}
