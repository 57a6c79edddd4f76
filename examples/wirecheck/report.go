package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// verdict is ordered: of several samples, the greatest stands.
type verdict int

const (
	notChecked verdict = iota
	holds
	fails
)

func (v verdict) String() string { return [...]string{"not checked", "holds", "fails"}[v] }

// assumption is one line of a report. Its notes must hold nothing that a vendor
// sent, and so no text of a call's error, which may quote it.
type assumption struct {
	claim, override string
	verdict         verdict
	notes           []string
}

func (a *assumption) record(v verdict, note string) {
	if v > a.verdict {
		a.verdict, a.notes = v, nil
	}
	if v == a.verdict && note != "" && !slices.Contains(a.notes, note) {
		a.notes = append(a.notes, note)
	}
}

func (a *assumption) hold(sample string) { a.record(holds, sample) }
func (a *assumption) fail(how string)    { a.record(fails, how) }

// skip replaces the reason for which a is not checked.
func (a *assumption) skip(why string) {
	if a.verdict == notChecked {
		a.notes = []string{why}
	}
}

// judge records that a holds for a sample if ok, and that it fails otherwise.
func (a *assumption) judge(ok bool, sample string) {
	if ok {
		a.hold(sample)
	} else {
		a.fail(sample)
	}
}

// report is what was learnt of one vendor.
type report struct {
	name        string
	secrets     []string
	assumptions []*assumption
	// unknown has the paths of the fields that the SDK does not know.
	unknown map[string]bool
	// problems kept a check from running.
	problems []string
}

// assume adds a line, which stays not checked for that reason until it is judged.
func (r *report) assume(claim, override, why string) *assumption {
	a := &assumption{claim: claim, override: override, notes: []string{why}}
	r.assumptions = append(r.assumptions, a)
	return a
}

func (r *report) failed() bool {
	return slices.ContainsFunc(r.assumptions, func(a *assumption) bool { return a.verdict == fails })
}

func (r *report) String() string {
	var text strings.Builder
	line := func(label, rest string) { fmt.Fprintf(&text, "%-8s  %-11s  %s\n", r.name, label, rest) }
	for _, a := range r.assumptions {
		rest := a.claim
		if len(a.notes) > 0 {
			rest += " (" + strings.Join(a.notes, ", ") + ")"
		}
		if a.verdict == fails {
			rest += "; override: " + a.override
		}
		line(a.verdict.String(), rest)
	}
	for _, path := range slices.Sorted(maps.Keys(r.unknown)) {
		line("unknown", path)
	}
	for _, problem := range r.problems {
		line("problem", problem)
	}
	return text.String()
}
