package main

import (
	"fmt"
	"math"
	"slices"
)

type targetKind int

const (
	untargeted targetKind = iota
	// faster wants the other's figure to be at least bound times ours.
	faster
	// within wants our figure to be at most bound times the other's.
	within
	// under wants our figure to be below bound.
	under
	// none wants our figure to be zero.
	none
)

// A target is what a row must reach. The zero target asks for nothing.
type target struct {
	kind  targetKind
	bound float64
}

// A result is a row with its figures.
type result struct {
	row
	value, otherValue float64
	// other is the best of the row's candidates, if it has any.
	other *figure
	// ratio is the median of the rounds' ratios: the other's figure over ours, or
	// the inverse under a target of the kind within.
	ratio float64
}

func judge(r row, samples map[*side][]sample) (result, error) {
	mine, err := r.values(r.ours, samples)
	if err != nil {
		return result{}, err
	}
	res := result{row: r, value: quantile(mine, 0.5)}
	if r.ours.metric.worst {
		res.value = slices.Max(mine)
	}
	for _, f := range r.against {
		theirs, err := r.values(f, samples)
		if err != nil {
			return result{}, err
		}
		median := quantile(theirs, 0.5)
		if res.other != nil && median >= res.otherValue {
			continue
		}
		ratios := make([]float64, len(mine))
		for i := range ratios {
			if ratios[i] = theirs[i] / mine[i]; r.target.kind == within {
				ratios[i] = mine[i] / theirs[i]
			}
		}
		res.other, res.otherValue, res.ratio = &f, median, quantile(ratios, 0.5)
	}
	return res, nil
}

// values gives a figure of each round, less the floor. What noise puts under the floor counts as 1.
func (r row) values(f figure, samples map[*side][]sample) ([]float64, error) {
	values, err := f.values(samples)
	if err != nil || r.floor == nil {
		return values, err
	}
	floors, err := r.floor.values(samples)
	for i, floor := range floors {
		values[i] = max(values[i]-floor, 1)
	}
	return values, err
}

// values refuses a metric that was not measured, which would pass for zero.
func (f figure) values(samples map[*side][]sample) (values []float64, err error) {
	for _, s := range samples[f.side] {
		value, ok := s[f.metric]
		if !ok {
			return nil, fmt.Errorf("%s did not measure %s", f.side.name, f.metric.name)
		}
		values = append(values, value)
	}
	return values, nil
}

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return low + (high-low)*part
}

// margin is 1 for a result that is just at its target, and less for a worse one.
func (r result) margin() float64 {
	switch r.target.kind {
	case faster:
		return r.ratio / r.target.bound
	case within:
		return r.target.bound / r.ratio
	case under:
		return r.target.bound / r.value
	case none:
		if r.value > 0 {
			return 0
		}
	}
	return math.Inf(1)
}

func (r result) met() bool { return r.margin() > 1 || (r.margin() == 1 && r.target.kind != under) }
