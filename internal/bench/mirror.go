package main

import (
	"context"
	"database/sql"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncekit/oncekit/doorloom"
)

const upsert = `INSERT INTO mirror (id, value, applied, checksum) VALUES ($1, $2, 1, $3) ON CONFLICT (id)
	DO UPDATE SET value = excluded.value, applied = mirror.applied + 1, checksum = mirror.checksum + excluded.checksum`

// A change is the arguments of one upsert.
type change struct{ id, value, checksum int64 }

func changeOf(e doorloom.AvailabilityChanged) change {
	c := change{id: e.Property.ID, checksum: e.Sequence * int64(len(e.Dates))}
	for _, night := range e.Dates {
		c.value += int64(night.AvailableUnits.Or(0))
	}
	return c
}

// A tally sums the committed changes, and so shows one that was lost or repeated.
type tally struct{ applied, checksum int64 }

// tallyOf is that of the n changes after a sequence or id, each of this weight.
func tallyOf(after, n, weight int) tally {
	return tally{int64(n), int64(weight) * int64(n) * int64(2*after+n+1) / 2}
}

// A mirror is the application's table, which every side's handler upserts into.
type mirror struct {
	db     *sql.DB
	upsert *sql.Stmt
	// delay is how long a handler takes inside its transaction, beside the upsert.
	delay time.Duration
	calls atomic.Int64
}

func newMirror(ctx context.Context, d *database) (m *mirror, err error) {
	if _, err := d.ExecContext(ctx, `CREATE TABLE mirror (
		id integer PRIMARY KEY, value bigint NOT NULL, applied bigint NOT NULL, checksum bigint NOT NULL)`); err != nil {
		return nil, err
	}
	m = &mirror{db: d.DB}
	m.upsert, err = d.PrepareContext(ctx, upsert)
	return m, err
}

// enter is the start of every handler.
func (m *mirror) enter() {
	time.Sleep(m.delay)
	m.calls.Add(1)
}

func (m *mirror) save(ctx context.Context, tx *sql.Tx, c change) error {
	m.enter()
	_, err := tx.StmtContext(ctx, m.upsert).ExecContext(ctx, c.id, c.value, c.checksum) //nolint:sqlclosecheck // It closes with tx.
	return err
}

func (m *mirror) savePgx(ctx context.Context, tx pgx.Tx, c change) error {
	m.enter()
	_, err := tx.Exec(ctx, upsert, c.id, c.value, c.checksum)
	return err
}

func (m *mirror) onAvailability(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
	return m.save(ctx, tx, changeOf(e))
}

func (m *mirror) tally(ctx context.Context) (t tally, err error) {
	err = m.db.QueryRowContext(ctx, `SELECT coalesce(sum(applied), 0), coalesce(sum(checksum), 0) FROM mirror`).Scan(&t.applied, &t.checksum)
	return t, err
}

// stallLimit is how long no handler may be called before a change counts as lost.
const stallLimit = 30 * time.Second

// await returns once as many changes as want has are committed, and fails
// unless they are those. It asks the database only when the last is near.
func (m *mirror) await(ctx context.Context, want tally) error {
	var got tally
	calls, moved := int64(0), time.Now()
	err := until(ctx, time.Millisecond, func() (done bool, err error) {
		if now := m.calls.Load(); now > calls {
			calls, moved = now, time.Now()
		}
		stalled := time.Since(moved) > stallLimit
		if calls >= want.applied || stalled {
			got, err = m.tally(ctx)
		}
		return got.applied >= want.applied || stalled, err
	})
	if err != nil {
		return err
	}
	return expect("committed changes", got, want)
}

// awaiting is [mirror.await] as work to time.
func (m *mirror) awaiting(want tally) func(context.Context) error {
	return func(ctx context.Context) error { return m.await(ctx, want) }
}

// saveAlone commits a change with no transaction around it, which saves two round trips.
func (m *mirror) saveAlone(ctx context.Context, c change) error {
	m.enter()
	_, err := m.upsert.ExecContext(ctx, c.id, c.value, c.checksum)
	return err
}
