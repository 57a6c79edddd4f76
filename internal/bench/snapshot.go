package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

const (
	// riverWindow is how long River works on the backlog, which would take it minutes. Its time per
	// event is that of this first part, in which it has the fewest dead rows to pass over.
	riverWindow     = 15 * time.Second
	snapshotWorkers = 1024
)

// snapshotJobs are for PostgreSQL, where an open snapshot keeps every finished row in the indexes.
func snapshotJobs(s settings) []job {
	e, n := s.engines()[0], s.pick(200_000, 100_000)
	return []job{once(compare(fmt.Sprint("snapshot/postgres/", n), target{faster, 3},
		e.on(ours, n, poolSize, underSnapshot(applying{feed: small}.oncekit(timed))),
		e.on("River, 1024 workers", n, poolSize, underSnapshot(riverForAWhile))))}
}

// underSnapshot runs a trial while a connection of another pool holds a snapshot, as a backup does.
func underSnapshot(run trial) trial {
	return func(ctx context.Context, d *database, n int) (got sample, err error) {
		other, err := sql.Open("pgx", d.server)
		if err != nil {
			return nil, err
		}
		defer also(&err, other.Close)
		tx, err := other.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
		if err != nil {
			return nil, err
		}
		defer also(&err, tx.Rollback)
		const horizon = `SELECT backend_xmin::text FROM pg_stat_activity WHERE pid = pg_backend_pid()`
		var before, after string
		if err := tx.QueryRowContext(ctx, horizon).Scan(&before); err != nil {
			return nil, err
		}
		got, err = run(ctx, d, n)
		err = errors.Join(err, tx.QueryRowContext(ctx, horizon).Scan(&after))
		return got, errors.Join(err, expect("the snapshot's horizon", after, before))
	}
}

func riverForAWhile(ctx context.Context, d *database, n int) (sample, error) {
	queue, m, err := newFilledRiver(ctx, d, n, small.job)
	if err != nil {
		return nil, err
	}
	var done tally
	work := func(ctx context.Context) (err error) {
		if err := pause(ctx, riverWindow); err != nil {
			return err
		}
		done, err = m.tally(ctx)
		return err
	}
	got, err := timedPeer(ctx, 1, work, func(ctx context.Context) error { return queue.start(ctx, m, nil, snapshotWorkers) })
	if err != nil {
		return nil, err
	}
	got[perUnit] /= float64(done.applied)
	return got, errors.Join(
		expect("River was at work throughout", done.applied > 0 && done.applied < int64(n), true),
		d.expectCount(ctx, "changes less completed jobs", 0,
			`SELECT (SELECT sum(applied) FROM mirror) - (SELECT count(*) FROM river_job WHERE state = 'completed')`))
}
