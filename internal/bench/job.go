package main

import (
	"context"
	"fmt"
	"runtime/pprof"
	"slices"
	"time"
)

const (
	ours = "oncekit"
	// runLimit turns a run that hangs, as on a lost event, into a failure.
	runLimit = 10 * time.Minute
)

// A job is rows whose sides take turns, so that each meets the same machine.
type job struct {
	rows []row
	// rounds replaces the default number, if set.
	rounds int
	// cold leaves out the warm-up.
	cold bool
}

// A side is one contestant. It sets up, measures n units of work, checks its
// counts and cleans up.
type side struct {
	name string
	n    int
	run  func(ctx context.Context, n int) (sample, error)
	// close, if set, frees what the side keeps between rounds.
	close func() error
}

// A sample is what one run of a side measured.
type sample map[metric]float64

// A figure is one metric of one side.
type figure struct {
	side   *side
	metric metric
}

// times gives each side's time per unit of work.
func times(sides ...*side) []figure {
	figures := make([]figure, len(sides))
	for i, s := range sides {
		figures[i] = figure{s, perUnit}
	}
	return figures
}

// A row is one line of the report.
type row struct {
	name string
	ours figure
	// against lists the candidates to compare with. The lowest median counts.
	against []figure
	target  target
	// floor, if set, is taken off the figures of each round before they are compared.
	floor *figure
}

// compare is the row that sets one side's time against the fastest of others.
func compare(name string, t target, us *side, others ...*side) row {
	return row{name: name, ours: figure{us, perUnit}, against: times(others...), target: t}
}

// single is the job of one such row.
func single(name string, t target, us *side, others ...*side) job {
	return job{rows: []row{compare(name, t, us, others...)}}
}

// once is a job that is too long to warm up or repeat.
func once(rows ...row) job { return job{rows: rows, rounds: 1, cold: true} }

func (j job) sides() (sides []*side) {
	for _, r := range j.rows {
		figures := append([]figure{r.ours}, r.against...)
		if r.floor != nil {
			figures = append(figures, *r.floor)
		}
		for _, f := range figures {
			if !slices.Contains(sides, f.side) {
				sides = append(sides, f.side)
			}
		}
	}
	return sides
}

// measure warms each side up on a quarter of its work, and then runs the
// rounds, each in the opposite order to the last.
func (j job) measure(ctx context.Context, rounds int) (results []result, err error) {
	sides, samples := j.sides(), map[*side][]sample{}
	for _, s := range sides {
		if s.close != nil {
			defer also(&err, s.close)
		}
		if !j.cold {
			if _, err := j.runOnce(ctx, s, max(s.n/4, 1)); err != nil {
				return nil, err
			}
		}
	}
	for range rounds {
		for _, s := range sides {
			got, err := j.runOnce(ctx, s, s.n)
			if err != nil {
				return nil, err
			}
			samples[s] = append(samples[s], got)
		}
		slices.Reverse(sides)
	}
	for _, r := range j.rows {
		result, err := judge(r, samples)
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return results, nil
}

func (j job) runOnce(ctx context.Context, s *side, n int) (got sample, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	pprof.Do(ctx, pprof.Labels("job", j.rows[0].name, "side", s.name), func(ctx context.Context) { got, err = s.run(ctx, n) })
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	return got, nil
}
