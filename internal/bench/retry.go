package main

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/kit"
)

func retryJobs(s settings) (jobs []job) {
	const n = 10_000
	for _, e := range s.engines() {
		jobs = append(jobs, once(compare("retry/"+e.name+"/10000", target{faster, 20},
			e.on(ours, n, poolSize, retrying(retryInBulk)), e.on("a loop over Retry", n, poolSize, retrying(retryEach)))))
	}
	return jobs
}

func retryInBulk(ctx context.Context, op kit.Operator, ids []int64) error {
	retried, err := op.RetryAll(ctx, kit.Filter{})
	return errors.Join(err, expect("retried events", retried, int64(len(ids))))
}

func retryEach(ctx context.Context, op kit.Operator, ids []int64) error {
	return inParallel(ctx, 1, len(ids), func(ctx context.Context, i int) error { return op.Retry(ctx, ids[i]) })
}

// retrying parks n events, mends their handler, and times retry. Each must then be applied once.
func retrying(retry func(ctx context.Context, op kit.Operator, ids []int64) error) trial {
	return func(ctx context.Context, d *database, n int) (sample, error) {
		var mended atomic.Bool
		errBroken := errors.New("the handler is broken")
		app, err := newDoorloomApp(ctx, d, func(cfg *doorloom.ReceiverConfig) {
			save := cfg.OnAvailability
			cfg.Logger = slog.New(slog.DiscardHandler)
			cfg.OnAvailability = func(ctx context.Context, tx *sql.Tx, e doorloom.AvailabilityChanged) error {
				if !mended.Load() {
					return doorloom.Park(errBroken)
				}
				return save(ctx, tx, e)
			}
		})
		if err != nil {
			return nil, err
		}
		if err := app.fill(ctx, d, small, n); err != nil {
			return nil, err
		}
		if err := app.runner.Drain(ctx); err != nil && !errors.Is(err, errBroken) {
			return nil, err
		}
		var ids []int64
		for parked, err := range app.runner.Parked(ctx) {
			if err != nil {
				return nil, err
			}
			ids = append(ids, parked.ID)
		}
		if err := expect("parked events", len(ids), n); err != nil {
			return nil, err
		}
		mended.Store(true)
		got, err := timed(ctx, n, func(ctx context.Context) error { return retry(ctx, app.runner, ids) })
		if err != nil {
			return nil, err
		}
		_, err = app.apply(ctx, timed, n, small.tally(n), nil)
		return got, err
	}
}
