package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
)

// webhookJob keeps the payload as a string, which River need not look into.
type webhookJob struct {
	EventID string `json:"event_id" river:"unique"`
	Payload string `json:"payload"`
}

func (webhookJob) Kind() string { return "webhook" }

var (
	uniqueByEvent = &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}
	riverLogger   = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
)

// A riverQueue is River on one database, whatever its type of transaction.
type riverQueue interface {
	// hook returns a webhook endpoint that makes a unique insert.
	hook() (http.Handler, error)
	// fill queues the first n events of f.
	fill(ctx context.Context, f feed, n int) error
	// start works the queue into m, until stop is called.
	start(ctx context.Context, m *mirror, workers int) (stop func() error, err error)
}

type riverOn[Tx any] struct {
	db     *database
	driver riverdriver.Driver[Tx]
	// inserter works no queue. It keeps the default cooldown, under which it sends
	// the fewest notifications.
	inserter *river.Client[Tx]
	// save makes the change and calls complete, in one transaction.
	save func(ctx context.Context, m *mirror, c change, complete func(Tx) error) error
}

// newRiver gives River a native pgx pool on PostgreSQL, where d's own pool then
// serves only the checks.
func newRiver(ctx context.Context, d *database) (riverQueue, error) {
	if !d.isPostgres() {
		return migrateRiver(ctx, d, riversqlite.New(d.DB), func(ctx context.Context, m *mirror, c change, complete func(*sql.Tx) error) error {
			return inTx(ctx, d.DB, func(tx *sql.Tx) error {
				if err := m.save(ctx, tx, c); err != nil {
					return err
				}
				return complete(tx)
			})
		})
	}
	pool, err := connectPgx(ctx, d)
	if err != nil {
		return nil, err
	}
	return migrateRiver(ctx, d, riverpgxv5.New(pool), func(ctx context.Context, m *mirror, c change, complete func(pgx.Tx) error) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			m.enter()
			if _, err := tx.Exec(ctx, upsert, c.id, c.value, c.checksum); err != nil {
				return err
			}
			return complete(tx)
		})
	})
}

func connectPgx(ctx context.Context, d *database) (*pgxpool.Pool, error) {
	cfg, err := pgxpool.ParseConfig(d.source)
	if err != nil {
		return nil, err
	}
	cfg.MaxConns = poolSize
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	d.onClose(func() error {
		pool.Close()
		return nil
	})
	for range poolSize {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Release()
	}
	return pool, nil
}

func migrateRiver[Tx any](ctx context.Context, d *database, driver riverdriver.Driver[Tx],
	save func(context.Context, *mirror, change, func(Tx) error) error,
) (riverQueue, error) {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: riverLogger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	inserter, err := river.NewClient(driver, &river.Config{Logger: riverLogger})
	return riverOn[Tx]{d, driver, inserter, save}, err
}

func (q riverOn[Tx]) hook() (http.Handler, error) {
	return peerHook(func(ctx context.Context, body []byte) error {
		var event struct {
			ID string `json:"id"`
		}
		if err := json.Unmarshal(body, &event); err != nil {
			return err
		}
		_, err := q.inserter.Insert(ctx, webhookJob{event.ID, string(body)}, uniqueByEvent)
		return err
	})
}

// fill ends by giving the planner the statistics that a queue in use would have.
func (q riverOn[Tx]) fill(ctx context.Context, f feed, n int) error {
	var jobs []river.InsertManyParams
	for sequence := 1; sequence <= n; sequence++ {
		event := f.availability(sequence)
		jobs = append(jobs, river.InsertManyParams{Args: webhookJob{event.id, string(event.body())}, InsertOpts: uniqueByEvent})
	}
	_, err := q.inserter.InsertMany(ctx, jobs)
	if err == nil && q.db.isPostgres() {
		_, err = q.db.ExecContext(ctx, `ANALYZE river_job`)
	}
	return err
}

func (q riverOn[Tx]) start(ctx context.Context, m *mirror, workers int) (func() error, error) {
	bundle := river.NewWorkers()
	river.AddWorker(bundle, river.WorkFunc(func(ctx context.Context, job *river.Job[webhookJob]) error {
		var event peerEvent[peerAvailability]
		if err := json.Unmarshal([]byte(job.Args.Payload), &event); err != nil {
			return err
		}
		return q.save(ctx, m, event.change(event.Data.Dates), func(tx Tx) error {
			_, err := river.JobCompleteTx[riverdriver.Driver[Tx]](ctx, tx, job)
			return err
		})
	}))
	client, err := river.NewClient(q.driver, &river.Config{
		FetchCooldown: time.Millisecond,
		Logger:        riverLogger,
		Queues:        map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}},
		Workers:       bundle,
	})
	if err != nil {
		return nil, err
	}
	return func() error { return client.Stop(context.WithoutCancel(ctx)) }, client.Start(ctx)
}

func expectRiverJobs(ctx context.Context, d *database, state string, want int) error {
	var got int
	err := d.QueryRowContext(ctx, `SELECT count(*) FROM river_job WHERE state = $1`, state).Scan(&got)
	return errors.Join(err, expect(state+" jobs", got, want))
}
