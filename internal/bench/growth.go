package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncekit/oncekit/birp"
)

var (
	perUnchanged   = metric{name: "time per unchanged record", unit: nanoseconds}
	perRebuilt     = metric{name: "time per rebuilt record", unit: nanoseconds}
	perErased      = metric{name: "time per erased record", unit: nanoseconds}
	unchangedCalls = metric{name: "handler calls with nothing changed", unit: count, worst: true}

	linear    = target{within, 1.3}
	heapLimit = target{under, 100e6}
)

func growthJobs(s settings) (jobs []job) {
	for _, e := range s.engines() {
		sized := func(subject string, size int, run trial) growth {
			return newGrowth(subject, e, size, func(name string, size int) *side { return e.on(name, size, poolSize, run) })
		}
		history := newGrowth("history", e, s.pick(1_000_000, 200_000), func(name string, size int) *side {
			return withHistory(e, name, size, s.pick(10_240, 3_072))
		})
		jobs = append(jobs,
			job{rows: history.rows()},
			job{rounds: s.pick(1, 3), cold: !s.check, rows: sized("backlog", s.pick(200_000, 15_000), applying{feed: small}.oncekit(timedWithHeap)).rows()},
			job{rounds: s.pick(1, 3), cold: !s.check, rows: sized("catchup", s.pick(100_000, 10_000), catchingUp).rows()})
		if s.check && !e.isPostgres() { // -check has time for these on one database.
			continue
		}
		records := sized("records", s.pick(500_000, 50_000), reconciling)
		jobs = append(jobs,
			once(sized("writes", s.pick(200_000, 20_000), sending{}.oncekit(timedWithHeap)).rows()...),
			once(records.cost("import", perUnit), records.cost("unchanged", perUnchanged),
				row{name: records.prefix + "unchanged-calls", ours: figure{records.whole, unchangedCalls}, target: target{kind: none}},
				records.cost("rebuild", perRebuilt), records.cost("erase", perErased), records.heap()))
	}
	return jobs
}

// A growth is one job at two sizes, of which one is a tenth of the other.
type growth struct {
	prefix       string
	whole, tenth *side
}

func newGrowth(subject string, e engine, size int, at func(name string, size int) *side) growth {
	return growth{fmt.Sprintf("%s/%s/%d/", subject, e.name, size), at(ours, size), at("a tenth of the size", size/10)}
}

func (g growth) cost(name string, m metric) row {
	return row{name: g.prefix + name, ours: figure{g.whole, m}, against: []figure{{g.tenth, m}}, target: linear}
}

func (g growth) heap() row {
	return row{name: g.prefix + "heap", ours: figure{g.whole, peakHeap}, target: heapLimit}
}

func (g growth) rows() []row { return []row{g.cost("time", perUnit), g.heap()} }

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

// reconciling imports n products by a full reconcile, makes another that finds
// no change, and then rebuilds and erases the account.
func reconciling(ctx context.Context, d *database, n int) (sample, error) {
	app, err := newBIRPApp(ctx, d, birp.Product, productListing(n))
	if err != nil {
		return nil, err
	}
	reconcile := func(ctx context.Context) error {
		var listed int
		err := app.runner.Reconcile(ctx, account, birp.ReconcileOptions{Full: true, Progress: func(p birp.ReconcileProgress) { listed = p.Listed }})
		if err != nil {
			return err
		}
		return errors.Join(expect("listed records", listed, n), app.runner.Drain(ctx))
	}
	got, err := timedWithHeap(ctx, n, reconcile)
	if err != nil {
		return nil, err
	}
	if err := app.await(ctx, tallyOf(0, n, 1)); err != nil {
		return nil, err
	}
	// then times a further phase, and keeps the highest heap of all.
	then := func(m metric, work func(context.Context) error) error {
		phase, err := timedWithHeap(ctx, n, work)
		got[m], got[peakHeap] = phase[perUnit], max(got[peakHeap], phase[peakHeap])
		return err
	}
	imported := app.calls.Load() // A batch that was rolled back makes this more than n.
	if err := then(perUnchanged, reconcile); err != nil {
		return nil, err
	}
	got[unchangedCalls] = float64(app.calls.Load() - imported)
	if err := then(perRebuilt, func(ctx context.Context) error {
		return errors.Join(app.runner.Rebuild(ctx, account), app.runner.Drain(ctx))
	}); err != nil {
		return nil, err
	}
	if err := d.expectCount(ctx, "records that were saved twice", n, `SELECT count(*) FROM mirror WHERE applied = 2`); err != nil {
		return nil, err
	}
	if err := then(perErased, func(ctx context.Context) error { return app.runner.Erase(ctx, account) }); err != nil {
		return nil, err
	}
	return got, d.expectCount(ctx, "rows left after Erase", 0, `SELECT (SELECT count(*) FROM oncekit_marks) + (SELECT count(*) FROM oncekit_queue)`)
}
