package catchup

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/inboxtest"
	"github.com/oncekit/oncekit/internal/lease"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
)

type source struct {
	inboxtest.Source
	catchUp func(context.Context, *Run) error
}

func (source) CallsVendor() bool                           { return true }
func (s source) CatchUp(ctx context.Context, r *Run) error { return s.catchUp(ctx, r) }

// counting returns a source that counts its catch-ups by account, and then does what then does.
func counting(runs *inboxtest.Tally, then func(context.Context, *Run) error) source {
	return source{catchUp: func(ctx context.Context, r *Run) error {
		runs.Add(r.Name)
		if then == nil {
			return nil
		}
		return then(ctx, r)
	}}
}

func inBubble(t *testing.T, test func(t *testing.T, d testdb.Database)) {
	synctest.Test(t, func(t *testing.T) { test(t, testdb.SQLite(t)) })
}

func schedule(r *inboxtest.Replica) { r.Start(func(ctx context.Context) { Schedule(ctx, r.Set) }) }

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAccountsThatStartTogetherAreSpread(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		var runs inboxtest.Tally
		r := inboxtest.NewReplica(t, d)
		for _, name := range inboxtest.Numbered("a", 200) {
			r.Serve(name, counting(&runs, nil))
		}
		schedule(r)
		before := 0
		for range 65 {
			pass(time.Second)
			require.LessOrEqual(t, len(runs.All())-before, 2*minRate)
			before = len(runs.All())
		}
		require.Greater(t, before, 300, "all have run once, and most twice")
	})
}

func TestGapIsListedAtOnceWhileOtherAccountsHang(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		var runs inboxtest.Tally
		r := inboxtest.NewReplica(t, d)
		for _, name := range inboxtest.Numbered("hung", 100) {
			r.Serve(name, counting(&runs, func(ctx context.Context, _ *Run) error {
				<-ctx.Done()
				return ctx.Err()
			}))
		}
		schedule(r)
		pass(time.Second)
		r.Serve("healthy", counting(&runs, nil)).Gap.Store(true)
		account.Signal(r.Nudge)
		pass(tick)
		require.Positive(t, runs.Of("healthy"))
		pass(10 * time.Second)
		require.GreaterOrEqual(t, len(runs.All()), 101, "those that hang hold no place")
	})
}

func TestReplicasShareOneSchedule(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		var runs inboxtest.Tally
		for range 3 {
			r := inboxtest.NewReplica(t, d)
			r.Serve("a", counting(&runs, nil))
			schedule(r)
		}
		pass(10 * time.Second)
		atStart := runs.Of("a")
		pass(10 * time.Minute)
		require.InDelta(t, 11, runs.Of("a")-atStart, 2)
	})
}

func TestLongCatchUpKeepsItsLease(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		var order inboxtest.Tally
		first, second := inboxtest.NewReplica(t, d), inboxtest.NewReplica(t, d)
		a, b := first.Serve("a", source{}), second.Serve("a", source{})
		first.Start(func(ctx context.Context) {
			_ = Do(ctx, a, func(context.Context, *Run) error {
				time.Sleep(3 * lease.Length)
				order.Add("first")
				return nil
			})
		})
		pass(time.Second)
		require.NoError(t, Do(t.Context(), b, func(context.Context, *Run) error {
			order.Add("second")
			return nil
		}))
		require.Equal(t, []string{"first", "second"}, order.All())
	})
}

func TestOnceObeysTheStoredIntervalBackoffAndRetryAfter(t *testing.T) {
	for name, c := range map[string]struct {
		err         error
		soon, later time.Duration
	}{
		"success":     {nil, 40 * time.Second, time.Minute},
		"failure":     {errors.New("broken"), 400 * time.Millisecond, time.Second},
		"Retry-After": {&kit.Error{RetryAfter: time.Hour}, 59 * time.Minute, 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, d testdb.Database) {
				var runs inboxtest.Tally
				runsAfter := func(wait time.Duration) int {
					time.Sleep(wait)
					r := inboxtest.NewReplica(t, d) // Each is a new process.
					r.Serve("a", counting(&runs, func(context.Context, *Run) error { return c.err }))
					require.NoError(t, Once(t.Context(), r.Set))
					return runs.Of("a")
				}
				require.Equal(t, []int{1, 1, 2}, []int{runsAfter(0), runsAfter(c.soon), runsAfter(c.later)})
			})
		})
	}
}

func TestProgressIsNotSavedOverADatabaseThatWentBack(t *testing.T) {
	r := inboxtest.NewReplica(t, testdb.SQLite(t))
	a := r.Serve("a", source{})
	err := Do(t.Context(), a, func(ctx context.Context, run *Run) error {
		require.NoError(t, run.Queue(ctx, nil, "page 1", false))
		_, err := r.Pool.Exec(`UPDATE oncekit_accounts SET progress = ''`)
		require.NoError(t, err)
		return run.Queue(ctx, nil, "page 2", false)
	})
	require.Error(t, err)
	progress, err := a.Progress(t.Context())
	require.NoError(t, err)
	require.Empty(t, progress)
}
