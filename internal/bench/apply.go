package main

import (
	"context"
	"errors"
	"time"
)

func applyJobs(s settings) (jobs []job) {
	beside := func(e engine, name string, n int, goal target, a applying) job {
		return single("apply/"+e.name+"/"+name, goal, e.on(ours, n, poolSize, a.oncekit(timed)), e.atEachWorkerCount(n, a.river)...)
	}
	for _, e := range s.engines() {
		for _, f := range feeds {
			n := either(e, s.pick(2_000, 1_500), s.pick(800, 600))
			jobs = append(jobs, beside(e, f.name, n, target{faster, either(e, 3.0, 10)}, applying{feed: f}))
		}
		if e.isPostgres() {
			jobs = append(jobs, beside(e, "5ms-handler", s.pick(1_500, 1_000), target{faster, 1}, applying{small, 5 * time.Millisecond}))
		}
		accounts := beside(e, spread.name, 2*manyAccounts, target{faster, 1.5}, applying{feed: spread})
		accounts.rounds, accounts.cold = either(e, s.pick(3, 1), 1), true
		jobs = append(jobs, accounts)
	}
	return jobs
}

// applying works off a queue that was filled beforehand.
type applying struct {
	feed
	delay time.Duration
}

func (a applying) oncekit(measure measurer) trial {
	return func(ctx context.Context, d *database, n int) (sample, error) {
		app, err := newDoorloomApp(ctx, d)
		if err != nil {
			return nil, err
		}
		app.delay = a.delay
		if err := app.fill(ctx, d, a.feed, n); err != nil {
			return nil, err
		}
		return app.apply(ctx, measure, n, a.tally(n), nil)
	}
}

func (a applying) river(workers int) trial {
	return func(ctx context.Context, d *database, n int) (sample, error) {
		queue, m, err := newFilledRiver(ctx, d, n, a.job)
		if err != nil {
			return nil, err
		}
		m.delay = a.delay
		got, err := timedPeer(ctx, n, m.awaiting(a.tally(n)), func(ctx context.Context) error { return queue.start(ctx, m, nil, workers) })
		return got, errors.Join(err, expectRiverJobs(ctx, d, "completed", n))
	}
}
