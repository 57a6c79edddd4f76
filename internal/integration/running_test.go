package integration

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
)

var fullSize = flag.Bool("full-size", false, "use the documented sizes, the default settings and the promised waits; it needs an idle machine")

// sized returns small, unless the tests run at full size.
func sized[T any](small, full T) T {
	if *fullSize {
		return full
	}
	return small
}

// brisk is the default options, but for polling that keeps up with a Clock which jumps.
func brisk() kit.ReceiverOptions {
	return kit.ReceiverOptions{PollInterval: sized(10*time.Millisecond, 0)}
}

// within waits for got to return want. Only at full size must that take less than promised.
func within[T any](t *testing.T, promised time.Duration, what string, want T, got func() T) {
	t.Helper()
	began := time.Now()
	for !assert.ObjectsAreEqual(want, got()) && time.Since(began) < promised+patience {
		time.Sleep(10 * time.Millisecond)
	}
	took := time.Since(began).Round(time.Millisecond)
	require.Equal(t, want, got(), what)
	t.Logf("%s: %s", what, took)
	if *fullSize {
		assert.Less(t, took, promised, what)
	}
}

// bookingOf is like booking, but its id names its account.
func bookingOf(account string, n int) string {
	return fmt.Sprintf(`{"id":"%s-%d","sequence":%[2]d,"type":"booking.changed","data":{"id":%[2]d,"revision":1}}`, account, n)
}

// flood delivers an account's bookings from first to last, several at a time, and returns their events' ids in order of text.
func (b *bookings) flood(account string, first, last int) (ids []string) {
	var senders sync.WaitGroup
	var sent atomic.Int64
	next := func() int { return first + int(sent.Add(1)) - 1 }
	for range 64 {
		senders.Go(func() {
			for n := next(); n <= last; n = next() {
				assert.Equal(b.w.t, http.StatusOK, b.w.post(b.Handler(account), bookingOf(account, n)))
			}
		})
	}
	senders.Wait()
	for n := first; n <= last; n++ {
		ids = append(ids, fmt.Sprint(account, "-", n))
	}
	return inOrder(ids)
}

func inOrder(lists ...[]string) []string {
	return slices.Sorted(slices.Values(slices.Concat(lists...)))
}

// effectsOf returns a function that reads the effects of one account's flood.
func (w *world) effectsOf(account string) func() []string {
	return func() []string {
		return inOrder(w.column(`SELECT what FROM effects WHERE what LIKE '` + account + `-%'`))
	}
}

// backlog is what is not finished, of all accounts.
type backlog struct{ Pending, Failing, Parked, InDoubt int64 }

func (w *world) backlog(r receiver) (sum backlog) {
	w.t.Helper()
	all, err := r.Stats(w.t.Context())
	require.NoError(w.t, err)
	for _, s := range all {
		sum = backlog{sum.Pending + s.Pending, sum.Failing + s.Failing, sum.Parked + s.Parked, sum.InDoubt + s.InDoubt}
	}
	return sum
}

func (w *world) awaitBacklog(r receiver, want backlog) {
	w.t.Helper()
	eventually(w.t, want, func() backlog { return w.backlog(r) })
}

// rest waits until all that is unfinished waits for a person, or for the Clock.
func (w *world) rest(r kit.Operator) {
	w.t.Helper()
	eventually(w.t, true, func() bool {
		pending, err := r.Count(w.t.Context(), kit.Filter{State: kit.StatePending})
		require.NoError(w.t, err)
		failing, err := r.List(w.t.Context(), kit.Filter{State: kit.StateFailing}, 0, 1000)
		require.NoError(w.t, err)
		return pending == 0 && !slices.ContainsFunc(failing, func(item kit.Item) bool { return !item.NextAt.After(w.clock.Now()) })
	})
}

// pass moves the Clock on in steps, and after each lets a running receiver try what has become due.
func (w *world) pass(r kit.Operator, steps int, step time.Duration) {
	w.t.Helper()
	w.rest(r)
	for range steps {
		w.clock.Advance(step)
		w.rest(r)
	}
}

// changed returns the count of a bulk action that must succeed.
func (w *world) changed(count int64, err error) int {
	w.t.Helper()
	require.NoError(w.t, err)
	return int(count)
}

// lookUp returns the one event with this id.
func (w *world) lookUp(r kit.Operator, id string) kit.Item {
	w.t.Helper()
	items, err := r.Lookup(w.t.Context(), "", id)
	require.NoError(w.t, err)
	require.Len(w.t, items, 1, id)
	return items[0]
}

// hang keeps handlers waiting until it is lifted, or their test ends.
type hang struct {
	waiting atomic.Int32
	lifted  <-chan struct{}
	lift    func()
}

func newHang(t *testing.T) *hang {
	ctx, lift := context.WithCancel(t.Context())
	return &hang{lifted: ctx.Done(), lift: lift}
}

func (h *hang) wait(ctx context.Context) error {
	h.waiting.Add(1)
	defer h.waiting.Add(-1)
	select {
	case <-h.lifted:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *hang) awaitWaiting(t *testing.T, least int32) {
	t.Helper()
	eventually(t, true, func() bool { return h.waiting.Load() >= least })
}

// afterLog notes the events whose After has succeeded.
type afterLog struct {
	mu  sync.Mutex
	ids []string
}

func (l *afterLog) note(_ context.Context, e doorloom.Event) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ids = append(l.ids, e.Meta().ID)
	return nil
}

func (l *afterLog) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return inOrder(l.ids)
}

func onlySQLite(t *testing.T) *world {
	t.Helper()
	return newWorld(t, testdb.SQLite(t))
}

func (w *world) awaitLog(text string) {
	w.t.Helper()
	eventually(w.t, true, func() bool { return strings.Contains(w.logs.String(), text) })
}
