package simulation

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/testdb"
)

var (
	silent = slog.New(slog.DiscardHandler)
	// receiverOptions allow more attempts than a history has failures, so that a
	// parked event is a fault. The two vendors share the type.
	receiverOptions = doorloom.ReceiverOptions{MaxAttempts: 1000}
	// briefRetries give up soon. A client waits on a clock of its own, since how often it
	// does depends on scheduling, and must not move the vendor's time.
	briefRetries = doorloom.RetryPolicy{MaxAttempts: 3, MinWait: time.Microsecond}
)

// database is shared by the histories of a test, each under an account of its own.
type database struct {
	pools    [2]*sql.DB
	accounts int
}

func newDatabase(t *testing.T, d testdb.Database) *database {
	t.Helper()
	db := &database{pools: [2]*sql.DB{d.Open(t), d.Open(t)}}
	for _, pool := range db.pools {
		pool.SetMaxIdleConns(8)
	}
	for _, statement := range []string{
		`CREATE TABLE facts (account TEXT, name TEXT, value TEXT NOT NULL, PRIMARY KEY (account, name))`,
		`CREATE TABLE effects (account TEXT, name TEXT, times INTEGER NOT NULL, PRIMARY KEY (account, name))`,
	} {
		_, err := db.pools[0].ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	return db
}

// checkReceivers runs property on SQLite and on PostgreSQL.
func checkReceivers(t *testing.T, expected []string, property func(*stage, *database)) {
	t.Helper()
	expected = append(expected, "events repeated", "events lost", "outages", "restarts", "handler errors", "handler panics")
	testdb.Each(t, func(t *testing.T, d testdb.Database) {
		db := newDatabase(t, d)
		n := size{quick: 50, long: 2000}
		if d.IsPostgres() {
			n = size{quick: 15, long: 300}
		}
		check(t, n, expected, func(t *rapid.T, seen *tally) { property(newStage(t, seen), db) })
	})
}

// receiver is what the two vendors' receivers have in common.
type receiver interface {
	Handler(account string) http.Handler
	Drain(context.Context) error
	Stats(context.Context) ([]doorloom.Stats, error)
}

// replicas is the base of a mirror that is two receivers, each with its own pool.
type replicas[R receiver] struct {
	*stage
	db        *database
	account   string
	receivers [2]R
	start     func(*sql.DB) R
	sign      func(body []byte) *http.Request

	mu      sync.Mutex
	failure handlerFailure
}

func (r *replicas[R]) open(s *stage, db *database, start func(*sql.DB) R, sign func([]byte) *http.Request) {
	db.accounts++
	r.stage, r.db, r.account, r.start, r.sign = s, db, "account-"+strconv.Itoa(db.accounts), start, sign
	r.receivers = [2]R{start(db.pools[0]), start(db.pools[1])}
}

func (r *replicas[R]) restart(replica int) {
	r.receivers[replica] = r.start(r.db.pools[replica])
	r.seen.add("restarts")
}

func (r *replicas[R]) accept(replica int, m message) {
	reply := httptest.NewRecorder()
	r.receivers[replica].Handler(r.account).ServeHTTP(reply, r.sign(m.body))
	assert.Equal(r.t, http.StatusOK, reply.Code, "a delivery was refused: %s", reply.Body)
}

func (r *replicas[R]) apply(ctx context.Context, replica int) error {
	return r.receivers[replica].Drain(ctx)
}

// overtake cannot wait for Drain, which waits for the other replica, so it
// watches the queue shrink and come to rest. A wrong guess only makes the race milder.
func (r *replicas[R]) overtake(replica int, deliver func()) (wait func()) {
	before := r.stats(replica).Pending
	deliver()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer cancel()
		_ = r.apply(ctx, replica) // What fails stays queued for the end of the round.
	}()
	for polls, steady, last := 0, 0, int64(-1); polls < 50; polls++ {
		pending := r.stats(replica).Pending
		if steady++; pending != last || pending > before {
			steady, last = 0, pending
		}
		if steady == 4 {
			r.seen.add("races that the other replica applied")
			break
		}
		time.Sleep(time.Millisecond)
	}
	return func() { <-drained }
}

func (r *replicas[R]) stats(replica int) doorloom.Stats {
	all, err := r.receivers[replica].Stats(r.t.Context())
	if err != nil || len(all) != 1 {
		r.t.Errorf("Stats gave %v, %v", all, err)
		return doorloom.Stats{}
	}
	return all[0]
}

func (r *replicas[R]) breakHandlers(failure handlerFailure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failure = failure
}

var errHandler = errors.New("the handler failed after its write")

// write is every handler. It stores facts, removing those that are empty, counts
// effects, and only then fails if it is due to.
func (r *replicas[R]) write(ctx context.Context, tx *sql.Tx, facts state, effects ...string) error {
	for name, value := range facts {
		var err error
		if value == "" {
			_, err = tx.ExecContext(ctx, `DELETE FROM facts WHERE account = $1 AND name = $2`, r.account, name)
		} else {
			_, err = tx.ExecContext(ctx, `INSERT INTO facts VALUES ($1, $2, $3)
				ON CONFLICT (account, name) DO UPDATE SET value = excluded.value`, r.account, name, value)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range effects {
		if _, err := tx.ExecContext(ctx, `INSERT INTO effects VALUES ($1, $2, 1)
			ON CONFLICT (account, name) DO UPDATE SET times = effects.times + 1`, r.account, name); err != nil {
			return err
		}
	}
	return r.failIfDue()
}

func (r *replicas[R]) failIfDue() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure.Skip--; r.failure.Skip >= 0 || r.failure.Times == 0 {
		return nil
	}
	if r.failure.Times--; r.failure.Panic {
		r.seen.add("handler panics")
		panic(errHandler)
	}
	r.seen.add("handler errors")
	return errHandler
}

func (r *replicas[R]) state() state {
	return r.read(`SELECT name, value FROM facts WHERE account = $1`)
}

// effects returns how often each was committed.
func (r *replicas[R]) effects() state {
	return r.read(`SELECT name, times FROM effects WHERE account = $1`)
}

func (r *replicas[R]) read(query string) state {
	rows, err := r.db.pools[0].QueryContext(r.t.Context(), query, r.account)
	require.NoError(r.t, err)
	defer func() { require.NoError(r.t, rows.Close()) }()
	found := state{}
	for rows.Next() {
		var name, value string
		require.NoError(r.t, rows.Scan(&name, &value))
		found[name] = value
	}
	require.NoError(r.t, rows.Err())
	return found
}

// requireIdle checks that nothing is left to do, and returns the account's stats.
func (r *replicas[R]) requireIdle() doorloom.Stats {
	stats := r.stats(0)
	require.Equal(r.t, "0 pending, 0 parked", fmt.Sprintf("%d pending, %d parked", stats.Pending, stats.Parked))
	require.Empty(r.t, stats.CatchUpError)
	return stats
}
