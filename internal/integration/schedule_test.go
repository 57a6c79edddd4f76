package integration

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/kit"
)

func TestRetryAfterHoldsForEveryReplicaAndForRunOnce(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		site := newShop(w)
		replica := func() *shop {
			client, err := birp.NewClient(birp.Config{APIKey: site.vendor.APIKey, BaseURL: site.vendor.URL, Clock: readOnly{w.clock}})
			require.NoError(t, err)
			return site.replica(birp.ReceiverConfig{Options: brisk()}, func(a *birp.Account) { a.Client, a.NoCatchUp = client, false })
		}
		requests := func() int { return len(site.vendor.Requests()) }
		first, second := replica(), replica()
		require.NoError(t, first.RunOnce(t.Context()))
		before := requests()
		site.vendor.Inject(birptest.Fault{Kind: birptest.RateLimit, RetryAfter: time.Hour})
		first.deliver(first.put("stock_level", "s0", 0))
		require.NoError(t, first.RunOnce(t.Context()))
		require.Equal(t, before+1, requests())

		for n := 1; n <= sized(10, 50); n++ {
			second.deliver(second.put("stock_level", fmt.Sprint("s", n), n))
		}
		second.deliver(second.put("product", "p1", 1))
		w.run(second)
		w.run(first)
		for range 2 {
			w.pass(second, 1, 25*time.Minute)
			require.NoError(t, replica().RunOnce(t.Context()))
		}
		require.ErrorIs(t, replica().Reconcile(t.Context(), "a", birp.ReconcileOptions{}), kit.ErrRateLimited)
		require.Equal(t, before+1, requests())
		require.Equal(t, map[string]string{"product/p1": "1"}, w.held(), "what needs no read goes on")

		w.pass(second, 1, 15*time.Minute)
		eventually(t, first.truth(), w.held)
		w.awaitBacklog(second, backlog{})
	})
}

// readOnly is a Clock that a client's waits do not move.
type readOnly struct{ *doorloomtest.Clock }

func (readOnly) Sleep(ctx context.Context, _ time.Duration) error { return ctx.Err() }

// listings is an API whose accounts have no events. An account's key is its name, and those named "hanging" get no answer.
type listings struct {
	mu    sync.Mutex
	calls map[string][]time.Time
}

func (l *listings) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	account := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	l.mu.Lock()
	l.calls[account] = append(l.calls[account], time.Now())
	l.mu.Unlock()
	if strings.HasPrefix(account, "hanging") {
		<-r.Context().Done()
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write([]byte(`{"data":[],"cursor":{"has_more":false}}`))
}

// of returns the times of the calls of the accounts whose names begin so, in order.
func (l *listings) of(prefix string) (times []time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for account, calls := range l.calls {
		if strings.HasPrefix(account, prefix) {
			times = append(times, calls...)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

// addListed adds n accounts, named by prefix and a number, that catch up from url.
func (b *bookings) addListed(url, prefix string, n int) {
	for i := range n {
		name := fmt.Sprint(prefix, i)
		client, err := doorloom.NewClient(doorloom.Config{APIKey: name, BaseURL: url})
		require.NoError(b.w.t, err)
		_, err = b.Add(b.w.t.Context(), doorloom.Account{Name: name, Client: client, Secrets: []string{secret}})
		require.NoError(b.w.t, err)
	}
}

func newListings(t *testing.T) (l *listings, url string) {
	l = &listings{calls: map[string][]time.Time{}}
	server := httptest.NewServer(l)
	t.Cleanup(server.Close)
	return l, server.URL
}

func TestAccountsThatStartTogetherAreSpread(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		accounts := sized(30, 1000)
		api, url := newListings(t)
		b := w.bookings(doorloom.ReceiverConfig{})
		b.addListed(url, "healthy", accounts)
		began := time.Now()
		w.run(b)
		called := func() int { return len(api.of("healthy")) }
		within(t, time.Minute, "the first catch-ups", accounts, called)
		for i, at := range api.of("healthy") { // A slow machine can only make a call later.
			require.LessOrEqual(t, float64(i), 20+40*at.Sub(began).Seconds())
		}

		eventually(t, true, func() bool {
			all, err := b.Stats(t.Context())
			return err == nil && !slices.ContainsFunc(all[1:], func(s kit.Stats) bool { return s.LastCatchUp.IsZero() })
		})
		require.Greater(t, len(w.column(`SELECT DISTINCT next_catch_up FROM oncekit_accounts`)), accounts/2, "the next are not due together")
	})
}

func TestAPIsThatHangHoldUpNoOtherAccountsCatchUp(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		hanging, healthy := sized(10, 50), sized(5, 949)
		api, url := newListings(t)
		b := w.bookings(doorloom.ReceiverConfig{})
		b.addListed(url, "hanging", hanging)
		w.run(b)
		b.addListed(url, "healthy", healthy)
		b.addListed(url, "gap", 1)
		calls := func(prefix string, least int) func() bool { return func() bool { return len(api.of(prefix)) >= least } }
		eventually(t, true, calls("hanging", hanging))
		for sequence := 5; sequence <= 10; sequence += 5 { // At full size, the first comes before its turn.
			listed := calls("gap", len(api.of("gap"))+1)
			b.resend("gap0", sequence)
			within(t, 5*time.Second, "a gap is listed", true, listed)
		}
		within(t, time.Minute, "every healthy account", true, calls("healthy", healthy))
	})
}

func TestReplicasWhoseClocksDisagreeRunEachAfterOnce(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{10 * time.Second, 5 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				ahead := *w
				ahead.clock = doorloomtest.NewClock(start.Add(skew))
				var afters afterLog
				cfg := doorloom.ReceiverConfig{
					Options: brisk(),
					After: func(ctx context.Context, e doorloom.Event) error {
						time.Sleep(30 * time.Millisecond) // The other replica polls meanwhile.
						return afters.note(ctx, e)
					},
				}
				slow, fast, half := w.bookings(cfg), ahead.bookings(cfg), sized(20, 500)
				w.run(slow)
				stop := w.run(fast)
				want := inOrder(slow.flood("a", 1, half), fast.flood("a", half+1, 2*half))
				within(t, time.Minute, "every After", backlog{}, func() backlog { return w.backlog(slow) })
				stop()
				want = inOrder(want, fast.flood("a", 2*half+1, 2*half+5)) // They are received in the other's future.
				w.awaitBacklog(slow, backlog{})
				require.Equal(t, want, afters.all())
				require.Equal(t, want, w.effectsOf("a")())
			})
		})
	}
}
