package main

import (
	"context"
	"fmt"

	"github.com/riverqueue/river"
)

func queueJobs(s settings) (jobs []job) {
	for _, e := range s.engines() {
		add := func(q queueing, n int, besideRiver, besidePlain target) {
			name, us := fmt.Sprintf("queue/%s/%d/", e.name, q.perTx), e.on(ours, n, poolSize, q.oncekit)
			jobs = append(jobs, job{rounds: s.pick(5, 3), rows: []row{
				compare(name+"river", besideRiver, us, e.on("River", n, e.peerPool(), q.river)),
				compare(name+"plain", besidePlain, us, e.on(plainName, n, e.peerPool(), q.plain)),
			}})
		}
		add(queueing{1}, 1_000, target{faster, 1.5}, target{within, 1.3})
		add(queueing{100}, 1_000, target{}, target{})
	}
	return jobs
}

// queueing commits transactions that do nothing but queue writes, one after another. Nothing sends them.
type queueing struct{ perTx int }

// warmWrites go before the clock starts, so that statements are prepared.
const warmWrites = 64

func (q queueing) run(ctx context.Context, n int, queue func(ctx context.Context, numbers ...int) error) (sample, error) {
	for i := range warmWrites {
		if err := queue(ctx, n+1+i); err != nil {
			return nil, err
		}
	}
	return timed(ctx, n, func(ctx context.Context) error { return inBatches(ctx, n, q.perTx, queue) })
}

func (q queueing) oncekit(ctx context.Context, d *database, n int) (sample, error) {
	app, err := newOutboxApp(ctx, d, sending{}.serve(d))
	if err != nil {
		return nil, err
	}
	got, err := q.run(ctx, n, app.queue)
	if err != nil {
		return nil, err
	}
	return got, expectPending(ctx, app.runner, warmWrites+n)
}

func (q queueing) river(ctx context.Context, d *database, n int) (sample, error) {
	queue, err := newRiver(ctx, d)
	if err != nil {
		return nil, err
	}
	got, err := q.run(ctx, n, func(ctx context.Context, numbers ...int) error {
		jobs := make([]river.JobArgs, len(numbers))
		for i, number := range numbers {
			jobs[i] = numberedBill(number)
		}
		return queue.queue(ctx, jobs...)
	})
	if err != nil {
		return nil, err
	}
	return got, expectRiverJobs(ctx, d, "available", warmWrites+n)
}

func (q queueing) plain(ctx context.Context, d *database, n int) (sample, error) {
	outbox, err := newPlainOutbox(ctx, d)
	if err != nil {
		return nil, err
	}
	got, err := q.run(ctx, n, outbox.queue)
	if err != nil {
		return nil, err
	}
	return got, outbox.expectQueued(ctx, warmWrites+n)
}
