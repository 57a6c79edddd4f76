package integration

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/kit"
)

// byBooking parks the bookings from 100, fails those from 200, and leaves those from 300 in doubt.
func byBooking(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
	switch id := e.Booking.ID; {
	case id >= 300:
		return statements("ROLLBACK")(ctx, tx)
	case id >= 200:
		return fmt.Errorf("no 100%% rate for booking %d", id)
	case id >= 100:
		return doorloom.Park(fmt.Errorf("guest \"g%d\" is unknown", id))
	}
	return nil
}

func TestEachOutcomeLooksUpOnAnyReplicaForTheRetention(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		ctx := t.Context()
		b := w.bookings(doorloom.ReceiverConfig{OnBooking: byBooking})
		b.deliver(booking(1, 1, 2), booking(2, 1, 1), availability(3, 1, 2), booking(4, 100, 1), booking(5, 101, 1), booking(6, 200, 1), booking(7, 300, 1))
		require.Equal(t, kit.StatePending, w.lookUp(b, "e1").State)
		w.clock.Advance(time.Minute)
		require.NoError(t, b.RunOnce(ctx))
		require.NoError(t, b.Discard(ctx, w.lookUp(b, "e4").ID))
		b.deliver(booking(4, 100, 1)) // A repeat changes nothing.

		other := w.bookings(doorloom.ReceiverConfig{OnBooking: byBooking})
		other.add("b")
		states := func() (states []kit.State) {
			for n := 1; n <= 7; n++ {
				items, err := other.Lookup(ctx, "a", fmt.Sprint("e", n))
				require.NoError(t, err)
				for _, item := range items {
					states = append(states, item.State)
				}
			}
			return states
		}
		want := []kit.State{kit.StateApplied, kit.StateStale, kit.StateUnhandled, kit.StateDiscarded, kit.StateParked, kit.StateFailing, kit.StateInDoubt}
		require.Equal(t, want, states())
		require.Equal(t, kit.Item{
			ID: kit.NoID, Account: "a", Ref: "e4", Type: "booking.changed", State: kit.StateDiscarded, Reason: `guest "g100" is unknown`, Attempts: 1,
			CreatedAt: start, FinishedAt: start.Add(time.Minute),
		}, w.lookUp(other, "e4"))
		resolved, err := other.Resolve(ctx, kit.Filter{ID: w.lookUp(other, "e4").ID}, true)
		require.NoError(t, err)
		require.Zero(t, resolved, "a finished item's ID matches no other")
		require.True(t, w.lookUp(other, "e6").NextAt.After(w.clock.Now()))
		for _, unknown := range [][2]string{{"b", "e1"}, {"nobody", "e1"}, {"a", "e"}, {"", "e%"}, {"", ""}, {"", "1"}, {"", "\x00\xff"}} {
			items, err := other.Lookup(ctx, unknown[0], unknown[1])
			require.NoError(t, err)
			require.Empty(t, items, unknown)
		}

		want[5] = kit.StateParked
		w.clock.Advance(30*day - time.Hour)
		require.NoError(t, other.RunOnce(ctx))
		require.Equal(t, want, states())
		w.clock.Advance(2 * day)
		require.NoError(t, other.RunOnce(ctx))
		require.Equal(t, want[4:], states())
	})
}

func TestFiltersSelectTheSameItemsForCountListCausesAndActions(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		ctx := t.Context()
		b := w.bookings(doorloom.ReceiverConfig{OnBooking: byBooking})
		b.add("b")
		b.add("unserved")
		b.flood("a", 100, 106)
		w.clock.Advance(time.Minute)
		later := w.clock.Now()
		b.flood("b", 100, 102)
		b.flood("unserved", 100, 100)
		b.flood("a", 200, 203)
		b.flood("b", 300, 300)
		b.deliver(`{"id":"bad","sequence":1,"type":"rates.changed","data":7}`)
		require.NoError(t, b.RunOnce(ctx))
		b.Remove("unserved")
		b.flood("b", 1, 2)
		guests, failing := `guest … is unknown`, w.lookUp(b, "a-200").ID

		for f, want := range map[kit.Filter]int{
			{}: 11, {Account: "a"}: 8, {Account: "unserved"}: 0, {Type: "rates.changed"}: 1, {Type: "rates"}: 0,
			{Reason: `"g10`}: 10, {Reason: "GUEST"}: 0, {Reason: "%"}: 0, {Cause: guests}: 10, {Cause: guests, Account: "b"}: 3,
			{Since: later}: 4, {Until: later}: 7, {Since: later, Until: later}: 0, {ID: failing}: 1, {ID: failing, State: kit.StateParked}: 0,
			{State: kit.StateFailing}: 4, {State: kit.StateFailing, Reason: "100%"}: 4, {State: kit.StatePending}: 2, {State: kit.StateInDoubt}: 1,
		} {
			assert.Equal(t, want, w.changed(b.Count(ctx, f)), "%+v", f)
			var ids []int64
			for after, more := int64(0), true; more; {
				page, err := b.List(ctx, f, after, 3)
				require.NoError(t, err)
				for _, item := range page {
					after, ids = item.ID, append(ids, item.ID)
					assert.Equal(t, f.ID != 0, item.Body != nil)
				}
				more = len(page) == 3
			}
			assert.Len(t, slices.Compact(ids), want, "%+v", f)
			assert.True(t, slices.IsSorted(ids))
		}
		causes, err := b.Causes(ctx, kit.Filter{})
		require.NoError(t, err)
		require.Len(t, causes, 2)
		require.Equal(t, kit.Cause{Text: guests, Count: 10, Oldest: start}, causes[0])
		_, err = b.Count(ctx, kit.Filter{State: kit.StateApplied})
		require.Error(t, err)
		_, err = b.DiscardAll(ctx, kit.Filter{State: kit.StatePending})
		require.Error(t, err)

		require.Equal(t, 3, w.changed(b.DiscardAll(ctx, kit.Filter{Cause: guests, Since: later})))
		require.Equal(t, 7, w.changed(b.RetryAll(ctx, kit.Filter{Until: later})))
		require.ErrorIs(t, b.Retry(ctx, failing), kit.ErrNotParked)
		require.Equal(t, 1, w.changed(b.RetryAll(ctx, kit.Filter{ID: failing})), "as Count has said")
		require.Zero(t, w.changed(b.DiscardAll(ctx, kit.Filter{ID: failing})), "it is pending now")
		require.Equal(t, 1, w.changed(b.DiscardAll(ctx, kit.Filter{ID: w.lookUp(b, "b-300").ID})))
		require.Equal(t, 3, w.changed(b.RetryAll(ctx, kit.Filter{State: kit.StateFailing})))
		require.Equal(t, backlog{Pending: 13, Parked: 1}, w.backlog(b))
	})
}

// rowsOfNoAccount counts, by table, the rows whose account is not stored.
func (w *world) rowsOfNoAccount() (found []string) {
	for _, table := range []string{"queue", "seen", "marks", "outcomes", "handlers"} {
		found = append(found, w.column(`SELECT '`+table+` ' || count(*) FROM oncekit_`+table+
			` WHERE account NOT IN (SELECT id FROM oncekit_accounts) GROUP BY account`)...)
	}
	return found
}

func TestEraseLeavesNothingWhileAnotherReplicaAcceptsAndApplies(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		cfg := doorloom.ReceiverConfig{OnBooking: byBooking, After: new(afterLog).note}
		busy, operator := w.bookings(cfg), w.bookings(cfg)
		w.run(busy)
		var kept []string
		for round := range sized(2, 20) {
			hook := busy.add("leaving")
			var senders sync.WaitGroup
			var sent atomic.Int64
			for range 8 {
				senders.Go(func() {
					for status := 0; status != http.StatusNotFound && t.Context().Err() == nil; {
						n := int(sent.Add(1))
						status = w.post(hook, booking(n, 90+n%12, n)) // Some are parked.
					}
				})
			}
			kept = inOrder(kept, busy.flood("a", 4*round+1, 4*round+4))
			eventually(t, true, func() bool { return sent.Load() > 50 && w.held()["leaving/90"] != "" })
			require.NoError(t, operator.Erase(t.Context(), "leaving"))
			require.Empty(t, w.rowsOfNoAccount())
			require.Equal(t, http.StatusNotFound, w.post(hook, booking(1, 1, 1)))
			senders.Wait()
			w.awaitBacklog(busy, backlog{})
			require.Empty(t, w.rowsOfNoAccount())
			require.Equal(t, []string{"a"}, w.column(`SELECT name FROM oncekit_accounts UNION SELECT name FROM oncekit_erased WHERE name <> ''`))
			require.NoError(t, operator.Tx(t.Context(), statements(`DELETE FROM held`)))
		}
		require.Equal(t, kept, w.effectsOf("a")())
		require.Equal(t, kit.StateApplied, w.lookUp(operator, "a-1").State)
	})
}

func TestOneCallRetriesManyParkedEventsWithoutHoldingUpDeliveries(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		parked := sized(2100, 100_000)
		b := w.bookings(doorloom.ReceiverConfig{OnBooking: byBooking})
		b.add("b")
		b.flood("a", 300, 300)
		b.deliver(booking(1, 100, 1))
		require.NoError(t, b.RunOnce(t.Context()))
		// Parking them one by one would take a commit each.
		w.exec(fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
			INSERT INTO oncekit_queue (id, account, state, due, received, attempts, ref, event_id, type, reason, cause, payload)
			SELECT i, account, state, due, received, attempts, 'i' || i, 'copy' || i, type, reason, cause, payload FROM oncekit_queue, n WHERE state = 4`, parked))
		require.Equal(t, parked, w.changed(b.Count(t.Context(), kit.Filter{})))

		var done atomic.Bool
		var longest time.Duration
		var base, peak uint64
		heap := func() uint64 {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			return memory.HeapAlloc
		}
		base = heap()
		var sender sync.WaitGroup
		sender.Go(func() {
			for n := 1; !done.Load(); n++ {
				began := time.Now()
				assert.Equal(t, http.StatusOK, w.post(b.Handler("b"), bookingOf("b", n)))
				longest, peak = max(longest, time.Since(began)), max(peak, heap())
			}
		})
		began := time.Now()
		retried, err := b.RetryAll(t.Context(), kit.Filter{})
		took := time.Since(began)
		done.Store(true)
		sender.Wait()
		t.Logf("%d retried in %s; the longest delivery took %s; the heap grew by %d KiB", retried, took, longest, (max(peak, base)-base)>>10)
		require.Equal(t, parked, w.changed(retried, err))
		require.Less(t, longest, sized(patience/2, time.Second))
		require.Less(t, peak, base+8<<20)
		require.EqualValues(t, parked, w.stats(b).Pending)
		require.Equal(t, kit.StateInDoubt, w.lookUp(b, "a-300").State)
	})
}

// activityLog is an Observer that notes each activity's ending.
type activityLog struct {
	open, watching atomic.Int32
	mu             sync.Mutex
	lines          []string
}

type traceKey struct{}

func (j *activityLog) Start(ctx context.Context, a kit.Activity) (context.Context, func(kit.Ending)) {
	j.open.Add(1)
	return context.WithValue(ctx, traceKey{}, fmt.Sprint(a.Step, "/", a.Ref)), func(e kit.Ending) {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.open.Add(-1)
		j.lines = append(j.lines, strings.TrimSpace(fmt.Sprintln(a.Ref, a.Step, e.State, e.Err != nil, a.Trace)))
	}
}

func (*activityLog) Trace(ctx context.Context) string { return fmt.Sprint(ctx.Value(traceKey{})) }

func (j *activityLog) Watch(kit.Operator) func() {
	j.watching.Add(1)
	return func() { j.watching.Add(-1) }
}

func TestObserverSeesEachActivityEndOnce(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		j := new(activityLog)
		cfg := doorloom.ReceiverConfig{Observer: j, OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			assert.Equal(t, "apply/"+e.ID, j.Trace(ctx))
			assert.EqualValues(t, 1, j.watching.Load())
			switch e.ID {
			case "e6":
				panic("broken")
			case "e7":
				return tx.Commit()
			}
			return byBooking(ctx, tx, e)
		}}
		w.bookings(cfg).deliver(booking(1, 1, 2), booking(1, 1, 2), booking(2, 1, 1), booking(3, 100, 1), booking(4, 200, 1), booking(5, 300, 1),
			booking(6, 6, 1), booking(7, 7, 1), `{"id":"e8","sequence":8,"type":"rates.changed","data":7}`)
		cfg.After = func(ctx context.Context, e doorloom.Event) error {
			assert.Equal(t, "after/"+e.Meta().ID, j.Trace(ctx))
			return map[string]error{"e7": errBroken}[e.Meta().ID]
		}
		restarted := w.bookings(cfg)
		stop := w.run(restarted)
		w.rest(restarted)
		stop()

		want := []string{
			"e1 delivery duplicate false", "e1 apply applied false delivery/e1", "e1 after  false delivery/e1",
			"e2 apply stale false delivery/e2", "e3 apply parked true delivery/e3", "e4 apply failing true delivery/e4",
			"e5 apply in doubt true delivery/e5", "e6 apply failing true delivery/e6",
			"e7 apply applied true delivery/e7", "e7 after failing true delivery/e7", "e8 apply parked true delivery/e8",
		}
		for n := 1; n <= 8; n++ {
			want = append(want, fmt.Sprintf("e%d delivery pending false", n))
		}
		require.Equal(t, inOrder(want), inOrder(slices.DeleteFunc(j.lines, func(line string) bool { return strings.Contains(line, "rerun") })))
		require.Zero(t, j.open.Load())
		require.Zero(t, j.watching.Load())
	})
}
