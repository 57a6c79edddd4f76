package integration

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/kit"
)

type txStep = func(ctx context.Context, tx *sql.Tx) error

func statements(queries ...string) txStep {
	return func(ctx context.Context, tx *sql.Tx) error {
		for _, query := range queries {
			if _, err := tx.ExecContext(ctx, query); err != nil {
				return err
			}
		}
		return nil
	}
}

func beginFunc(result error) txStep {
	return func(ctx context.Context, _ *sql.Tx) error {
		return doorloom.RawConn(ctx, func(conn *stdlib.Conn) error {
			return pgx.BeginFunc(ctx, conn.Conn(), func(pgx.Tx) error { return result })
		})
	}
}

// endings are the ways for a handler to end its transaction.
func endings(postgres bool) map[string]txStep {
	all := map[string]txStep{
		"tx.Commit":       func(_ context.Context, tx *sql.Tx) error { return tx.Commit() },
		"tx.Rollback":     func(_ context.Context, tx *sql.Tx) error { return tx.Rollback() },
		"COMMIT":          statements("COMMIT"),
		"END":             statements("END"),
		"ROLLBACK":        statements("ROLLBACK"),
		"COMMIT; BEGIN":   statements("COMMIT; BEGIN"),
		"ROLLBACK; BEGIN": statements("ROLLBACK; BEGIN"),
		"fatal SQL error": statements("INSERT INTO fragile VALUES (1), (1)"),
	}
	if postgres {
		all["COMMIT AND CHAIN"], all["ROLLBACK AND CHAIN"] = statements("COMMIT AND CHAIN"), statements("ROLLBACK AND CHAIN")
		all["BeginFunc"], all["BeginFunc that fails"] = beginFunc(nil), beginFunc(errBroken)
	}
	return all
}

// sequels are what the handler does next, given the ending's error and a further write.
var sequels = map[string]func(ctx context.Context, tx *sql.Tx, ended error, write func() error) error{
	"returns": func(_ context.Context, _ *sql.Tx, ended error, _ func() error) error { return ended },
	"writes": func(_ context.Context, _ *sql.Tx, _ error, write func() error) error {
		_ = write()
		return nil
	},
	"writes and fails": func(_ context.Context, _ *sql.Tx, ended error, write func() error) error {
		_ = write()
		return cmp.Or(ended, errBroken)
	},
	"writes and begins": func(ctx context.Context, tx *sql.Tx, _ error, write func() error) error {
		_ = write()
		_ = statements("BEGIN")(ctx, tx)
		return nil
	},
	"writes and meets an SQL error": func(ctx context.Context, tx *sql.Tx, _ error, write func() error) error {
		_ = write()
		return statements("INSERT INTO effects VALUES (NULL)")(ctx, tx)
	},
}

func TestHandlerThatEndsItsTransactionDoublesNothingAndParksNoNeighbour(t *testing.T) {
	t.Parallel()
	for mode, alone := range map[string]bool{"in a batch": false, "alone": true} {
		t.Run(mode, func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				fragile := `CREATE TABLE fragile (n integer UNIQUE ON CONFLICT ROLLBACK)`
				if w.d.IsPostgres() {
					fragile = `CREATE TABLE fragile (n integer UNIQUE)`
				}
				w.exec(fragile)
				pool, accounts := w.pool(), 0
				for name, end := range endings(w.d.IsPostgres()) {
					for then, sequel := range sequels {
						accounts++
						t.Run(name+", "+then, func(t *testing.T) {
							if !w.d.IsPostgres() && then == "writes and meets an SQL error" && (name == "ROLLBACK" || name == "fatal SQL error") {
								t.Skip("a known limit: SQLite shows no difference between this and one error that rolls back by itself")
							}
							w, account := *w, fmt.Sprint("x", accounts)
							w.t = t
							w.misbehave(pool, account, alone, func(ctx context.Context, tx *sql.Tx) error {
								return sequel(ctx, tx, end(ctx, tx), func() error { return addEffect(ctx, tx, account+"-further") })
							})
						})
					}
				}
			})
		})
	}
}

// misbehave has the fourth of six events do misdeed after its write. An operator retries what
// is left, once as it is and once with the handler mended.
func (w *world) misbehave(pool *sql.DB, account string, alone bool, misdeed txStep) {
	t, culprit, options := w.t, account+"-4", brisk()
	options.TxPerEvent = alone
	var mended atomic.Bool
	b := w.bookings(doorloom.ReceiverConfig{DB: pool, Options: options, OnBooking: on(culprit, func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
		if mended.Load() {
			return nil
		}
		return misdeed(ctx, tx)
	})})
	hook := b.add(account)
	var neighbours []string
	for n := 1; n <= 6; n++ {
		require.Equal(t, http.StatusOK, w.post(hook, bookingOf(account, n)))
		if n != 4 {
			neighbours = append(neighbours, fmt.Sprint(account, "-", n))
		}
	}
	stop := w.run(b)
	w.rest(b)
	stop()
	for round := range 3 {
		effects := w.effectsOf(account)()
		require.Equal(t, slices.Compact(slices.Clone(effects)), effects, "doubled in round %d", round)
		require.Subset(t, effects, neighbours)
		for _, parked := range w.parked(b) {
			require.Equal(t, culprit, parked.EventID)
		}
		mended.Store(round > 0)
		w.changed(b.RetryAll(t.Context(), kit.Filter{}))
		_ = w.tryDrain(b) // It returns the handler's failure, if there is one.
	}
	if left := w.backlog(b); left != (backlog{}) {
		assert.Equal(t, backlog{Parked: 1, InDoubt: 1}, left)
		assert.Contains(t, w.lookUp(b, culprit).Reason, "may not commit or roll back")
		return
	}
	assert.Contains(t, w.effectsOf(account)(), culprit, "it is finished, so its change is committed")
}

func TestHandlerMayUseSavepoints(t *testing.T) {
	t.Parallel()
	eachWorld(t, func(t *testing.T, w *world) {
		undone := statements("SAVEPOINT mine", "INSERT INTO effects VALUES ('a-undone')", "ROLLBACK TO mine", "RELEASE mine")
		b := w.bookings(doorloom.ReceiverConfig{OnBooking: func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error { return undone(ctx, tx) }})
		want := b.flood("a", 1, 20)
		w.run(b)
		w.awaitBacklog(b, backlog{})
		require.Equal(t, want, w.effectsOf("a")())
	})
}
