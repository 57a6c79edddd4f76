// Package storetest is the conformance suite of the inbox's store, which every database and driver must pass.
package storetest

import (
	"database/sql"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/db/known"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

// Run runs the suite. Open returns a pool on a new, empty database.
func Run(t *testing.T, open func(*testing.T) *sql.DB) {
	for name, test := range map[string]func(*suite){
		"each entry gets its fate":                     testFates,
		"text and bytes come back as they went":        testBytes,
		"progress and entries are saved together":      testProgress,
		"a catch-up lease has one holder":              testLease,
		"claims are exclusive, ordered and bounded":    testClaim,
		"only a lease that is over is taken":           testExpire,
		"a failed row waits until it is woken":         testWake,
		"a row that needs a handler is left to it":     testNeeds,
		"declarations last until they lapse":           testDeclare,
		"a record is written only by the owner":        testRecord,
		"After is noted as begun once":                 testAfter,
		"tasks of one record run one at a time":        testOrderedTasks,
		"locked marks are passed over":                 testLockedMarks,
		"marks are edited in the caller's transaction": testEditMarks,
		"ids are never given out twice":                testIDs,
		"filters select, count and group alike":        testFilters,
		"bulk actions reach every row once":            testBulk,
		"the sweep forgets only what is over and old":  testSweep,
		"erasing leaves nothing, and stops new rows":   testErase,
	} {
		t.Run(name, func(t *testing.T) {
			s := &suite{T: t, pool: open(t)}
			d, dialect, err := known.Open(t.Context(), s.pool, true)
			require.NoError(t, err)
			s.Store = store.New(d, dialect.Inbox())
			s.a, s.b = s.account("a"), s.account("b")
			test(s)
		})
	}
}

const (
	now       = 1_790_000_000_000_000
	me, other = 11, 13
)

var mine = []string{"OnBooking", "After"}

// suite is a store with two accounts.
type suite struct {
	*testing.T
	*store.Store
	pool *sql.DB
	a, b int64
}

// must returns a value, or fails the test.
func must[T any](value T, err error) func(*suite) T {
	return func(s *suite) T {
		s.Helper()
		require.NoError(s, err)
		return value
	}
}

// Name resolves that both the test and the store have one.
func (s *suite) Name() string { return s.T.Name() }

func (s *suite) account(name string) int64 {
	return must(s.AddAccount(s.Context(), "vendor", name, mine, now))(s).ID
}

func (s *suite) exec(query string) { must(s.pool.ExecContext(s.Context(), query))(s) }

func (s *suite) count(table string) (n int) {
	require.NoError(s, s.pool.QueryRowContext(s.Context(), "SELECT count(*) FROM "+table).Scan(&n))
	return n
}

func event(account int64, id string) store.Entry {
	return store.Entry{Account: account, Ref: store.IDRefs + id, EventID: id, Type: "thing.changed", Payload: []byte(id)}
}

// accept queues events, each a microsecond after the one before.
func (s *suite) accept(account int64, ids ...string) {
	for i, id := range ids {
		must(s.Accept([]store.Entry{event(account, id)}, now+int64(i)))(s)
	}
}

func want(account int64, state store.State, limit int) store.Claim {
	return store.Claim{
		Wants: []store.Want{{Account: account, State: state, Floor: math.MinInt64, Limit: limit}},
		Taker: store.Taker{Handlers: mine}, Owner: me, Now: now, Bytes: 1 << 20,
	}
}

func (s *suite) claim(c store.Claim) []store.Row {
	s.Helper()
	rows, _, err := s.Claim(s.Context(), c)
	require.NoError(s, err)
	return rows
}

func (s *suite) claimAll(account int64) []store.Row { return s.claim(want(account, store.Ready, 5000)) }

func (s *suite) record(r store.Record) error {
	r.Account, r.Now = s.a, max(r.Now, now)
	return s.Write(s.Context(), func(q db.Session) error { return s.Record(q, r) })
}

func (s *suite) fail(row store.Row, d store.Deferral) {
	s.Helper()
	require.NoError(s, s.Defer(s.Context(), me, &row, d))
}

func (s *suite) filter(f kit.Filter) store.Filter {
	return store.Filter{Filter: f, Accounts: []int64{s.a}}
}

func (s *suite) states(id string) []kit.State {
	items := must(s.Lookup(s.Context(), []int64{s.a}, id, 0))(s)
	return db.Column(items, func(i *store.Item) kit.State { return i.State })
}

func payloads(rows []store.Row) []string {
	return db.Column(rows, func(r *store.Row) string { return string(r.Payload) })
}

func ids(rows []store.Row) []int64 { return db.Column(rows, func(r *store.Row) int64 { return r.ID }) }
