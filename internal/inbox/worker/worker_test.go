package worker

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/inboxtest"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/lease"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

// inBubble runs a test on SQLite, in time that passes only when every goroutine waits.
func inBubble(t *testing.T, test func(t *testing.T, d testdb.Database)) {
	synctest.Test(t, func(t *testing.T) { test(t, testdb.SQLite(t)) })
}

func run(t *testing.T, r *inboxtest.Replica) {
	r.Start(func(ctx context.Context) { assert.NoError(t, Run(ctx, r.Set, Forever)) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func owingAfter(string, bool) account.Decision { return account.Decision{After: "After"} }

func handledBy(handle func(ctx context.Context, id string) error) func(string, bool) account.Decision {
	return func(id string, _ bool) account.Decision {
		return account.Decision{Handle: func(ctx context.Context, _ *sql.Tx) error { return handle(ctx, id) }}
	}
}

// ahead is a clock that is ten seconds fast.
type ahead struct{ timing.System }

func (ahead) Now() time.Time { return time.Now().Add(10 * time.Second) }

func TestRenewalKeepsALongAfterFromAReplicaWhoseClockIsAhead(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		var runs inboxtest.Tally
		source := inboxtest.Source{Decide: owingAfter, After: func(_ context.Context, id string) error {
			runs.Add(id)
			time.Sleep(5 * lease.Length)
			return nil
		}}
		first, second := inboxtest.NewReplica(t, d), inboxtest.NewReplica(t, d)
		second.Clock = ahead{}
		a := first.Serve("a", source)
		second.Serve("a", source)
		first.Queue(a, "e")
		run(t, first)
		pass(time.Second)
		run(t, second)
		pass(time.Minute)
		require.Equal(t, []string{"e"}, runs.All())
		require.Zero(t, first.Count(a, kit.StatePending))
	})
}

func TestClaimsOfADeadReplicaAreTakenOverWithinFiveSeconds(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		r := inboxtest.NewReplica(t, d)
		a := r.Serve("a", inboxtest.Source{})
		r.Queue(a, "e")
		_, _, err := r.Store.Claim(t.Context(), store.Claim{Wants: []store.Want{{Account: a.ID, Limit: 1}}, Owner: 7, Bytes: 1})
		require.NoError(t, err)
		run(t, r)
		pass(lease.Length - time.Second)
		require.Equal(t, 1, r.Count(a, kit.StatePending))
		pass(2 * time.Second)
		require.Zero(t, r.Count(a, kit.StatePending))
		require.Contains(t, r.Logs(), "taking over")
	})
}

func TestBreakerLetsEventsPassReadsThatHang(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		var applied inboxtest.Tally
		r := inboxtest.NewReplica(t, d)
		a := r.Serve("a", inboxtest.Source{
			Decide: func(id string, _ bool) account.Decision {
				if id == "plain" {
					applied.Add(id)
				}
				return account.Decision{Read: id != "plain"}
			},
			Read: func(ctx context.Context, _ string) error {
				<-ctx.Done()
				return ctx.Err()
			},
		})
		r.MinWait = time.Minute
		r.Queue(a, append(inboxtest.Numbered("stock", heldRows), "plain")...)
		run(t, r)
		pass(5 * time.Second)
		require.Equal(t, 1, applied.Of("plain"))
	})
}

func TestReadsThatAreOnlySlowAreNotTurnedAway(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		r := inboxtest.NewReplica(t, d)
		a := r.Serve("a", inboxtest.Source{
			Decide: func(_ string, hasRead bool) account.Decision { return account.Decision{Read: !hasRead} },
			Read: func(context.Context, string) error {
				time.Sleep(time.Second)
				return nil
			},
		})
		r.Queue(a, inboxtest.Numbered("stock", 10*outsideWidth)...)
		require.NoError(t, Run(t.Context(), r.Set, Drain))
		require.Empty(t, r.Logs())
	})
}

func TestAftersThatHangHoldUpNoChange(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		var applied, afters inboxtest.Tally
		r := inboxtest.NewReplica(t, d)
		a := r.Serve("a", inboxtest.Source{
			Decide: func(id string, _ bool) account.Decision {
				applied.Add(id)
				return account.Decision{After: "After"}
			},
			After: func(ctx context.Context, id string) error {
				afters.Add(id)
				<-ctx.Done()
				return ctx.Err()
			},
		})
		r.Queue(a, inboxtest.Numbered("e", heldRows+100)...)
		run(t, r)
		pass(2 * time.Second)
		require.Len(t, applied.All(), heldRows+100)
		require.Len(t, afters.All(), outsideWidth)
	})
}

func TestSuspectsRunOneAtATimeAndAreChargedOnlyWhileTheyRun(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		r := inboxtest.NewReplica(t, d)
		var runs atomic.Int32
		a := r.Serve("a", inboxtest.Source{After: func(ctx context.Context, _ string) error {
			var charged int
			err := r.Pool.QueryRowContext(ctx, `SELECT count(*) FROM oncekit_queue WHERE crashes > 2`).Scan(&charged)
			assert.Equal(t, 1, charged, "a crash now would count against these")
			runs.Add(1)
			time.Sleep(100 * time.Millisecond)
			return err
		}})
		r.Queue(a, "x", "y", "z")
		_, err := r.Pool.Exec(`UPDATE oncekit_queue SET crashes = 2, stage = 1, state = 1, needs = 'After'`)
		require.NoError(t, err)
		require.NoError(t, Run(t.Context(), r.Set, Drain))
		require.EqualValues(t, 3, runs.Load())
	})
}

func TestFailingEventIsRetriedForThreeDaysAndThenParked(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		r := inboxtest.NewReplica(t, d)
		r.PollInterval, r.MaxWait = time.Hour, 4*time.Hour
		a := r.Serve("a", inboxtest.Source{Decide: handledBy(func(context.Context, string) error { return errors.New("broken") })})
		r.Queue(a, "e")
		for range 2 {
			_ = Run(t.Context(), r.Set, Once)
			require.Equal(t, 1, r.Count(a, kit.StateFailing))
			time.Sleep(handler.Patience/2 + time.Minute)
		}
		require.NoError(t, Run(t.Context(), r.Set, Once))
		require.Equal(t, 1, r.Count(a, kit.StateParked))
	})
}

func TestRunOnceLeavesABackoffAndObeysItsDeadline(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		var runs inboxtest.Tally
		r := inboxtest.NewReplica(t, d)
		a := r.Serve("a", inboxtest.Source{Decide: handledBy(func(ctx context.Context, id string) error {
			runs.Add(id)
			if id == "slow" {
				<-ctx.Done()
			}
			return errors.New("broken")
		})})
		r.Queue(a, "e")
		require.NoError(t, Run(t.Context(), r.Set, Once))
		require.NoError(t, Run(t.Context(), r.Set, Once))
		require.Equal(t, 1, runs.Of("e"))

		r.Queue(a, "slow")
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		began := time.Now()
		require.ErrorIs(t, Run(ctx, r.Set, Once), context.DeadlineExceeded)
		require.Less(t, time.Since(began), time.Second)
		require.Equal(t, 1, r.Count(a, kit.StatePending), "the deadline is no failure of the event's")
	})
}

func TestRetryAfterOfOneReadHoldsTheOthersOnEveryReplica(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		var reads inboxtest.Tally
		source := inboxtest.Source{
			Decide: func(_ string, hasRead bool) account.Decision { return account.Decision{Read: !hasRead} },
			Read: func(_ context.Context, id string) error {
				reads.Add(id)
				if len(reads.All()) == 1 {
					return &kit.Error{Transient: true, RetryAfter: time.Hour}
				}
				return nil
			},
		}
		first, second := inboxtest.NewReplica(t, d), inboxtest.NewReplica(t, d)
		a := first.Serve("a", source)
		second.Serve("a", source)
		first.Queue(a, "limited")
		require.NoError(t, Run(t.Context(), first.Set, Once))
		time.Sleep(59 * time.Minute)
		first.Queue(a, "later")
		require.NoError(t, Run(t.Context(), second.Set, Once))
		require.Len(t, reads.All(), 1)
		time.Sleep(2 * time.Minute)
		require.NoError(t, Run(t.Context(), second.Set, Once))
		require.Len(t, reads.All(), 3)
	})
}

func TestRanksFinishInTheOrderThatTheyWereQueued(t *testing.T) {
	inBubble(t, func(t *testing.T, d testdb.Database) {
		var applied inboxtest.Tally
		r := inboxtest.NewReplica(t, d)
		a := r.Serve("a", inboxtest.Source{
			Rank: func(id string) int { return map[string]int{"parent": 1, "child": 2}[id] },
			Decide: func(id string, hasRead bool) account.Decision {
				if id == "parent" && !hasRead {
					return account.Decision{Read: true}
				}
				applied.Add(id)
				return account.Decision{}
			},
			Read: func(context.Context, string) error {
				time.Sleep(time.Second)
				return nil
			},
		})
		r.Queue(a, "parent", "child", "live")
		require.NoError(t, Run(t.Context(), r.Set, Drain))
		require.Equal(t, []string{"live", "parent", "child"}, applied.All())
	})
}

func TestAccountsNeverShareATransaction(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d testdb.Database) {
		r := inboxtest.NewReplica(t, d)
		r.Workers = 1
		accountsOf := map[*sql.Tx][]string{}
		source := inboxtest.Source{Decide: func(id string, _ bool) account.Decision {
			return account.Decision{Handle: func(_ context.Context, tx *sql.Tx) error {
				accountsOf[tx] = slices.Compact(append(accountsOf[tx], id[:1]))
				return nil
			}}
		}}
		for _, name := range []string{"a", "b", "c"} {
			r.Queue(r.Serve(name, source), inboxtest.Numbered(name, 20)...)
		}
		require.NoError(t, Run(t.Context(), r.Set, Drain))
		require.Less(t, len(accountsOf), 60, "events of one account do share")
		for _, accounts := range accountsOf {
			require.Len(t, accounts, 1)
		}
	})
}

func TestAccountThatFillsItsWorkersLeavesSomeToOthers(t *testing.T) {
	s := newLanes()
	add := func(account int64, ids []string) {
		for _, id := range ids {
			j := &job{Row: store.Row{Account: account}, keys: []string{id}}
			s.hold(j)
			s.push(j)
		}
	}
	add(1, inboxtest.Numbered("e", 100))
	taken := 0
	for place := s.next(8, 2); place >= 0; place = s.next(8, 2) {
		s.take(place, 1)
		taken++
	}
	require.Equal(t, 6, taken)
	add(2, []string{"e"})
	batch, _ := s.take(s.next(8, 2), 1)
	require.EqualValues(t, 2, batch[0].Account)
}

func TestJobsOfOneRecordLeaveTheirLaneInOrderAndTogether(t *testing.T) {
	s := newLanes()
	for i, key := range strings.Fields("p q p p") {
		j := &job{Row: store.Row{ID: int64(i)}, keys: []string{key}}
		s.hold(j)
		s.push(j)
	}
	take := func(limit int) (ids []int64, batch []*job) {
		batch, _ = s.take(0, limit)
		for _, j := range batch {
			ids = append(ids, j.ID)
		}
		return ids, batch
	}
	ids, first := take(2)
	require.Equal(t, []int64{0, 2}, ids)
	ids, _ = take(9)
	require.Equal(t, []int64{1}, ids, "p is in use")
	require.Empty(t, s.turns)
	s.putBack(first)
	ids, _ = take(9)
	require.Equal(t, []int64{0, 2, 3}, ids)
}

// Each claim of a backlog starts where the last one ended. Otherwise, while an old snapshot keeps
// PostgreSQL from clearing finished rows, each would step over all that went before.
func TestNextClaimOfABacklogStartsAtItsFloor(t *testing.T) {
	r := inboxtest.NewReplica(t, testdb.SQLite(t))
	a := r.Serve("a", inboxtest.Source{})
	e := &engine{Set: r.Set, lanes: newLanes(), costs: map[int64]time.Duration{}, claimable: map[queueID]int64{{a.ID, store.Ready}: 0}}
	c, _ := e.nextClaim()
	rows := make([]store.Row, c.Wants[0].Limit)
	for i := range rows {
		rows[i] = store.Row{Account: a.ID, Received: int64(1000 + i)}
	}
	require.True(t, e.expectMore(c, rows))
	c, _ = e.nextClaim()
	require.Equal(t, rows[len(rows)-1].Received, c.Wants[0].Floor)
}
