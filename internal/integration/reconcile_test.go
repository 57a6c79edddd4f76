package integration

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/kit"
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
	s.reconcile(birp.ReconcileOptions{}) // It repeats the import's listing, in case a row moved.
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
		s.resources = []birp.Resource{birp.Order}
		s = s.replica(birp.ReceiverConfig{}, func(a *birp.Account) { a.TrustAPI = true }) // The listing is then the first request.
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
		w.exec(`UPDATE oncekit_queue SET state = 4, due = 9223372036854775807`) // parked, so that the deletion overtakes it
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
		s.vendor.Inject(birptest.Fault{Kind: birptest.CutBody, Path: "/products", Skip: 2})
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

// seed makes n records with no events, whose ids are prefix and a number.
func (s *shop) seed(resource, prefix string, n int) {
	require.NoError(s.w.t, s.vendor.Seed(resource, n, func(i int) (string, any) { return fmt.Sprint(prefix, i), item{N: i} }))
}

// reconcileCutOff fails every request for products after the first 14, and reports whether the reconcile ended.
func (s *shop) reconcileCutOff() bool {
	s.vendor.Inject(birptest.Fault{Kind: birptest.ServerError, Path: "/products", Skip: 14, Times: -1})
	defer s.vendor.ClearFaults()
	err := s.Reconcile(s.w.t.Context(), "a", birp.ReconcileOptions{})
	s.w.drain(s)
	return err == nil
}

func TestImportThatIsCutOffGetsFurtherEachRun(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.seed("product", "p", 60)
		s.seed("order", "o", 1)
		for _, want := range []int{28, 54} {
			require.False(t, s.replica(birp.ReceiverConfig{}, nil).reconcileCutOff())
			require.Len(t, w.held(), want, "the order waits for the products")
		}
		require.True(t, s.reconcileCutOff())
		require.Equal(t, s.truth(), w.held())
	})
}

func TestListingThatIsNeverMadeInOneRunStillFindsADeletion(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.seed("product", "p", 40)
		s.reconcile(full)
		s.remove("product", "p7")
		require.False(t, s.reconcileCutOff())
		require.True(t, s.reconcileCutOff())
		require.Equal(t, s.truth(), w.held())
	})
}

func TestFullReconcileAfterACutOffListsEveryRecord(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.seed("product", "p", 40)
		require.False(t, s.reconcileCutOff())
		s.remove("product", "p0")
		s.reconcile(full)
		require.Equal(t, s.truth(), w.held())
	})
}

func TestExpiredCursorRestartsTheListing(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.seed("product", "p", 40)
		require.False(t, s.reconcileCutOff())
		s.vendor.Inject(birptest.Fault{Kind: birptest.ServerError, Status: 400, Path: "/products", Skip: 1})
		s.reconcile(birp.ReconcileOptions{})
		require.Equal(t, s.truth(), w.held())
	})
}

func TestRowThatOffsetPagingSkippedIsFoundByTheNextReconcile(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		s := newShopWith(w, birptest.Config{OffsetPaging: true}).replica(birp.ReceiverConfig{}, nil)
		for _, prefix := range []string{"first import ", "after an outage "} {
			for n := range 7 {
				s.put("product", fmt.Sprint(prefix, n), n)
				w.clock.Advance(10 * time.Minute)
			}
			var deletion birptest.Event
			s.reconcile(birp.ReconcileOptions{Progress: func(p birp.ReconcileProgress) {
				if p.Resource == birp.Product && p.Listed == 2 {
					deletion = s.remove("product", prefix+"0")
				}
			}})
			s.apply(deletion)
			require.Len(t, w.held(), len(s.truth())-1)
			s.reconcile(birp.ReconcileOptions{})
			require.Equal(t, s.truth(), w.held())
		}
	})
}

func TestOnlyProductIsReplacedWhileAnotherResourceMatches(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.apply(s.put("order", "o1", 1), s.put("product", "old", 1))
		s.remove("product", "old")
		s.put("product", "new", 2)
		s.reconcile(full)
		require.Equal(t, map[string]string{"order/o1": "1", "product/new": "2"}, w.held())
	})
}

func TestEmptyListingOfManyRecordsNeedsTrustInThatResource(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.seed("product", "p", 17)
		s.seed("order", "o", 16)
		s.seed("stock_level", "s", 1)
		s.reconcile(full)
		for _, resource := range []string{"product", "order"} {
			for id := range s.vendor.Records(resource) {
				s.remove(resource, id)
			}
		}
		err := s.Reconcile(t.Context(), "a", birp.ReconcileOptions{Full: true, Trust: []birp.Resource{birp.StockLevel}})
		require.ErrorIs(t, err, birp.ErrUntrusted)
		w.drain(s)
		require.Len(t, w.held(), 18)
		s.reconcile(birp.ReconcileOptions{Full: true, Trust: []birp.Resource{birp.Product}})
		require.Equal(t, s.truth(), w.held())
	})
}

func TestPlanWritesNothingAndListsWhatTheReconcileDoes(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.stocked()
		s.apply(s.put("order", "o1", 1), s.put("order", "o2", 1))
		s.put("product", "p1", 9)
		s.put("order", "o3", 1)
		s.put("stock_level", "s1", 9)
		s.remove("product", "p2")
		s.remove("order", "o1")
		saves := []string{"a product p1 9", "a stock_level s1 9", "a order o3 1"}
		removals := []string{"a order o1 removed", "a product p2 removed"}

		for _, table := range w.sdkTables() {
			w.forbidWrites(table)
		}
		plan := func(opts birp.ReconcileOptions) []string {
			var planned journal
			for change, err := range s.Plan(t.Context(), "a", opts) {
				require.NoError(t, err)
				require.NoError(t, planned.changes(t.Context(), change))
			}
			return planned.inOrder()
		}
		require.Equal(t, slices.Concat(saves, removals), plan(full))
		require.Subset(t, plan(birp.ReconcileOptions{}), saves)
		require.NotContains(t, plan(birp.ReconcileOptions{}), removals[1], "a quick listing finds no deletion")
		for _, err := range s.Plan(t.Context(), "a", full) {
			require.NoError(t, err)
			break
		}
		require.ErrorContains(t, s.Reconcile(t.Context(), "a", full), "forbidden")

		w.exec(`INSERT INTO effects VALUES ('writes are allowed')`)
		calls := s.calls.Load()
		s.reconcile(full)
		require.Equal(t, s.truth(), w.held())
		require.EqualValues(t, 5, s.calls.Load()-calls)
		require.Empty(t, plan(full))
	})
}

func (w *world) sdkTables() []string {
	if w.d.IsPostgres() {
		return w.column(`SELECT tablename FROM pg_tables WHERE schemaname = current_schema() AND tablename LIKE 'oncekit%'`)
	}
	return w.column(`SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE 'oncekit%'`)
}

// forbidWrites fails every write to a table for as long as there are no effects.
func (w *world) forbidWrites(table string) {
	if w.d.IsPostgres() {
		w.exec(`CREATE OR REPLACE FUNCTION forbid() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN IF NOT EXISTS (SELECT FROM effects) THEN RAISE ''forbidden''; END IF; RETURN NULL; END'`)
		w.exec(`CREATE TRIGGER forbid AFTER INSERT OR UPDATE OR DELETE ON ` + table + ` EXECUTE FUNCTION forbid()`)
		return
	}
	for _, write := range []string{"INSERT", "UPDATE", "DELETE"} {
		w.exec(fmt.Sprintf(`CREATE TRIGGER forbid_%s_%s AFTER %[1]s ON %[2]s WHEN NOT EXISTS (SELECT 1 FROM effects)
			BEGIN SELECT RAISE(ABORT, 'forbidden'); END`, write, table))
	}
}

func TestReconcileQueuesOneItemForARecordThatIsStillPendingAndNamesIt(t *testing.T) {
	eachShop(t, func(t *testing.T, _ *world, s *shop) {
		s.put("order", "o1", 1)
		for range 3 {
			require.NoError(t, s.Reconcile(t.Context(), "a", full))
		}
		items, err := s.List(t.Context(), kit.Filter{State: kit.StatePending}, 0, 10)
		require.NoError(t, err)
		require.Len(t, items, 1)
		require.Equal(t, "o1", items[0].Ref)
	})
}
