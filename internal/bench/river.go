package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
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

func (f feed) job(n int) river.JobArgs {
	event := f.availability(n)
	return webhookJob{event.id, string(event.body())}
}

var (
	uniqueByID  = &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}
	riverLogger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
)

// A riverQueue is River on one database, whatever its type of transaction.
type riverQueue interface {
	// hook returns a webhook endpoint that makes a unique insert.
	hook() (http.Handler, error)
	// queue makes a unique InsertTx of each job, in one transaction.
	queue(ctx context.Context, jobs ...river.JobArgs) error
	// fill queues the jobs numbered 1 to n.
	fill(ctx context.Context, n int, job func(n int) river.JobArgs) error
	// start works the queue into m, until the database is closed. Only a billJob needs the vendor.
	start(ctx context.Context, m *mirror, vendor *billVendor, workers int) error
}

type riverOn[Tx any] struct {
	db     *database
	driver riverdriver.Driver[Tx]
	// inserter works no queue. It keeps the default cooldown, under which it sends
	// the fewest notifications.
	inserter *river.Client[Tx]
	inTx     func(context.Context, func(Tx) error) error
	save     func(*mirror, context.Context, Tx, change) error
}

// newRiver gives River a native pgx pool on PostgreSQL, where d's own pool then
// serves only the checks.
func newRiver(ctx context.Context, d *database) (riverQueue, error) {
	if !d.isPostgres() {
		return riverOn[*sql.Tx]{
			db: d, driver: riversqlite.New(d.DB), save: (*mirror).save,
			inTx: func(ctx context.Context, fn func(*sql.Tx) error) error { return inTx(ctx, d.DB, fn) },
		}.migrate(ctx)
	}
	pool, err := connectPgx(ctx, d)
	if err != nil {
		return nil, err
	}
	return riverOn[pgx.Tx]{
		db: d, driver: riverpgxv5.New(pool), save: (*mirror).savePgx,
		inTx: func(ctx context.Context, fn func(pgx.Tx) error) error { return pgx.BeginFunc(ctx, pool, fn) },
	}.migrate(ctx)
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

func (q riverOn[Tx]) migrate(ctx context.Context) (riverQueue, error) {
	migrator, err := rivermigrate.New(q.driver, &rivermigrate.Config{Logger: riverLogger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	q.inserter, err = river.NewClient(q.driver, &river.Config{Logger: riverLogger})
	return q, err
}

func (q riverOn[Tx]) hook() (http.Handler, error) {
	return peerHook(func(ctx context.Context, body []byte) error {
		var event struct {
			ID string `json:"id"`
		}
		if err := json.Unmarshal(body, &event); err != nil {
			return err
		}
		_, err := q.inserter.Insert(ctx, webhookJob{event.ID, string(body)}, uniqueByID)
		return err
	})
}

func (q riverOn[Tx]) queue(ctx context.Context, jobs ...river.JobArgs) error {
	return q.inTx(ctx, func(tx Tx) error {
		for _, job := range jobs {
			if _, err := q.inserter.InsertTx(ctx, tx, job, uniqueByID); err != nil {
				return err
			}
		}
		return nil
	})
}

// fill ends by giving the planner the statistics that a queue in use would have.
func (q riverOn[Tx]) fill(ctx context.Context, n int, job func(n int) river.JobArgs) error {
	err := inBatches(ctx, n, fillBatch, func(ctx context.Context, numbers ...int) error {
		var jobs []river.InsertManyParams
		for _, number := range numbers {
			jobs = append(jobs, river.InsertManyParams{Args: job(number), InsertOpts: uniqueByID})
		}
		_, err := q.inserter.InsertMany(ctx, jobs)
		return err
	})
	if err != nil {
		return err
	}
	return q.db.analyze(ctx, "river_job")
}

// finish makes the change and completes the job, in one transaction.
func finish[Tx any, Args river.JobArgs](ctx context.Context, q riverOn[Tx], m *mirror, c change, job *river.Job[Args]) error {
	return q.inTx(ctx, func(tx Tx) error {
		if err := q.save(m, ctx, tx, c); err != nil {
			return err
		}
		_, err := river.JobCompleteTx[riverdriver.Driver[Tx]](ctx, tx, job)
		return err
	})
}

func (q riverOn[Tx]) start(ctx context.Context, m *mirror, vendor *billVendor, workers int) error {
	bundle := river.NewWorkers()
	river.AddWorker(bundle, river.WorkFunc(func(ctx context.Context, job *river.Job[webhookJob]) error {
		var event peerEvent[peerAvailability]
		if err := json.Unmarshal([]byte(job.Args.Payload), &event); err != nil {
			return err
		}
		return finish(ctx, q, m, event.change(event.Data.Dates), job)
	}))
	river.AddWorker(bundle, river.WorkFunc(func(ctx context.Context, job *river.Job[billJob]) error {
		c, err := vendor.send(ctx, job.Args)
		if err != nil {
			return err
		}
		return finish(ctx, q, m, c, job)
	}))
	client, err := river.NewClient(q.driver, &river.Config{
		FetchCooldown: time.Millisecond,
		Logger:        riverLogger,
		Queues:        map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}},
		Workers:       bundle,
	})
	if err != nil {
		return err
	}
	q.db.onClose(func() error { return client.Stop(context.WithoutCancel(ctx)) })
	return client.Start(ctx)
}

// atEachWorkerCount makes a side for each number of River's workers, since the best depends on the machine.
func (e engine) atEachWorkerCount(n int, run func(workers int) trial) (sides []*side) {
	for _, workers := range []int{16, 128, 1024} {
		sides = append(sides, e.on(fmt.Sprintf("River, %d workers", workers), n, e.peerPool(), run(workers)))
	}
	return sides
}

// newFilledRiver is River with the jobs numbered 1 to n queued, and an empty mirror.
func newFilledRiver(ctx context.Context, d *database, n int, job func(n int) river.JobArgs) (riverQueue, *mirror, error) {
	m, err := newMirror(ctx, d)
	if err != nil {
		return nil, nil, err
	}
	queue, err := newRiver(ctx, d)
	if err != nil {
		return nil, nil, err
	}
	return queue, m, queue.fill(ctx, n, job)
}

func expectRiverJobs(ctx context.Context, d *database, state string, want int) error {
	return d.expectCount(ctx, state+" jobs", want, `SELECT count(*) FROM river_job WHERE state = $1`, state)
}
