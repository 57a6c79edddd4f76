package main

import (
	"context"
	"errors"

	"github.com/oncekit/oncekit/internal/inbox/store"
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

// retrying parks n events and times retry. Each must then be applied once.
func retrying(retry func(ctx context.Context, op kit.Operator, ids []int64) error) trial {
	return func(ctx context.Context, d *database, n int) (sample, error) {
		app, err := newDoorloomApp(ctx, d)
		if err != nil {
			return nil, err
		}
		if err := app.fill(ctx, d, small, n); err != nil {
			return nil, err
		}
		// A handler that failed for each would take far longer than the row itself.
		if _, err := d.ExecContext(ctx, `UPDATE oncekit_queue SET state = $1, due = $2, attempts = 1, reason = $3, cause = $3`,
			int64(store.Parked), int64(store.Never), "the handler is broken"); err != nil {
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
		got, err := timed(ctx, n, func(ctx context.Context) error { return retry(ctx, app.runner, ids) })
		if err != nil {
			return nil, err
		}
		_, err = app.apply(ctx, timed, n, small.tally(n), nil)
		return got, err
	}
}
