package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/riverqueue/river"
)

func sendJobs(s settings) (jobs []job) {
	for _, e := range s.engines() {
		name := "send/" + e.name + "/"
		oncekit := func(t sending, n int) *side { return e.on(ours, n, poolSize, t.oncekit(timed)) }
		viaDBOS := func(t sending, name string, n int, options ...dbos.QueueOption) *side {
			return e.on(name, n, e.peerPool(), t.dbos(options...))
		}

		fast, n := sending{}, either(e, s.pick(2_000, 1_500), s.pick(1_000, 600))
		rivers, plain := e.atEachWorkerCount(n, fast.river), e.on(plainName, n, e.peerPool(), fast.plain)
		dboses := []*side{viaDBOS(fast, "DBOS, 128 workers", n, dbos.WithWorkerConcurrency(128)), viaDBOS(fast, "DBOS, no limit", n)}
		besidePeers := func(prefix string, goal target, us *side) []row {
			return []row{compare(prefix+"river", goal, us, rivers...), compare(prefix+"dbos", goal, us, dboses...), compare(prefix+"plain", goal, us, plain)}
		}
		jobs = append(jobs, job{rows: slices.Concat(
			besidePeers(name, target{faster, either(e, 3.0, 5)}, oncekit(fast, n)),
			besidePeers(name+"128/", target{}, oncekit(sending{concurrency: 128}, n)),
		)})

		ordered, n := sending{lanes: 100}, 1_000
		jobs = append(jobs, single(name+"100-lanes", target{faster, 3}, oncekit(ordered, n), viaDBOS(ordered, "DBOS", n, dbos.WithPartitionConcurrency(1))))

		for _, concurrency := range []int{8, 64} {
			slow := sending{delay: 20 * time.Millisecond, concurrency: concurrency}
			jobs = append(jobs, once(compare(fmt.Sprintf("%s20ms-vendor/%d", name, concurrency), target{faster, 0.9}, oncekit(slow, 100*concurrency), slow.limit())))
		}

		jobs = append(jobs, once(row{
			name: name + "p99", ours: figure{e.on(ours, s.pick(300, 150), poolSize, sendingWhenIdle), p99Wait},
			target: target{under, float64(25 * time.Millisecond)},
		}))
	}
	return jobs
}

// sending works off writes that were queued beforehand. It ends when the result of each is committed.
type sending struct {
	// delay is how long the vendor takes.
	delay time.Duration
	// lanes and concurrency are zero for no order, and for the default.
	lanes, concurrency int
}

// lane names the lane of the nth write, if it has one.
func (s sending) lane(n int) string {
	if s.lanes == 0 {
		return ""
	}
	return "lane-" + strconv.Itoa(n%s.lanes)
}

// limit is the side that would lose no time at all.
func (s sending) limit() *side {
	return &side{name: "the limit", run: func(context.Context, int) (sample, error) {
		return sample{perUnit: float64(s.delay) / float64(s.concurrency)}, nil
	}}
}

func (s sending) oncekit(measure measurer) trial {
	return func(ctx context.Context, d *database, n int) (sample, error) {
		app, err := newOutboxApp(ctx, d, s.serve(d))
		if err != nil {
			return nil, err
		}
		if err := inBatches(ctx, n, fillBatch, app.queue); err != nil {
			return nil, err
		}
		got, err := app.apply(ctx, measure, n, tallyOf(0, n, 1), nil)
		return got, errors.Join(err, app.vendor.check(n))
	}
}

func (s sending) river(workers int) trial {
	return func(ctx context.Context, d *database, n int) (sample, error) {
		vendor := s.serve(d)
		queue, m, err := newFilledRiver(ctx, d, n, func(n int) river.JobArgs { return numberedBill(n) })
		if err != nil {
			return nil, err
		}
		got, err := timedPeer(ctx, n, m.awaiting(tallyOf(0, n, 1)), func(ctx context.Context) error { return queue.start(ctx, m, vendor, workers) })
		return got, errors.Join(err, vendor.check(n), expectRiverJobs(ctx, d, "completed", n))
	}
}

func (s sending) dbos(options ...dbos.QueueOption) trial {
	return func(ctx context.Context, d *database, n int) (sample, error) {
		app, err := newDBOSApp(ctx, d, s.serve(d), options...)
		if err != nil {
			return nil, err
		}
		if err := app.fill(ctx, n); err != nil {
			return nil, err
		}
		got, err := timedPeer(ctx, n, app.mirror.awaiting(tallyOf(0, n, 1)), app.launch)
		if err != nil {
			return nil, err
		}
		return got, errors.Join(app.awaitSuccess(ctx, n), app.vendor.check(n))
	}
}

func (s sending) plain(ctx context.Context, d *database, n int) (sample, error) {
	vendor := s.serve(d)
	m, err := newMirror(ctx, d)
	if err != nil {
		return nil, err
	}
	outbox, err := newPlainOutbox(ctx, d)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(inBatches(ctx, n, fillBatch, outbox.queue), d.analyze(ctx, "plain_outbox")); err != nil {
		return nil, err
	}
	got, err := timed(ctx, n, func(ctx context.Context) error { return outbox.drain(ctx, m, vendor) })
	if err != nil {
		return nil, err
	}
	return got, errors.Join(m.await(ctx, tallyOf(0, n, 1)), vendor.check(n), outbox.expectQueued(ctx, 0))
}

// sendingWhenIdle queues one write at a time, and notes how long each takes from the start of its commit to the vendor.
func sendingWhenIdle(ctx context.Context, d *database, n int) (sample, error) {
	// The first writes meet the start of Run, and connections with no prepared statements.
	const warm = 16
	app, err := newOutboxApp(ctx, d, sending{}.serve(d))
	if err != nil {
		return nil, err
	}
	waits := make([]float64, warm+n)
	sendOne := func(ctx context.Context, i int) error {
		var committing time.Time
		if err := inTx(ctx, d.DB, func(tx *sql.Tx) error {
			err := app.queueIn(ctx, tx, i+1)
			committing = time.Now()
			return err
		}); err != nil {
			return err
		}
		// The interval lets the write finish, so that the next one finds the outbox idle.
		return until(ctx, 10*time.Millisecond, func() (bool, error) {
			arrived, at := app.vendor.arrivals()
			waits[i] = float64(at.Sub(committing))
			return arrived > i && app.calls.Load() > int64(i), nil
		})
	}
	_, err = app.apply(ctx, timed, n, tallyOf(0, warm+n, 1), func(ctx context.Context) error { return inParallel(ctx, 1, warm+n, sendOne) })
	return sample{p99Wait: quantile(waits[warm:], 0.99)}, errors.Join(err, app.vendor.check(warm+n))
}
