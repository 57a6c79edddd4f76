package integration

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
)

// shop is a fake BIRP, and a receiver that holds the n of each of its records.
type shop struct {
	*birp.Receiver
	w      *world
	vendor *birptest.Server
	client *birp.Client
	hook   http.Handler
	// onReply runs once, after the next reply has been built.
	onReply *atomic.Pointer[func()]
	// calls counts the runs of the record handlers.
	calls *atomic.Int32
	// resources are those that the next replica holds, if not the usual three.
	resources []birp.Resource
}

type item struct {
	N           int               `json:"n"`
	ExternalIDs map[string]string `json:"external_ids,omitempty"`
}

func (i item) String() string { return fmt.Sprint(i.N, i.ExternalIDs["shop"]) }

func saveRecord(ctx context.Context, tx *sql.Tx, r birp.Record[item]) error {
	return hold(ctx, tx, string(r.Resource)+"/"+r.ID, r.Data.String())
}

func newShop(w *world) shop { return newShopWith(w, birptest.Config{}) }

func newShopWith(w *world, cfg birptest.Config) shop {
	s := shop{w: w, onReply: new(atomic.Pointer[func()]), calls: new(atomic.Int32)}
	cfg.Clock, cfg.Secret, cfg.PageSize = w.clock, secret, cmp.Or(cfg.PageSize, 2)
	cfg.OnReply = func(*http.Request) {
		if once := s.onReply.Swap(nil); once != nil {
			(*once)()
		}
	}
	s.vendor = birptest.NewServer(cfg)
	w.t.Cleanup(s.vendor.Close)
	s.client = s.clientOf(s.vendor, birp.Wire{})
	return s
}

func (s shop) clientOf(vendor *birptest.Server, wire birp.Wire) *birp.Client {
	client, err := birp.NewClient(birp.Config{APIKey: vendor.APIKey, BaseURL: vendor.URL, Wire: wire, Retry: birp.RetryPolicy{MaxAttempts: 1}})
	require.NoError(s.w.t, err)
	return client
}

// replica does not reconcile by itself, unless change says so.
func (s shop) replica(cfg birp.ReceiverConfig, change func(*birp.Account)) *shop {
	handlers := birp.HandleRecords(func(ctx context.Context, tx *sql.Tx, r birp.Record[item]) error {
		s.calls.Add(1)
		return saveRecord(ctx, tx, r)
	}, func(ctx context.Context, tx *sql.Tx, d birp.Deletion) error {
		s.calls.Add(1)
		_, err := tx.ExecContext(ctx, `DELETE FROM held WHERE name = $1`, string(d.Resource)+"/"+d.ID)
		if err == nil && d.Unseen {
			err = addEffect(ctx, tx, "unseen "+d.ID)
		}
		return err
	})
	cfg.Records = map[birp.Resource]birp.RecordHandlers{birp.Product: handlers, birp.Order: handlers, birp.StockLevel: handlers}
	if s.resources != nil {
		clear(cfg.Records)
		for _, resource := range s.resources {
			cfg.Records[resource] = handlers
		}
	}
	cfg.DB, cfg.Clock, cfg.Logger = s.w.pool(), s.w.clock, s.w.logger()
	var err error
	s.Receiver, err = birp.NewReceiver(s.w.t.Context(), cfg)
	require.NoError(s.w.t, err)
	account := birp.Account{Name: "a", Client: s.client, Secrets: []string{secret}, NoCatchUp: true}
	if change != nil {
		change(&account)
	}
	s.hook, err = s.Add(s.w.t.Context(), account)
	require.NoError(s.w.t, err)
	return &s
}

func eachShop(t *testing.T, test func(t *testing.T, w *world, s *shop)) {
	t.Helper()
	eachWorld(t, func(t *testing.T, w *world) { test(t, w, newShop(w).replica(birp.ReceiverConfig{}, nil)) })
}

// put and remove make one change, two seconds after the last, and return its event.
func (s *shop) put(resource, id string, n int) birptest.Event {
	return s.change(func() error { return s.vendor.Put(resource, id, item{N: n}) })
}

func (s *shop) remove(resource, id string) birptest.Event {
	return s.change(func() error { return s.vendor.Delete(resource, id) })
}

func (s *shop) change(change func() error) birptest.Event {
	s.w.clock.Advance(2 * time.Second)
	require.NoError(s.w.t, change())
	events := s.vendor.Events()
	return events[len(events)-1]
}

func (s *shop) deliver(events ...birptest.Event) {
	for _, event := range events {
		require.Equal(s.w.t, http.StatusOK, serve(s.hook, s.vendor.Webhook(event)))
	}
}

// apply applies each event before the next arrives.
func (s *shop) apply(events ...birptest.Event) {
	s.w.t.Helper()
	for _, event := range events {
		s.deliver(event)
		s.w.drain(s)
	}
}

func (s *shop) reconcile(opts birp.ReconcileOptions) {
	s.w.t.Helper()
	require.NoError(s.w.t, s.Reconcile(s.w.t.Context(), "a", opts))
	s.w.drain(s)
}

// pauseReply holds back the next reply, once it is built, until resume is called.
func (s *shop) pauseReply() (paused <-chan struct{}, resume func()) {
	reached, release := make(chan struct{}), make(chan struct{})
	s.onReply.Store(new(func() { close(reached); <-release }))
	resume = sync.OnceFunc(func() { close(release) })
	s.w.t.Cleanup(resume)
	return reached, resume
}

func (s *shop) truth() map[string]string {
	truth := map[string]string{}
	for _, resource := range []string{"product", "order", "stock_level"} {
		for id, raw := range s.vendor.Records(resource) {
			var record item
			require.NoError(s.w.t, json.Unmarshal(raw, &record))
			truth[resource+"/"+id] = record.String()
		}
	}
	return truth
}

func TestStaleEventsAreSkippedWithoutAsking(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		old, current := s.put("product", "p1", 1), s.put("product", "p1", 2)
		update, deletion := s.put("product", "p2", 1), s.remove("product", "p2")
		created, gone, back := s.put("order", "o1", 1), s.remove("order", "o1"), s.put("order", "o1", 2)
		s.apply(current, old, deletion, update, back, gone, created)
		require.Equal(t, map[string]string{"product/p1": "2", "order/o1": "2"}, w.held())
		require.Equal(t, []string{"unseen p2"}, w.effects())
		require.Empty(t, s.vendor.Requests())
	})
}

func TestTieInUpdatedAtIsSettledByTheAPI(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		first := s.put("product", "p1", 1)
		second := s.change(func() error { return s.vendor.SetExternalIDs("product", "p1", map[string]string{"shop": "x"}) })
		s.apply(second, first)
		require.Equal(t, map[string]string{"product/p1": "1x"}, w.held())
	})
}

func TestStepAppliesOnceHoweverLateAndOften(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		var afters atomic.Int32
		cfg := birp.ReceiverConfig{
			OnStep: func(ctx context.Context, tx *sql.Tx, e birp.Event) error {
				return addEffect(ctx, tx, e.Account+" "+e.Type)
			},
			After: func(_ context.Context, e birp.Event) error {
				if e.Kind == birp.KindStep {
					afters.Add(1)
				}
				return nil
			},
		}
		base := newShop(w)
		replicas := []*shop{base.replica(cfg, nil), base.replica(cfg, nil)}
		s := replicas[0]
		s.put("order", "o1", 1)
		step := s.change(func() error { return s.vendor.Step("order", "o1", "confirmed") })
		s.apply(s.put("order", "o1", 2))
		w.run(replicas[0])
		w.run(replicas[1])
		var senders sync.WaitGroup
		for i := range 32 {
			senders.Go(func() { assert.Equal(t, http.StatusOK, serve(replicas[i%2].hook, s.vendor.Webhook(step))) })
		}
		senders.Wait()
		w.drain(s)
		require.Equal(t, []string{"a order.confirmed"}, w.effects())
		require.Equal(t, s.truth(), w.held())
		require.EqualValues(t, 1, afters.Load())
	})
}

func TestOlderReadOfAStockLevelCannotCommitLast(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		base := newShop(w)
		cfg := birp.ReceiverConfig{Options: birp.ReceiverOptions{PollInterval: time.Hour}}
		first, second := base.replica(cfg, nil), base.replica(cfg, nil)
		paused, resume := first.pauseReply()
		first.deliver(first.put("stock_level", "s1", 5))
		w.run(first)
		<-paused

		second.deliver(second.put("stock_level", "s1", 4))
		stop := w.run(second)
		eventually(t, map[string]string{"stock_level/s1": "4"}, w.held)
		stop()
		resume()
		eventually(t, int64(0), func() int64 { return w.stats(first).Pending })
		require.Equal(t, map[string]string{"stock_level/s1": "4"}, w.held())
	})
}

func TestBurstOfStockEventsSharesARead(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		for n := range 200 {
			s.deliver(s.put("stock_level", "s1", n))
		}
		w.drain(s)
		require.Equal(t, s.truth(), w.held())
		require.Less(t, len(s.vendor.Requests()), 50)
	})
}

func TestEventIsServedByALaterReadOfAFasterReplica(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		base := newShop(w)
		cfg := birp.ReceiverConfig{Options: birp.ReceiverOptions{PollInterval: time.Hour}}
		slow, fast := base.replica(cfg, nil), base.replica(cfg, nil)
		paused, resume := slow.pauseReply()
		slow.deliver(slow.put("stock_level", "s1", 9))
		w.run(slow)
		<-paused
		w.run(fast)
		for n := range 2 {
			fast.deliver(fast.put("stock_level", "s1", n))
			eventually(t, fast.truth(), w.held)
		}
		resume()
		eventually(t, int64(0), func() int64 { return w.stats(slow).Pending })
		require.Equal(t, slow.truth(), w.held())
		require.Len(t, slow.vendor.Requests(), 3, "the slow replica must not have to win a race")
	})
}

func TestAPIOutageUsesNoAttemptAndBlocksNothingElse(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		s := newShop(w).replica(birp.ReceiverConfig{Options: birp.ReceiverOptions{MaxAttempts: 1}}, nil)
		s.vendor.Inject(birptest.Fault{Kind: birptest.ServerError, Times: -1})
		for n := range 40 {
			s.deliver(s.put("stock_level", fmt.Sprint(n), n))
		}
		s.deliver(s.put("product", "p1", 1))
		for range 3 {
			require.ErrorContains(t, w.tryDrain(s), "502")
		}
		require.Equal(t, map[string]string{"product/p1": "1"}, w.held())
		s.vendor.ClearFaults()
		w.drain(s)
		require.Equal(t, s.truth(), w.held())
	})
}

func TestNotFoundDeletesOnlyWhenItCanBeTrusted(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.apply(s.put("stock_level", "s1", 1), s.put("stock_level", "s2", 1))
		update, held := s.put("stock_level", "s1", 2), w.held()

		wrongPath := s.replica(birp.ReceiverConfig{}, func(a *birp.Account) {
			a.Client = s.clientOf(s.vendor, birp.Wire{Resources: map[birp.Resource]birp.Endpoint{birp.StockLevel: {Path: "/stock", Untimed: true}}})
		})
		wrongPath.deliver(update)
		err := w.tryDrain(wrongPath)
		require.ErrorIs(t, err, birp.ErrUntrusted)
		require.ErrorContains(t, err, "TrustAPI")
		require.Equal(t, held, w.held())

		s.remove("stock_level", "s1") // Its event is lost, but s2 reads back.
		w.drain(s)
		require.Equal(t, map[string]string{"stock_level/s2": "1"}, w.held())

		s.apply(s.remove("stock_level", "s2")) // Nothing reads back, but the event is signed.
		require.Empty(t, w.held())
	})
}

func TestOwnReadFunctionReplacesTheClient(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		answer, failure := `{"id":"s1","n":7}`, errBroken
		s := newShop(w).replica(birp.ReceiverConfig{Options: birp.ReceiverOptions{MaxAttempts: 1}}, func(a *birp.Account) {
			a.Client, a.Read = nil, func(context.Context, birp.Resource, string) (json.RawMessage, error) {
				return json.RawMessage(answer), failure
			}
		})
		s.deliver(s.put("stock_level", "s1", 1))
		require.ErrorIs(t, w.tryDrain(s), errBroken)
		failure = nil
		w.drain(s)
		require.Equal(t, map[string]string{"stock_level/s1": "7"}, w.held())
		require.ErrorContains(t, s.Reconcile(t.Context(), "a", birp.ReconcileOptions{}), "no Client")

		answer = `{"id":"another","n":8}`
		s.deliver(s.put("stock_level", "s1", 2))
		require.ErrorContains(t, w.tryDrain(s), `asked for "s1"`)
	})
}

func TestRecordThatDoesNotFitTheUsersTypeIsParked(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.deliver(s.change(func() error { return s.vendor.Put("product", "p1", map[string]string{"n": "private"}) }))
		require.Error(t, w.tryDrain(s))
		reason := w.parked(s)[0].Reason
		require.Contains(t, reason, `field "n"`)
		require.NotContains(t, reason, "private")
	})
}

func TestHeaderThatDisagreesIsRefusedAndDoesNotShutOutTheEvent(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		event := s.put("product", "p1", 1)
		req := s.vendor.Webhook(event)
		req.Header.Set("BIRP-Event-Id", "another")
		require.Equal(t, http.StatusBadRequest, serve(s.hook, req))
		s.apply(event)
		require.Equal(t, s.truth(), w.held())
	})
}

func TestUndeclaredResourceIsParkedUnlessOnOtherTakesIt(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		body := `{"id":"e1","type":"invoice.paid","occurred_at":"2026-10-01T09:00:00Z","data":{"id":1}}`
		s.deliver(birptest.Event{Body: []byte(body)}, s.put("category", "c1", 1))
		require.ErrorContains(t, w.tryDrain(s), "Wire.Resources")
		parked := w.parked(s)
		require.Len(t, parked, 1, "a declared resource with no handler is left out on purpose")

		s = s.replica(birp.ReceiverConfig{OnOther: func(ctx context.Context, tx *sql.Tx, e birp.Event) error {
			return addEffect(ctx, tx, e.Type+" "+e.RecordID)
		}}, nil)
		require.NoError(t, s.Retry(t.Context(), parked[0].ID))
		s.apply(s.put("category", "c1", 2))
		require.Equal(t, []string{"category.updated c1", "invoice.paid 1"}, w.effects())
	})
}

func TestOneRecordThatCannotBeReadPutsOffNoOther(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.vendor.Inject(birptest.Fault{Kind: birptest.ServerError, Path: "/stock-levels/bad", Times: -1})
		s.deliver(s.put("stock_level", "bad", 1))
		for n := range 100 {
			s.deliver(s.put("stock_level", fmt.Sprint(n), n))
		}
		require.ErrorContains(t, w.tryDrain(s), "502")
		require.Len(t, w.held(), 100)
	})
}

func TestRecordFoundGoneNeedsAWitnessAgainAfterItComesBack(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.apply(s.put("order", "o1", 1), s.put("order", "o2", 1))
		s.remove("order", "o1")
		s.reconcile(full)
		wrong := s.replica(birp.ReceiverConfig{}, func(a *birp.Account) { a.Client = newShop(w).client })
		wrong.deliver(s.put("order", "o1", 2))
		require.ErrorIs(t, w.tryDrain(wrong), birp.ErrUntrusted)
		w.drain(s)
		require.Equal(t, s.truth(), w.held())
	})
}

func TestWholeSecondsOfTheAPIDoNotLetAnOlderWebhookWin(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		s := newShopWith(w, birptest.Config{APIPrecision: time.Second}).replica(birp.ReceiverConfig{}, nil)
		w.clock.Advance(300 * time.Millisecond)
		first := s.put("product", "p1", 1)
		w.clock.Advance(500 * time.Millisecond)
		require.NoError(t, s.vendor.Put("product", "p1", item{N: 2}))
		s.apply(s.vendor.Events()[1])
		s.reconcile(full)
		s.apply(first)
		require.Equal(t, map[string]string{"product/p1": "2"}, w.held())
	})
}

func TestDeletionIsNotOutrankedByAnUpdatedAtFromAnotherClock(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		s := newShopWith(w, birptest.Config{Skew: 5 * time.Second}).replica(birp.ReceiverConfig{}, nil)
		s.apply(s.put("product", "p1", 1), s.remove("product", "p1"))
		require.Empty(t, w.held())

		s.put("order", "o1", 1)
		s.reconcile(full)
		s.apply(s.remove("order", "o1"))
		require.Empty(t, w.held(), "it was known from a listing alone")
	})
}
