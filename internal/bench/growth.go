package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncekit/oncekit/birp"
)

var (
	perUnchanged   = metric{name: "time per unchanged record", unit: nanoseconds}
	unchangedCalls = metric{name: "handler calls with nothing changed", unit: count, worst: true}

	linear    = target{within, 1.3}
	heapLimit = target{under, 100e6}
)

func growthJobs(s settings) (jobs []job) {
	// growth sets the cost per unit at a size against that at a tenth of it.
	growth := func(subject string, e engine, size int, at func(name string, size int) *side) (string, job) {
		name := fmt.Sprintf("%s/%s/%d/", subject, e.name, size)
		whole, tenth := at(ours, size), at(fmt.Sprintf("%s at %d", ours, size/10), size/10)
		return name, job{rounds: 3, rows: []row{
			compare(name+"time", linear, whole, tenth),
			{name: name + "heap", ours: figure{whole, peakHeap}, target: heapLimit},
		}}
	}
	for _, e := range s.engines() {
		sized := func(run trial) func(string, int) *side {
			return func(name string, size int) *side { return e.on(name, size, poolSize, run) }
		}
		_, history := growth("history", e, s.pick(1_000_000, 200_000), func(name string, size int) *side {
			return withHistory(e, name, size, s.pick(20_480, 3_072))
		})
		_, backlog := growth("backlog", e, s.pick(200_000, 15_000), sized(applying{feed: small}.oncekit(timedWithHeap)))
		_, catchUp := growth("catchup", e, s.pick(100_000, 10_000), sized(catchingUp))
		name, reconcile := growth("reconcile", e, s.pick(500_000, 10_000), sized(reconciling))
		whole, tenth := reconcile.rows[0].ours.side, reconcile.rows[0].against[0].side
		reconcile.rows = append(reconcile.rows,
			row{name + "unchanged-time", figure{whole, perUnchanged}, []figure{{tenth, perUnchanged}}, linear},
			row{name: name + "unchanged-calls", ours: figure{whole, unchangedCalls}, target: target{kind: none}})
		jobs = append(jobs, history, backlog, catchUp, reconcile)
	}
	return jobs
}

// catchingUp leaves it to Run to fetch and apply n events.
func catchingUp(ctx context.Context, d *database, n int) (sample, error) {
	app, err := newDoorloomApp(ctx, d)
	if err != nil {
		return nil, err
	}
	if err := app.listFrom(ctx, d, small, n); err != nil {
		return nil, err
	}
	return app.apply(ctx, timedWithHeap, n, tallyOf(0, n, small.nights), nil)
}

// reconciling imports n products by a full reconcile, and then makes another.
func reconciling(ctx context.Context, d *database, n int) (sample, error) {
	app, err := newBIRPApp(ctx, d, birp.Product, productListing(n))
	if err != nil {
		return nil, err
	}
	reconcile := func(ctx context.Context) error {
		var listed int
		err := app.receiver.Reconcile(ctx, account, birp.ReconcileOptions{Full: true, Progress: func(p birp.ReconcileProgress) { listed = p.Listed }})
		if err != nil {
			return err
		}
		return errors.Join(expect("listed records", listed, n), app.receiver.Drain(ctx))
	}
	got, err := timedWithHeap(ctx, n, reconcile)
	if err != nil {
		return nil, err
	}
	if err := app.await(ctx, tallyOf(0, n, 1)); err != nil {
		return nil, err
	}
	calls := app.calls.Load()
	again, err := timedWithHeap(ctx, n, reconcile)
	got[perUnchanged], got[peakHeap] = again[perUnit], max(got[peakHeap], again[peakHeap])
	got[unchangedCalls] = float64(app.calls.Load() - calls)
	return got, err
}
