package integration

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
)

var full = birp.ReconcileOptions{Full: true}

// stocked makes five products, an hour apart, and imports them.
func (s *shop) stocked() map[string]string {
	for n := 1; n <= 5; n++ {
		s.w.clock.Advance(time.Hour)
		s.put("product", fmt.Sprint("p", n), n)
	}
	s.put("stock_level", "s1", 1)
	s.reconcile(birp.ReconcileOptions{})
	require.Equal(s.w.t, s.truth(), s.w.held())
	return s.w.held()
}

func TestReconcileThatFindsNothingChangedCallsNoHandler(t *testing.T) {
	eachShop(t, func(t *testing.T, _ *world, s *shop) {
		s.stocked()
		calls := s.calls.Load()
		s.reconcile(birp.ReconcileOptions{})
		s.reconcile(full)
		require.Equal(t, calls, s.calls.Load())
	})
}

func TestQuickReconcileListsRecentChangesAndFullFindsTheRest(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		want := s.stocked()
		s.put("product", "p1", 9)
		s.put("stock_level", "s1", 9)
		s.remove("product", "p2")
		require.NoError(t, s.vendor.SetExternalIDs("product", "p3", map[string]string{"shop": "x"}))
		ends := map[birp.Resource]birp.ReconcileProgress{}
		opts := birp.ReconcileOptions{Progress: func(p birp.ReconcileProgress) { ends[p.Resource] = p }}

		s.reconcile(opts)
		want["product/p1"], want["stock_level/s1"] = "9", "9"
		require.Equal(t, want, w.held())
		require.Equal(t, birp.ReconcileProgress{Resource: birp.Product, Listed: 2, Changed: 1, Done: true}, ends[birp.Product])

		w.clock.Advance(day)
		s.reconcile(opts)
		require.Equal(t, s.truth(), w.held())
		require.Equal(t, birp.ReconcileProgress{Resource: birp.Product, Listed: 4, Changed: 1, Missing: 1, Done: true}, ends[birp.Product])
	})
}

func TestRunReconcilesAtStartAndAtIntervals(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		cfg := birp.ReceiverConfig{Options: birp.ReceiverOptions{PollInterval: 10 * time.Millisecond}}
		s := newShop(w).replica(cfg, func(a *birp.Account) { a.NoCatchUp = false })
		s.put("product", "p1", 1)
		s.put("product", "p2", 1)
		w.run(s)
		eventually(t, s.truth(), w.held)
		s.remove("product", "p1")
		eventually(t, s.truth(), func() map[string]string {
			w.clock.Advance(time.Hour)
			return w.held()
		})
	})
}

func TestRowListedBeforeADeletionDoesNotReviveTheRecord(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.apply(s.put("order", "o2", 1))
		s.put("order", "o1", 1)
		paused, resume := s.pauseReply()
		done := make(chan error)
		go func() { done <- s.Reconcile(t.Context(), "a", full) }()
		<-paused
		s.apply(s.remove("order", "o1"))
		resume()
		require.NoError(t, <-done)
		w.drain(s)
		require.Equal(t, map[string]string{"order/o2": "1"}, w.held())
	})
}

func TestRowQueuedBeforeADeletionDoesNotReviveTheRecord(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.put("order", "o1", 1)
		require.NoError(t, s.Reconcile(t.Context(), "a", full))
		w.exec(`UPDATE oncekit_queue SET due = 9223372036854775807`) // parked, so that the deletion overtakes it
		s.apply(s.remove("order", "o1"))
		require.NoError(t, s.Retry(t.Context(), w.parked(s)[0].ID))
		w.drain(s)
		require.Empty(t, w.held())
	})
}

func TestListingThatFailsHalfWayDeletesNothing(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		held := s.stocked()
		s.remove("product", "p5")
		s.vendor.Inject(birptest.Fault{Kind: birptest.CutBody, Path: "/products", Skip: 1})
		require.ErrorContains(t, s.Reconcile(t.Context(), "a", full), "cut off")
		w.drain(s)
		require.Equal(t, held, w.held())
	})
}

func TestWrongPathDeletesNothing(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		held := s.stocked()
		for path, want := range map[string]error{"/goods": birp.ErrNotFound, "/categories": birp.ErrUntrusted} {
			wrong := s.replica(birp.ReceiverConfig{}, func(a *birp.Account) {
				a.Client = s.clientOf(s.vendor, birp.Wire{Resources: map[birp.Resource]birp.Endpoint{birp.Product: {Path: path}}})
			})
			require.ErrorIs(t, wrong.Reconcile(t.Context(), "a", full), want)
			w.drain(wrong)
			require.Equal(t, held, w.held())
		}
	})
}

func TestAnotherAccountsKeyChangesNothingUntilItIsTrusted(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		held, other := s.stocked(), newShop(w)
		other.put("product", "theirs", 1)
		other.put("order", "theirs", 1)
		wrong := s.replica(birp.ReceiverConfig{}, func(a *birp.Account) { a.Client = other.client })
		for _, opts := range []birp.ReconcileOptions{{}, full, {}} {
			err := wrong.Reconcile(t.Context(), "a", opts)
			require.ErrorIs(t, err, birp.ErrUntrusted)
			require.ErrorContains(t, err, "TrustAPI")
			w.drain(wrong)
			require.Equal(t, held, w.held())
		}
		wrong.reconcile(birp.ReconcileOptions{Full: true, TrustAPI: true})
		require.Equal(t, other.truth(), w.held())
	})
}

func TestListingIsVouchedForByItsLastPage(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		for n := range 6 {
			s.put("product", fmt.Sprint(n), n)
		}
		s.apply(s.put("product", "last", 1))
		s.reconcile(full)
		require.Equal(t, s.truth(), w.held())
	})
}

func TestAdoptedRecordsAreOrderedAndReconciled(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.reconcile(full)
		old := s.put("product", "kept", 1)
		s.put("product", "kept", 2)
		adopted := map[string]time.Time{"kept": w.clock.Now(), "deleted": start}
		w.exec(`INSERT INTO held VALUES ('product/kept', '2'), ('product/deleted', '1')`)
		require.NoError(t, s.Adopt(t.Context(), "a", birp.Product, adopted))
		s.apply(old)
		require.Zero(t, s.calls.Load())

		require.NoError(t, s.vendor.SetExternalIDs("product", "kept", map[string]string{"shop": "x"}))
		s.reconcile(birp.ReconcileOptions{})
		require.Equal(t, map[string]string{"product/kept": "2x"}, w.held())

		calls := s.calls.Load()
		require.NoError(t, s.Adopt(t.Context(), "a", birp.Product, adopted))
		s.reconcile(full)
		require.Equal(t, calls, s.calls.Load(), "adopting again changes nothing")
		require.ErrorContains(t, s.Adopt(t.Context(), "a", birp.Category, adopted), "Records has no")
	})
}

func TestListedRowThatKeepsFailingIsParkedOnceAndMendedByAFullReconcile(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.stocked()
		failure := birp.Park(errBroken)
		r, err := birp.NewReceiver(t.Context(), birp.ReceiverConfig{DB: w.pool(), Clock: w.clock, Logger: w.logger(), Records: map[birp.Resource]birp.RecordHandlers{
			birp.Product: birp.HandleRecords(func(ctx context.Context, tx *sql.Tx, r birp.Record[item]) error {
				if failure != nil {
					return failure
				}
				return saveRecord(ctx, tx, r)
			}, func(context.Context, *sql.Tx, birp.Deletion) error { return errBroken }),
		}})
		require.NoError(t, err)
		_, err = r.Add(t.Context(), birp.Account{Name: "a", Client: s.client, Secrets: []string{secret}})
		require.NoError(t, err)
		s.put("product", "p6", 6)
		for _, opts := range []birp.ReconcileOptions{{}, {}, full} {
			require.NoError(t, r.Reconcile(t.Context(), "a", opts))
			_ = w.tryDrain(r)
			require.Len(t, w.parked(r), 1)
		}
		failure = nil
		require.NoError(t, r.Reconcile(t.Context(), "a", full))
		w.drain(r)
		require.Equal(t, s.truth(), w.held())
	})
}

func TestUnreadableRowFailsTheReconcileButHidesNoOther(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		want := s.stocked()
		s.put("product", "p5", 9)
		s.remove("product", "p3")
		picky := s.replica(birp.ReceiverConfig{}, func(a *birp.Account) {
			a.Client = s.clientOf(s.vendor, birp.Wire{ParseTime: func(raw json.RawMessage) (at time.Time, err error) {
				if err = json.Unmarshal(raw, &at); at.Before(start.Add(90 * time.Minute)) { // only p1
					err = errBroken
				}
				return at, err
			}})
		})
		require.ErrorContains(t, picky.Reconcile(t.Context(), "a", full), `id "p1"`)
		w.drain(s)
		want["product/p5"] = "9"
		delete(want, "product/p3")
		require.Equal(t, want, w.held())
	})
}
