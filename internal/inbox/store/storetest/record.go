package storetest

import (
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

func mark(key, data string) []store.Mark { return []store.Mark{{Key: key, Data: []byte(data)}} }

func testRecord(s *suite) {
	s.accept(s.a, "e")
	row := s.claimAll(s.a)[0]
	done := []store.Done{{ID: row.ID, Outcome: kit.StateUnhandled}}
	for _, r := range []store.Record{{Done: done}, {Staged: []store.Staged{{ID: row.ID}}}, {Kept: []int64{row.ID}}} {
		r.Owner, r.Created = other, mark("k", "stolen")
		require.ErrorIs(s, s.record(r), db.ErrNotOwner)
	}
	require.Zero(s, s.count("oncekit_marks")+s.count("oncekit_outcomes"))
	require.NoError(s, s.record(store.Record{Owner: me, Kept: []int64{row.ID}, Created: mark("k/1", "1")}))
	require.NoError(s, s.record(store.Record{Owner: me, Done: done, Changed: mark("k/1", "2")}))
	require.ErrorIs(s, s.record(store.Record{Owner: me, Done: done}), db.ErrNotOwner)
	require.Equal(s, mark("k/1", "2"), must(s.MarksBetween(s.Context(), s.a, "k/", "k0", 9))(s))
	require.Equal(s, []kit.State{kit.StateUnhandled}, s.states("e"))
	require.Zero(s, s.count("oncekit_queue"))
}

func testAfter(s *suite) {
	s.accept(s.a, "e")
	applied := s.claimAll(s.a)[0]
	require.NoError(s, s.record(store.Record{Owner: me, Staged: []store.Staged{{ID: applied.ID, Needs: "After", Note: []byte("note")}}}))
	require.Empty(s, s.claimAll(s.a))
	claimAt := func(at int64, handlers ...string) store.Row {
		c := want(s.a, store.Owed, 1)
		c.Now, c.Taker = at, store.Taker{Handlers: handlers, Recheck: at}
		row := s.claim(c)[0]
		require.NoError(s, s.Leave(s.Context(), me, store.StageAfter, []int64{row.ID}, "After", now))
		return row
	}
	claimAt(now+1, "OnRates") // It cannot run it.
	claimAt(now+2, "After")
	row := claimAt(now+3, "After")
	require.Equal(s, []any{int64(now + 2), "note", store.StageAfter}, []any{row.Began, string(row.Note), row.Stage})
	require.Equal(s, []kit.State{kit.StatePending}, s.states("e"))

	s.claim(want(s.a, store.Owed, 1))
	require.ErrorIs(s, s.Defer(s.Context(), me, &applied, store.Deferral{State: store.Parked}), db.ErrNotOwner, "it is past that stage")
	require.ErrorIs(s, s.Finish(s.Context(), other, row.ID), db.ErrNotOwner)
	require.Equal(s, 1, s.count("oncekit_queue"))
	require.NoError(s, s.Finish(s.Context(), me, row.ID))
	require.Equal(s, []kit.State{kit.StateApplied}, s.states("e"))
}

func testOrderedTasks(s *suite) {
	queue := func(record, payload string) {
		require.NoError(s, s.record(store.Record{Tasks: []store.Task{{Stage: store.StageAfter, Needs: "After", Record: record, Payload: []byte(payload)}}}))
	}
	claim := func() []store.Row { return s.claim(want(s.a, store.Owed, 10)) }
	queue("p", "v1")
	first := claim()
	queue("p", "v2")
	queue("p", "v3")
	queue("q", "other")
	require.Equal(s, []string{"other"}, payloads(claim()), "v1 is under way")
	s.fail(first[0], store.Deferral{State: store.Waiting, Due: now})
	must(s.Wake(s.Context(), []int64{s.a}, now))(s)
	again := claim()
	require.Equal(s, []string{"v1"}, payloads(again), "the oldest goes first, alone")
	require.NoError(s, s.Finish(s.Context(), me, again[0].ID))
	require.Equal(s, []string{"v3"}, payloads(claim()), "v2 was replaced")

	require.NoError(s, s.record(store.Record{Tasks: []store.Task{{Payload: []byte("to apply")}}}))
	require.Equal(s, []string{"to apply"}, payloads(s.claimAll(s.a)))
}

func testLockedMarks(s *suite) {
	require.NoError(s, s.record(store.Record{Created: append(mark("x", "1"), mark("y", "")...)}))
	lock := func(q db.Session, keys ...string) store.Locked { return must(s.LockMarks(q, s.a, keys))(s) }
	require.NoError(s, s.Write(s.Context(), func(q db.Session) error {
		require.Equal(s, map[string][]byte{"x": []byte("1")}, lock(q, "x", "z").Marks)
		if !s.Concurrent() {
			return nil
		}
		return s.Write(s.Context(), func(q db.Session) error {
			locked := lock(q, "x", "y", "z")
			require.Equal(s, map[string]bool{"x": true}, locked.Busy)
			require.Len(s, locked.Marks, 1)
			require.Contains(s, locked.Marks, "y")
			return nil
		})
	}))
	if s.Concurrent() {
		require.ErrorIs(s, s.record(store.Record{Created: mark("x", "2")}), store.ErrMarksTaken)
	}
}

func (s *suite) edit(account int64, commit bool) error {
	tx := must(s.pool.BeginTx(s.Context(), nil))(s)
	defer func() { _ = tx.Rollback() }()
	err := s.EditMarks(must(s.Join(s.Context(), tx))(s), account, []string{"k"}, func(marks map[string][]byte) ([]store.Mark, error) {
		return mark("k", string(marks["k"])+"+"), nil
	})
	if err == nil && commit {
		err = tx.Commit()
	}
	return err
}

func testEditMarks(s *suite) {
	for _, commit := range []bool{true, false, true} {
		require.NoError(s, s.edit(s.a, commit))
	}
	require.Equal(s, "++", string(must(s.Marks(s.Context(), s.a, []string{"k"}))(s)["k"]))
	_, err := s.Join(s.Context(), s.pool)
	require.ErrorContains(s, err, "not a transaction")
}
