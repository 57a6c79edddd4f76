package main

import (
	"context"
	"errors"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/store"
)

// withHistory accepts and applies n events a round, on a receiver that has
// already finished this many. The database is filled once, for all rounds.
func withHistory(e engine, name string, finished, n int) *side {
	d, done := &database{engine: e}, 0
	var app doorloomApp
	return &side{name: name, n: n, close: d.Close, run: func(ctx context.Context, n int) (got sample, err error) {
		if done == 0 {
			if app, err = seedHistory(ctx, d, finished); err != nil {
				return nil, err
			}
		}
		after := finished + done
		done += n
		return app.apply(ctx, timedWithHeap, n, tallyOf(finished, done, small.nights), func(ctx context.Context) error {
			return inParallel(ctx, senders, n, func(ctx context.Context, i int) error { return small.delivery(after+1+i).to(ctx, app.hook) })
		})
	}}
}

// seedHistory writes what finished events leave behind, and has a catch-up move
// the cursor over them.
func seedHistory(ctx context.Context, d *database, finished int) (app doorloomApp, err error) {
	if err := d.open(ctx, poolSize); err != nil {
		return app, err
	}
	if app, err = newDoorloomApp(ctx, d); err != nil {
		return app, err
	}
	// The event ids are those that eventID makes.
	if _, err := d.ExecContext(ctx, either(d.engine,
		`INSERT INTO oncekit_seen (account, ref, event_id, at)
		SELECT id, $1 || lpad(n::text, 19, '0'), 'evt_' || lpad(to_hex(n * 2654435761 % 4294967296), 8, '0'), $2
		FROM oncekit_accounts, generate_series(1, $3::bigint) n`,
		`INSERT INTO oncekit_seen (account, ref, event_id, at)
		WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < $3)
		SELECT id, $1 || printf('%019d', n), printf('evt_%08x', n * 2654435761 % 4294967296), $2 FROM oncekit_accounts, series`),
		store.SequenceRefs, time.Now().UnixMicro(), finished); err != nil {
		return app, err
	}
	// Upkeep that a long history has already had would otherwise fall in a round.
	if _, err := d.ExecContext(ctx, either(d.engine, `VACUUM ANALYZE oncekit_seen`, `PRAGMA wal_checkpoint(TRUNCATE)`)); err != nil {
		return app, err
	}
	if err := app.catchUp(ctx, d, small, finished); err != nil {
		return app, err
	}
	// The rows are right only if the receiver takes their events for repeats.
	if err := errors.Join(small.delivery(1).to(ctx, app.hook), small.delivery(finished).to(ctx, app.hook)); err != nil {
		return app, err
	}
	return app, expectPending(ctx, app.runner, 0)
}
