package console

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/oncekit/oncekit/kit"
)

const (
	alertsPerPage   = 20
	accountsPerPage = 100
	// longWait is the age at which something pending is worth a look.
	longWait = 5 * time.Minute
)

type overviewPage struct {
	Totals []answer[totals]
	// Urgent counts the accounts that need a person, Watched the others with an alert,
	// and Unread the sources that did not answer.
	Urgent, Watched, Unread int64
	Accounts                []alerted
	Pager                   pager
}

// totals has the number of items in each state, with none counted twice.
type totals struct{ Accounts, InDoubt, Parked, Failing, Pending int64 }

func (t *totals) add(s kit.Stats) {
	t.Accounts++
	t.InDoubt += s.InDoubt
	t.Parked += s.Parked - s.InDoubt
	t.Failing += s.Failing
	t.Pending += s.Pending - s.Failing
}

// In returns the number of items in one of the open states.
func (t totals) In(state kit.State) int64 {
	return map[kit.State]int64{
		kit.StateInDoubt: t.InDoubt, kit.StateParked: t.Parked, kit.StateFailing: t.Failing, kit.StatePending: t.Pending,
	}[state]
}

// alerted is an account with its counts and alerts.
type alerted struct {
	Source source
	Stats  kit.Stats
	Totals totals
	Alerts []alert
}

// alert is one thing that is wrong. State is set if it is about the items in that state.
type alert struct {
	State      kit.State
	Label, Why string
}

func newAlerted(s source, stats kit.Stats) alerted {
	a := alerted{Source: s, Stats: stats}
	a.Totals.add(stats)
	for _, state := range []kit.State{kit.StateInDoubt, kit.StateParked, kit.StateFailing} {
		if n := a.Totals.In(state); n > 0 {
			a.Alerts = append(a.Alerts, alert{State: state, Label: number(n) + " " + string(state)})
		}
	}
	if stats.Outage != "" {
		a.Alerts = append(a.Alerts, alert{Label: "outage", Why: stats.Outage})
	}
	if stats.OldestPending >= longWait && stats.Failing == 0 {
		a.Alerts = append(a.Alerts, alert{kit.StatePending, number(a.Totals.Pending) + " pending", "The oldest has waited " + span(stats.OldestPending) + "."})
	}
	if stats.CatchUpError != "" {
		a.Alerts = append(a.Alerts, alert{Label: "catch-up failed", Why: stats.CatchUpError})
	}
	if stats.SignatureFailures > 0 {
		a.Alerts = append(a.Alerts, alert{Label: "bad signatures", Why: number(stats.SignatureFailures) + " refused since this process started. Check the secret and the clock."})
	}
	return a
}

func (c *console) overview(ctx context.Context, here link) (page, error) {
	var p overviewPage
	var accounts []alerted
	for _, stats := range askAll(ctx, c.sources, func(ctx context.Context, op kit.Operator) ([]kit.Stats, error) { return op.Stats(ctx) }) {
		sum := answer[totals]{Source: stats.Source, Err: stats.Err}
		if stats.Err != nil {
			p.Unread++
		}
		for _, s := range stats.Value {
			sum.Value.add(s)
			if a := newAlerted(stats.Source, s); len(a.Alerts) > 0 {
				accounts = append(accounts, a)
			}
		}
		p.Totals = append(p.Totals, sum)
	}
	for _, a := range accounts {
		if a.Stats.Parked > 0 {
			p.Urgent++
		} else {
			p.Watched++
		}
	}
	slices.SortStableFunc(accounts, mostUrgentFirst)

	var err error
	p.Accounts, p.Pager, err = cut(accounts, here, alertsPerPage)
	for _, a := range p.Accounts {
		a.explain(ctx)
	}
	return page{Template: "overview", Title: "Overview", Data: p}, err
}

func mostUrgentFirst(a, b alerted) int {
	return cmp.Or(
		cmp.Compare(b.Totals.InDoubt, a.Totals.InDoubt),
		cmp.Compare(b.Totals.Parked, a.Totals.Parked),
		cmp.Compare(b.Totals.Failing, a.Totals.Failing),
	)
}

// explain gives each alert that has no Why the reason of its oldest item.
func (a alerted) explain(ctx context.Context) {
	for i, alert := range a.Alerts {
		if alert.Why != "" {
			continue
		}
		oldest, err := a.Source.op.List(ctx, kit.Filter{State: alert.State, Account: a.Stats.Account}, 0, 1)
		if err != nil {
			a.Alerts[i].Why = "The reason could not be read: " + err.Error()
		} else if len(oldest) > 0 {
			a.Alerts[i].Why = oldest[0].Reason
		}
	}
}

type accountsPage struct {
	Source   source
	Here     link
	Accounts []alerted
	Pager    pager
}

func (c *console) accounts(ctx context.Context, here link) (page, error) {
	s, filter, err := c.selection(here)
	if err != nil {
		return page{}, err
	}
	stats, err := s.op.Stats(ctx)
	if err != nil {
		return page{}, err
	}
	part := strings.ToLower(strings.TrimSpace(filter.Account))
	var found []alerted
	for _, account := range stats {
		if strings.Contains(strings.ToLower(account.Account), part) {
			found = append(found, newAlerted(s, account))
		}
	}
	p := accountsPage{Source: s, Here: here}
	p.Accounts, p.Pager, err = cut(found, here, accountsPerPage)
	return page{Template: "accounts", Title: "Accounts of " + s.Name, Data: p}, err
}
