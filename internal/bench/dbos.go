package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite" // lets DBOS read SQLite's errors
)

const (
	dbosQueue, dbosWorkflow = "bills", "bill"
	dbosShutdown            = 30 * time.Second
)

// A dbosApp is DBOS Transact with its tables in the application's database. A result and its
// checkpoint then share one transaction.
type dbosApp struct {
	db     *database
	ctx    dbos.Context
	source *dbos.DataSource
	mirror *mirror
	vendor *billVendor
}

// newDBOSApp gives DBOS a native pgx pool on PostgreSQL. On SQLite it gets d's pool, since one
// that it opens does not wait for the disk.
func newDBOSApp(ctx context.Context, d *database, vendor *billVendor, options ...dbos.QueueOption) (a *dbosApp, err error) {
	// DBOS connects to its hosted service only if it has a key, or if this is set.
	if err := os.Unsetenv("DBOS__CLOUD"); err != nil {
		return nil, err
	}
	a = &dbosApp{db: d, vendor: vendor}
	if a.mirror, err = newMirror(ctx, d); err != nil {
		return nil, err
	}
	// It logs its own shutdown as an error. The counts show any real failure.
	cfg := dbos.Config{AppName: "bench", ApplicationVersion: "1", DatabaseSchema: d.schema, Logger: slog.New(slog.DiscardHandler)}
	if !d.isPostgres() {
		cfg.SQLiteSystemDB = d.DB
	} else if cfg.SystemDBPool, err = connectPgx(ctx, d); err != nil {
		return nil, err
	}
	if a.ctx, err = dbos.NewContext(ctx, cfg); err != nil {
		return nil, err
	}
	d.onClose(func() error { return dbos.Shutdown(a.ctx, dbosShutdown) })
	if d.isPostgres() {
		a.source, err = dbos.NewDataSource(a.ctx, cfg.SystemDBPool)
	} else {
		a.source, err = dbos.NewDataSource(a.ctx, d.DB)
	}
	if err != nil {
		return nil, err
	}
	dbos.RegisterWorkflow(a.ctx, a.sendBill, dbos.WithWorkflowName(dbosWorkflow))
	_, err = dbos.RegisterQueue(a.ctx, dbosQueue, append(options, dbos.WithQueueBasePollingInterval(time.Millisecond))...)
	return a, err
}

// sendBill does not make the request a step, which would cost a commit. Its key makes a repeat safe.
func (a *dbosApp) sendBill(ctx dbos.Context, job billJob) (bool, error) {
	c, err := a.vendor.send(ctx, job)
	if err != nil {
		return false, err
	}
	return dbos.RunAsTransaction(ctx, a.source, func(ctx context.Context, tx dbos.Tx) (bool, error) {
		a.mirror.enter()
		_, err := tx.Exec(ctx, upsert, c.id, c.value, c.checksum)
		return true, err
	})
}

// fill queues the bills numbered 1 to n.
func (a *dbosApp) fill(ctx context.Context, n int) error {
	err := inParallel(ctx, either(a.db.engine, 4, 1), n, func(_ context.Context, i int) error {
		job := numberedBill(i + 1)
		_, err := dbos.Enqueue[bool](a.ctx, dbosQueue, dbosWorkflow, job,
			dbos.WithEnqueueWorkflowID(job.ID), dbos.WithEnqueueQueuePartitionKey(a.vendor.lane(i+1)))
		return err
	})
	return errors.Join(err, a.db.analyze(ctx, "workflow_status"))
}

func (a *dbosApp) launch(context.Context) error { return dbos.Launch(a.ctx) }

// awaitSuccess waits for the commit that ends each workflow, which comes after its result's.
func (a *dbosApp) awaitSuccess(ctx context.Context, n int) error {
	err := until(ctx, time.Millisecond, func() (done bool, err error) {
		err = a.db.QueryRowContext(ctx, `SELECT count(*) = 0 FROM workflow_status WHERE status = 'PENDING'`).Scan(&done)
		return done, err
	})
	return errors.Join(err, a.db.expectCount(ctx, "workflows that succeeded", n, `SELECT count(*) FROM workflow_status WHERE status = 'SUCCESS'`))
}
