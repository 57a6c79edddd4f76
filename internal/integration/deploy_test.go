package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doorloom"
)

// journal is what the handlers outside the database were given.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(what ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	line := fmt.Sprintln(what...)
	j.lines = append(j.lines, line[:len(line)-1])
}

func (j *journal) inOrder() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return append([]string{}, j.lines...)
}

func (j *journal) sorted() []string {
	lines := j.inOrder()
	slices.Sort(lines)
	return lines
}

var quickPoll = doorloom.ReceiverOptions{PollInterval: 10 * time.Millisecond}

// settle lets the replicas take turns until nothing is pending. The first meets every event.
func (w *world) settle(replicas ...receiver) {
	w.t.Helper()
	for range 3 {
		for _, r := range replicas {
			w.drain(r)
		}
	}
	require.Zero(w.t, w.stats(replicas[0]).Pending)
	require.Empty(w.t, w.parked(replicas[0]))
}

func TestDoorloomEventIsLeftToTheReplicaThatHandlesIt(t *testing.T) {
	var afters *journal
	typed := func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
		return addEffect(ctx, tx, "typed "+e.ID)
	}
	other := func(ctx context.Context, tx *sql.Tx, e doorloom.Event) error {
		return addEffect(ctx, tx, "other "+e.Meta().ID)
	}
	rates := func(context.Context, *sql.Tx, doorloom.RatesChanged) error { return errBroken }
	after := func(_ context.Context, e doorloom.Event) error {
		afters.add(e.Meta().ID)
		return nil
	}
	type config = doorloom.ReceiverConfig
	for name, c := range map[string]struct {
		old, newer config
		effect     string
		afters     []string
	}{
		"a typed handler":         {config{OnRates: rates}, config{OnRates: rates, OnBooking: typed}, "typed e1", []string{}},
		"typed against OnOther":   {config{OnOther: other}, config{OnOther: other, OnBooking: typed}, "typed e1", []string{}},
		"OnOther":                 {config{OnRates: rates}, config{OnOther: other}, "other e1", []string{}},
		"After":                   {config{OnBooking: typed}, config{OnBooking: typed, After: after}, "typed e1", []string{"e1"}},
		"a handler, After apart":  {config{OnBooking: typed}, config{After: after}, "typed e1", []string{"e1"}},
		"After, a handler apart":  {config{After: after}, config{OnBooking: typed}, "typed e1", []string{"e1"}},
		"neither here nor there":  {config{OnRates: rates}, config{OnRates: rates}, "", []string{}},
		"After alone, over there": {config{OnRates: rates}, config{After: after}, "", []string{"e1"}},
	} {
		t.Run(name, func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				afters = &journal{}
				old, newer := &bookings{Receiver: w.doorloom(c.old), w: w}, &bookings{Receiver: w.doorloom(c.newer), w: w}
				old.hook, newer.hook = old.add("a"), newer.add("a")
				old.deliver(booking(1, 1, 1))
				w.settle(old, newer)
				require.Equal(t, slices.DeleteFunc([]string{c.effect}, func(s string) bool { return s == "" }), w.effects())
				require.Equal(t, c.afters, afters.sorted())
			})
		})
	}
}

func TestBIRPEventIsSharedOutAmongTheReplicasThatHandleIt(t *testing.T) {
	var outside *journal
	effect := func(name string) func(context.Context, *sql.Tx, birp.Event) error {
		return func(ctx context.Context, tx *sql.Tx, e birp.Event) error { return addEffect(ctx, tx, name+" "+e.Type) }
	}
	// A replica is given as the names of its handlers.
	start := func(base shop, handlers ...string) *shop {
		cfg := birp.ReceiverConfig{}
		base.resources = []birp.Resource{birp.Category}
		for _, name := range handlers {
			switch name {
			case "records":
				base.resources = append(base.resources, birp.Order)
			case "step":
				cfg.OnStep = effect(name)
			case "other":
				cfg.OnOther = effect(name)
			case "after":
				cfg.After = func(_ context.Context, e birp.Event) error {
					outside.add("after", e.Type)
					return nil
				}
			case "change":
				cfg.AfterChange = func(_ context.Context, c birp.Change) error {
					outside.add("change", c.ID)
					return nil
				}
			}
		}
		return base.replica(cfg, nil)
	}
	type names = []string
	held, step := map[string]string{"order/o1": "1"}, names{"step order.confirmed"}
	afters := names{"after order.confirmed", "after order.created"}
	for _, c := range []struct {
		old, newer       names
		held             map[string]string
		effects, outside names
	}{
		{names{}, names{"records"}, held, names{}, names{}},
		{names{"other"}, names{"other", "records", "step"}, held, step, names{}},
		{names{"records"}, names{"records", "step"}, held, step, names{}},
		{names{"records"}, names{"step"}, held, step, names{}},
		{names{"step"}, names{"records"}, held, step, names{}},
		{names{}, names{"other"}, map[string]string{}, names{"other order.confirmed", "other order.created"}, names{}},
		{names{"records"}, names{"after"}, held, names{}, afters},
		{names{"after", "step"}, names{"records"}, held, step, afters},
		{names{"records"}, names{"change"}, held, names{}, names{"change o1"}},
	} {
		t.Run(fmt.Sprint(c.old, c.newer), func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				outside = &journal{}
				base := newShop(w)
				old, newer := start(base, c.old...), start(base, c.newer...)
				old.deliver(old.put("order", "o1", 1), old.change(func() error { return old.vendor.Step("order", "o1", "confirmed") }))
				w.settle(old, newer)
				require.Equal(t, c.held, w.held())
				require.Equal(t, c.effects, w.effects())
				require.Equal(t, c.outside, slices.Compact(outside.sorted()))
			})
		})
	}
}

func TestResourceThatOnlyTheNewerReplicaDeclaresIsLeftToIt(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		base := newShopWith(w, birptest.Config{Resources: map[string]string{"customer": "/customers"}})
		old := base.replica(birp.ReceiverConfig{}, nil)
		base.resources = []birp.Resource{"customer"}
		newer := base.replica(birp.ReceiverConfig{}, func(a *birp.Account) {
			a.Client = base.clientOf(base.vendor, birp.Wire{Resources: map[birp.Resource]birp.Endpoint{"customer": {Path: "/customers"}}})
		})
		newer.put("customer", "listed", 1)
		require.NoError(t, newer.Reconcile(t.Context(), "a", full))
		require.Equal(t, http.StatusOK, serve(old.hook, old.vendor.Webhook(old.put("customer", "sent", 2))))
		w.settle(old, newer)
		require.Equal(t, map[string]string{"customer/listed": "1", "customer/sent": "2"}, w.held())
	})
}
