package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

func applyJobs(s settings) (jobs []job) {
	// River's best number of workers depends on the machine, so several run.
	workerCounts := []int{16, 128, 1024}
	add := func(e engine, name string, n int, speedUp float64, a applying) {
		var rivers []*side
		for _, workers := range workerCounts {
			rivers = append(rivers, e.on(fmt.Sprintf("River, %d workers", workers), n, e.peerPool(), a.river(workers)))
		}
		jobs = append(jobs, single("apply/"+e.name+"/"+name, target{faster, speedUp}, e.on(ours, n, poolSize, a.oncekit(timed)), rivers...))
	}
	for _, e := range s.engines() {
		for _, f := range feeds {
			add(e, f.name, either(e, s.pick(5_000, 1_500), s.pick(2_500, 600)), either(e, 3.0, 10), applying{feed: f})
		}
		if e.isPostgres() {
			add(e, "5ms-handler", s.pick(4_000, 1_000), 1, applying{small, 5 * time.Millisecond})
		}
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
		if err := app.catchUp(ctx, d, a.feed, n); err != nil {
			return nil, err
		}
		return app.apply(ctx, measure, n, tallyOf(0, n, a.nights), nil)
	}
}

// river's clock starts when its client has started, which oncekit's does not wait for.
func (a applying) river(workers int) trial {
	return func(ctx context.Context, d *database, n int) (sample, error) {
		m, err := newMirror(ctx, d)
		if err != nil {
			return nil, err
		}
		m.delay = a.delay
		queue, err := newRiver(ctx, d)
		if err != nil {
			return nil, err
		}
		if err := queue.fill(ctx, a.feed, n); err != nil {
			return nil, err
		}
		var startUp time.Duration
		got, err := timed(ctx, n, func(ctx context.Context) error {
			began := time.Now()
			stop, err := queue.start(ctx, m, workers)
			if err != nil {
				return err
			}
			d.onClose(stop)
			startUp = time.Since(began)
			return m.await(ctx, tallyOf(0, n, a.nights))
		})
		got[perUnit] -= float64(startUp) / float64(n)
		return got, errors.Join(err, expectRiverJobs(ctx, d, "completed", n))
	}
}
