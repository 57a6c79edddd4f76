package storetest

import (
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

func sequenced(account, sequence int64, id string) store.Entry {
	return store.Entry{Account: account, Ref: store.SequenceRef(sequence), EventID: id, Payload: []byte(id)}
}

func testFates(s *suite) {
	entries := []store.Entry{
		sequenced(s.a, 1, "one"), sequenced(s.a, 1, "one"), sequenced(s.a, 1, "rival"), sequenced(s.a, 1, "rival"), sequenced(s.a, 1, ""),
		sequenced(s.a, 2, ""), sequenced(s.a, 2, "two"), sequenced(s.b, 1, "b"), sequenced(s.a+s.b, 1, "nobody's"),
	}
	fates := []store.Fate{
		store.Queued, store.Duplicate, store.Clashed, store.Duplicate, store.Duplicate,
		store.Queued, store.Duplicate, store.Queued, store.Orphaned,
	}
	require.ElementsMatch(s, fates, must(s.Accept(entries, now))(s))
	for i, e := range entries { // One at a time, as a lone delivery goes.
		e.Ref = store.SequenceRef(store.SequenceOf(e.Ref) + 10)
		require.Equal(s, fates[i:i+1], must(s.Accept([]store.Entry{e}, now))(s), i)
	}
	require.ElementsMatch(s, []string{"one", "", "one", ""}, payloads(s.claimAll(s.a)))
	require.Equal(s, []kit.State{kit.StateParked, kit.StateParked}, s.states("rival"))
	require.Equal(s, []int64{2, 11}, must(s.Sequences(s.Context(), s.a, 1, 2))(s))
	require.Equal(s, []int64{1, 2, 11, 12}, must(s.Unapplied(s.Context(), s.a))(s))
	require.EqualValues(s, 12, must(s.Accounts(s.Context(), []int64{s.a}))(s)[0].Highest)
	require.Len(s, must(s.Lookup(s.Context(), []int64{s.a}, "2", 2))(s), 1, "an event with no id is found by its sequence")
}

func testBytes(s *suite) {
	const text = `a'b"c\d,{e} NULL %_ é`
	e := store.Entry{Account: s.a, Ref: "i" + text, EventID: text, Type: text, Trace: text, Payload: []byte("\x00\xff\\x\"")}
	empty := store.Entry{Account: s.a, Ref: "iNULL", EventID: "NULL", Payload: []byte{}}
	must(s.Accept([]store.Entry{e, empty}, now))(s)
	rows := s.claimAll(s.a)
	require.Len(s, rows, 2)
	for _, row := range rows {
		if row.EventID == "NULL" {
			require.Empty(s, row.Payload)
			continue
		}
		require.Equal(s, []string{e.Ref, text, text, text, string(e.Payload)}, []string{row.Ref, row.EventID, row.Type, row.Trace, string(row.Payload)})
	}
	require.NoError(s, s.record(store.Record{Owner: me, Created: []store.Mark{{Key: text, Data: e.Payload}}}))
	require.Equal(s, e.Payload, must(s.Marks(s.Context(), s.a, []string{text, "none"}))(s)[text])
	require.Empty(s, must(s.Unapplied(s.Context(), s.a))(s), "they have no sequences")
}

func testProgress(s *suite) {
	l := store.Lease{Account: s.a, Runner: me}
	task := store.Entry{Account: s.a, Ref: store.TaskRefs + "x", Payload: []byte("task")}
	advance := func(from, to string, entries ...store.Entry) error {
		_, err := s.Advance(s.Context(), entries, now, store.Progress{Lease: l, Old: from, New: to})
		return err
	}
	require.ErrorIs(s, advance("", "1", task, event(s.a, "unleased")), db.ErrNotOwner)
	s.takeLease(l)
	require.NoError(s, advance("", "1", task, event(s.a, "e")))
	require.NoError(s, advance("1", "2", task))
	require.NoError(s, advance("2", "3"))
	require.ErrorIs(s, advance("4", "5", event(s.a, "after a failover")), db.ErrNotOwner)
	require.ErrorIs(s, advance("4", "5"), db.ErrNotOwner)
	require.Equal(s, "3", must(s.Accounts(s.Context(), []int64{s.a}))(s)[0].Progress)
	require.ElementsMatch(s, []string{"task", "task", "e"}, payloads(s.claimAll(s.a)))
}

func (s *suite) takeLease(l store.Lease) bool {
	_, taken, err := s.TakeLease(s.Context(), l)
	require.NoError(s, err)
	return taken
}

func testLease(s *suite) {
	first, second := store.Lease{Account: s.a, Runner: me}, store.Lease{Account: s.a, Runner: other}
	require.True(s, s.takeLease(first))
	require.False(s, s.takeLease(second))
	s.exec(`UPDATE oncekit_accounts SET lease = 1`)
	require.NoError(s, s.RenewLease(s.Context(), first))
	require.False(s, s.takeLease(second))
	s.exec(`UPDATE oncekit_accounts SET lease = 1`)
	require.True(s, s.takeLease(second))

	ended := store.Account{ID: s.a, Recovered: 5, Failure: "why", NextCatchUp: 7, Failures: 2, Paused: 9, Swept: now}
	require.NoError(s, s.EndLease(s.Context(), second, ended))
	require.NoError(s, s.EndLease(s.Context(), first, store.Account{}))
	require.NoError(s, s.Pause(s.Context(), s.a, 9))
	require.NoError(s, s.Pause(s.Context(), s.a, 8))
	require.Equal(s, ended, must(s.AddAccount(s.Context(), "vendor", "a", mine, now+1))(s))
	require.True(s, s.takeLease(first))
}

// testIDs puts the tables and the sequence back as they were, which is what a standby that lags does.
func testIDs(s *suite) {
	add := func() (account, row int64) {
		if s.Concurrent() {
			s.exec(`ALTER SEQUENCE oncekit_ids RESTART`)
		}
		account = s.account("c")
		s.accept(account, "e")
		row = s.claimAll(account)[0].ID
		s.exec(`DELETE FROM oncekit_queue`)
		s.exec(`DELETE FROM oncekit_accounts WHERE name = 'c'`)
		return account, row
	}
	account, row := add()
	laterAccount, laterRow := add()
	require.Greater(s, laterAccount, account)
	require.Greater(s, laterRow, row)
}

func testSweep(s *suite) {
	const day = 24 * 3600e6
	s.accept(s.a, "early", "late", "pending")
	must(s.Accept([]store.Entry{sequenced(s.a, 7, "sequenced")}, now+9))(s)
	rows := s.claimAll(s.a)
	finish := func(id string, at int64) {
		for _, row := range rows {
			if row.EventID == id {
				require.NoError(s, s.record(store.Record{Owner: me, Now: at, Done: []store.Done{{ID: row.ID, Outcome: kit.StateStale}}}))
			}
		}
	}
	finish("early", now)
	finish("sequenced", now)
	finish("late", now+2*day)
	require.Zero(s, must(s.Sweep(s.Context(), store.Account{ID: s.a}, false, now+day, now+3*day))(s))
	require.Empty(s, s.states("early"))
	require.Equal(s, []int{3, 2}, []int{s.count("oncekit_seen"), s.count("oncekit_outcomes")})
	require.EqualValues(s, 7, must(s.Sweep(s.Context(), store.Account{ID: s.a}, true, now+day, now+3*day))(s))
	require.Equal(s, []kit.State{kit.StateStale, kit.StatePending}, append(s.states("late"), s.states("pending")...))
	require.Equal(s, store.Account{ID: s.a, Swept: now + 3*day, Forgotten: 7}, must(s.Accounts(s.Context(), []int64{s.a}))(s)[0].Account)
}
