package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const columns = "%-44s %10s %10s  %-24s %14s  %-10s %s"

type unit int

const (
	nanoseconds unit = iota
	heapBytes
	count
	perSecond
)

func (u unit) format(v float64) string {
	switch {
	case u == heapBytes:
		return fmt.Sprintf("%.0f MB", v/1e6)
	case u == count:
		return fmt.Sprintf("%.0f", v)
	case u == perSecond:
		return fmt.Sprintf("%.1f/s", v)
	case v < 1e3:
		return fmt.Sprintf("%.0f ns", v)
	case v < 1e6:
		return fmt.Sprintf("%.1f µs", v/1e3)
	}
	return fmt.Sprintf("%.1f ms", v/1e6)
}

func printNames(jobs []job) {
	for _, j := range jobs {
		for _, r := range j.rows {
			fmt.Println(r.name)
		}
	}
}

func printHeading() { fmt.Printf("\n"+columns+"\n", "row", ours, "other", "", "ratio", "target", "") }

// cells are the parts of a result's line. Those that it lacks are empty.
type cells struct{ value, other, otherName, ratio, goal string }

func (r result) cells() cells {
	unit := r.ours.metric.unit
	c := cells{value: unit.format(r.value)}
	if r.other != nil {
		c.other, c.otherName, c.ratio = unit.format(r.otherValue), r.other.side.name, fmt.Sprintf("%.2f× speed", r.ratio)
		if r.other.side == r.ours.side {
			c.otherName = r.other.metric.name
		}
	}
	switch r.target.kind {
	case faster:
		c.goal = fmt.Sprintf("≥ %g×", r.target.bound)
	case within:
		c.goal, c.ratio = fmt.Sprintf("≤ %.2g×", r.target.bound), fmt.Sprintf("%.2f× time", r.ratio)
	case under:
		c.goal = "< " + unit.format(r.target.bound)
	case none:
		c.goal = "0"
	}
	return c
}

// String gives the result's line of the report.
func (r result) String() string {
	c, verdict := r.cells(), ""
	if !r.met() {
		verdict = "MISS"
	} else if c.goal != "" {
		verdict = "ok"
	}
	return strings.TrimRight(fmt.Sprintf(columns, r.name, c.value, c.other, c.otherName, c.ratio, c.goal, verdict), " ")
}

// summarise lists the misses with the worst last, or else the closest call.
func summarise(results []result) (summary string, missed bool) {
	targeted := slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.target.kind == untargeted })
	if len(targeted) == 0 {
		return "No row has a target.", false
	}
	slices.SortStableFunc(targeted, func(a, b result) int { return cmp.Compare(b.margin(), a.margin()) })
	var misses []string
	for _, r := range targeted {
		if !r.met() {
			misses = append(misses, r.String())
		}
	}
	if len(misses) == 0 {
		return fmt.Sprintf("Targets met: all %d. The worst row:\n%v", len(targeted), targeted[len(targeted)-1]), false
	}
	return fmt.Sprintf("Targets missed: %d of %d. The worst is last:\n%s", len(misses), len(targeted), strings.Join(misses, "\n")), true
}
