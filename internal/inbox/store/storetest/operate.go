package storetest

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

func testFilters(s *suite) {
	s.accept(s.a, "p1", "p2", "p3", "failing", "doubt", "pending")
	s.accept(s.b, "b")
	rows := map[string]store.Row{}
	for _, row := range s.claimAll(s.a) {
		rows[row.EventID] = row
	}
	s.fail(rows["p1"], store.Deferral{State: store.Parked, Reason: "room 1 is 100% gone", Cause: "room …", Record: "r"})
	s.fail(rows["p2"], store.Deferral{State: store.Parked, Reason: "room 2", Cause: "room …"})
	s.fail(rows["p3"], store.Deferral{State: store.Parked, Reason: "odd", Record: "q"})
	s.fail(rows["failing"], store.Deferral{State: store.Waiting, Due: now + 50, Reason: "room 3", Record: "r"})
	s.fail(rows["doubt"], store.Deferral{State: store.InDoubt, Reason: "room 4"})

	at := func(n int64) time.Time { return time.UnixMicro(now + n).UTC() }
	for _, c := range []struct {
		kit.Filter
		want []string
	}{
		{kit.Filter{}, []string{"p1", "p2", "p3"}},
		{kit.Filter{State: kit.StateFailing}, []string{"failing"}},
		{kit.Filter{State: kit.StatePending}, []string{"pending"}},
		{kit.Filter{State: kit.StateInDoubt}, []string{"doubt"}},
		{kit.Filter{ID: rows["doubt"].ID}, []string{"doubt"}},
		{kit.Filter{ID: rows["doubt"].ID, State: kit.StateParked}, []string{}},
		{kit.Filter{Reason: "%"}, []string{"p1"}},
		{kit.Filter{Reason: "\x00"}, []string{}},
		{kit.Filter{Cause: "room …", Type: "thing.changed"}, []string{"p1", "p2"}},
		{kit.Filter{Cause: "odd"}, []string{"p3"}},
		{kit.Filter{Type: "thing"}, []string{}},
		{kit.Filter{Since: at(1), Until: at(2)}, []string{"p2"}},
	} {
		items := must(s.List(s.Context(), s.filter(c.Filter), 0, 10, false))(s)
		require.Equal(s, c.want, db.Column(items, func(i *store.Item) string { return i.Ref }), "%+v", c.Filter)
		require.EqualValues(s, len(c.want), must(s.Count(s.Context(), s.filter(c.Filter)))(s))
	}
	require.Equal(s, []kit.Cause{{Text: "room …", Count: 2, Oldest: at(0)}, {Text: "odd", Count: 1, Oldest: at(2)}},
		must(s.Causes(s.Context(), s.filter(kit.Filter{})))(s))
	require.Equal(s, kit.Item{
		ID: rows["failing"].ID, Ref: "failing", Type: "thing.changed", State: kit.StateFailing, Reason: "room 3", CreatedAt: at(3), NextAt: at(50), Body: []byte("failing"),
	}, must(s.List(s.Context(), s.filter(kit.Filter{State: kit.StateFailing}), 0, 1, true))(s)[0].Item)
	page := must(s.List(s.Context(), s.filter(kit.Filter{}), rows["p1"].ID, 1, false))(s)
	require.Equal(s, []any{1, "p2", 0}, []any{len(page), page[0].Ref, len(page[0].Body)})
	require.Equal(s, []store.Tally{{Account: s.a, Pending: 2, Failing: 1, Parked: 4, InDoubt: 1, Oldest: now + 3}},
		must(s.Tallies(s.Context(), []int64{s.a}))(s))
	require.Equal(s, []string{"p1"}, payloads(must(s.Behind(s.Context(), s.a, []string{"r", "z"}, 0, 9))(s)))
}

// many queues more rows than any operation takes in one step.
func (s *suite) many(account int64, reason string) int64 {
	entries := make([]store.Entry, 2100)
	for i := range entries {
		entries[i] = event(account, fmt.Sprint(reason, i))
		entries[i].Reason = reason
	}
	must(s.Accept(entries, now))(s)
	return int64(len(entries))
}

func testBulk(s *suite) {
	n := s.many(s.a, "retry")
	s.many(s.a, "discard")
	require.Equal(s, n, must(s.Conclude(s.Context(), s.filter(kit.Filter{Reason: "discard"}), kit.StateDiscarded, now))(s))
	require.Equal(s, []kit.State{kit.StateDiscarded}, s.states("discard7"))
	require.Equal(s, n, must(s.Requeue(s.Context(), s.filter(kit.Filter{}), now))(s))
	require.Len(s, s.claimAll(s.a), int(n))
	require.Zero(s, must(s.Conclude(s.Context(), s.filter(kit.Filter{State: kit.StatePending}), kit.StateDiscarded, now))(s), "they are claimed")
}

func testErase(s *suite) {
	s.many(s.a, "")
	done := db.Column(s.claim(want(s.a, store.Ready, 50)), func(r *store.Row) store.Done { return store.Done{ID: r.ID, Outcome: kit.StateApplied} })
	require.NoError(s, s.record(store.Record{Owner: me, Done: done, Created: mark("k", "1")}))
	s.accept(s.b, "kept")
	require.NoError(s, s.Erase(s.Context(), "vendor", "a"))

	require.Equal(s, []store.Fate{store.Orphaned}, must(s.Accept([]store.Entry{event(s.a, "late")}, now))(s))
	task := store.Entry{Account: s.a, Ref: store.TaskRefs, Payload: []byte("late")}
	require.Equal(s, []store.Fate{store.Orphaned}, must(s.Accept([]store.Entry{task}, now))(s))
	require.ErrorIs(s, s.edit(s.a, true), store.ErrNoAccount)
	must(s.Declare(s.Context(), []int64{s.a}, mine))(s)
	for table, left := range map[string]int{"accounts": 1, "queue": 1, "seen": 1, "marks": 0, "outcomes": 0, "handlers": len(mine), "erased WHERE name <> ''": 0} {
		require.Equal(s, left, s.count("oncekit_"+table), table)
	}
	require.True(s, must(s.Erased(s.Context(), s.a))(s))
	require.False(s, must(s.Erased(s.Context(), s.b))(s))
	require.NotEqual(s, s.a, s.account("a"))
}
