package storetest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/store"
)

func (s *suite) heads() map[store.State]store.Head {
	heads := map[store.State]store.Head{}
	for _, h := range must(s.Heads(s.Context(), []int64{s.a}))(s) {
		heads[h.State] = h
	}
	return heads
}

func testClaim(s *suite) {
	s.accept(s.a, "1", "2", "3", "4", "5")
	s.accept(s.b, "b")
	require.ElementsMatch(s, []string{"1", "2"}, payloads(s.claim(want(s.a, store.Ready, 2))))
	heads := s.heads()
	require.EqualValues(s, now+2, heads[store.Ready].Due)
	require.InDelta(s, time.Now().UnixMicro(), heads[store.Claimed].Now, 60e6, "leases are on the database's clock")
	require.Greater(s, heads[store.Claimed].Due, heads[store.Claimed].Now)

	small := want(s.a, store.Ready, 10)
	small.Bytes, small.Now = 1, 1 // A row that is ready is due by any clock.
	require.Equal(s, []string{"3"}, payloads(s.claim(small)))
	require.Empty(s, s.claim(want(s.a, store.Owed, 10)))
	if s.Concurrent() { // Elsewhere there are no dead rows for a floor to pass over.
		above := want(s.a, store.Ready, 10)
		above.Wants[0].Floor = now + 5
		require.Empty(s, s.claim(above))
	}
	require.ElementsMatch(s, []string{"4", "5"}, payloads(s.claimAll(s.a)))
	require.False(s, must(s.Busy(s.Context(), []int64{s.a}, store.Taker{}, false))(s))
	require.True(s, must(s.Busy(s.Context(), []int64{s.a}, store.Taker{}, true))(s))
}

func testExpire(s *suite) {
	s.accept(s.a, "renewed", "held", "dropped", "released")
	rows := map[string]int64{}
	for _, row := range s.claimAll(s.a) {
		rows[row.EventID] = row.ID
	}
	expire := func(owner int64, held ...int64) int64 {
		return must(s.Expire(s.Context(), []int64{s.a}, owner, append([]int64{}, held...)))(s)
	}
	require.Zero(s, expire(other))
	s.exec(`UPDATE oncekit_queue SET due = 1`)
	require.NoError(s, s.Renew(s.Context(), me, []int64{rows["renewed"]}))
	require.NoError(s, s.Renew(s.Context(), other, []int64{rows["dropped"]}))
	require.NoError(s, s.Release(s.Context(), me, store.StageApply, []int64{rows["released"]}, time.Hour))
	require.EqualValues(s, 1, expire(me, rows["held"]))
	require.EqualValues(s, 1, expire(other))
	crashes := map[string]int{}
	for _, row := range s.claimAll(s.a) {
		crashes[row.EventID] = row.Crashes
	}
	require.Equal(s, map[string]int{"dropped": 0, "held": 1}, crashes, "only another owner's death counts")
}

func testWake(s *suite) {
	s.accept(s.a, "e")
	row := s.claimAll(s.a)[0]
	row.Attempts, row.Outages, row.FailingSince = 2, 3, 4
	require.ErrorIs(s, s.Defer(s.Context(), other, &row, store.Deferral{State: store.Parked}), db.ErrNotOwner)
	require.ErrorIs(s, s.SetCrashes(s.Context(), other, &row, 3), db.ErrNotOwner)
	require.NoError(s, s.SetCrashes(s.Context(), me, &row, 3))
	s.fail(row, store.Deferral{State: store.Waiting, Due: now + 10, Reason: "broken"})
	require.Zero(s, must(s.Wake(s.Context(), []int64{s.a}, now+9))(s))
	require.Empty(s, s.claimAll(s.a))
	require.EqualValues(s, 1, must(s.Wake(s.Context(), []int64{s.a}, now+10))(s))
	require.Equal(s, []store.Row{row}, s.claimAll(s.a))
}

func testNeeds(s *suite) {
	s.accept(s.a, "e")
	require.NoError(s, s.Leave(s.Context(), me, store.StageApply, ids(s.claimAll(s.a)), "OnRates", now))
	c := want(s.a, store.Ready, 1)
	c.Recheck = now
	require.Empty(s, s.claim(c))
	require.False(s, must(s.Busy(s.Context(), []int64{s.a}, c.Taker, true))(s))

	c.Recheck = now + 1
	require.NoError(s, s.Leave(s.Context(), me, store.StageApply, ids(s.claim(c)), "OnRates", now+1))
	c.Handlers = []string{"OnRates"}
	require.True(s, must(s.Busy(s.Context(), []int64{s.a}, c.Taker, false))(s))
	require.Len(s, s.claim(c), 1)
}

func testDeclare(s *suite) {
	declare := func() []int64 { return must(s.Declare(s.Context(), []int64{s.a}, []string{"OnRates", "After"}))(s) }
	conditions := func(id string) store.Conditions {
		s.accept(s.a, id)
		_, conditions, err := s.Claim(s.Context(), want(s.a, store.Ready, 1))
		require.NoError(s, err)
		return conditions[s.a]
	}
	age := func() {
		s.exec(`UPDATE oncekit_handlers SET expires = 1`)
		require.NoError(s, s.Lapse(s.Context()))
		require.NoError(s, s.Lapse(s.Context()))
	}
	require.Equal(s, []int64{s.a}, declare())
	require.Empty(s, declare(), "nothing is written while it is fresh")
	require.NoError(s, s.Pause(s.Context(), s.a, now))
	require.Equal(s, store.Conditions{Elsewhere: []string{"OnRates"}, Paused: now}, conditions("1"))
	age()
	require.NotEmpty(s, conditions("2").Elsewhere, "after an outage, its replica has time to renew it")
	require.NotEmpty(s, declare())
	age()
	require.NotEmpty(s, conditions("3").Elsewhere)
	age()
	require.Empty(s, conditions("4").Elsewhere)
}
