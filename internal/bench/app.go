package main

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/kit"
)

const account = "main"

// start runs r until stop is called.
func start(ctx context.Context, r kit.Runner) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	return func() error {
		cancel()
		return <-ended
	}
}

// unfinished counts the pending events or writes, and fails if any is parked.
func unfinished(ctx context.Context, r kit.Runner) (pending int64, err error) {
	stats, err := r.Stats(ctx)
	for _, s := range stats {
		pending, err = pending+s.Pending, errors.Join(err, expect("parked", s.Parked, 0))
	}
	return pending, err
}

func expectPending(ctx context.Context, r kit.Runner, want int) error {
	pending, err := unfinished(ctx, r)
	return errors.Join(err, expect("pending", pending, int64(want)))
}

// accountName names the ith of many accounts. The first is the usual one.
func accountName(i int) string {
	if i == 0 {
		return account
	}
	return "account-" + strconv.Itoa(i)
}

// An app is an application built on oncekit: a receiver or an outbox with one
// account, whose handlers write to a mirror.
type app[R kit.Runner] struct {
	*mirror
	runner R
	// hook is the webhook endpoint of a receiver.
	hook http.Handler
}

type (
	doorloomApp struct{ app[*doorloom.Receiver] }
	birpApp     = app[*birp.Receiver]
)

// apply times the runner from its start, beside work if there is any, until
// the mirror has the tally want. Nothing may be left over.
func (a app[R]) apply(ctx context.Context, measure measurer, n int, want tally, work func(context.Context) error) (sample, error) {
	var stop func() error
	got, err := measure(ctx, n, func(ctx context.Context) error {
		if stop = start(ctx, a.runner); work != nil {
			if err := work(ctx); err != nil {
				return err
			}
		}
		return a.await(ctx, want)
	})
	if err = errors.Join(err, stop()); err != nil {
		return nil, err
	}
	return got, expectPending(ctx, a.runner, 0)
}

// newDoorloomApp takes the defaults, but for the interval: scheduled catch-ups
// are no row's subject.
func newDoorloomApp(ctx context.Context, d *database, edits ...func(*doorloom.ReceiverConfig)) (a doorloomApp, err error) {
	if a.mirror, err = newMirror(ctx, d); err != nil {
		return a, err
	}
	cfg := doorloom.ReceiverConfig{DB: d.DB, OnAvailability: a.onAvailability, CatchUpInterval: time.Hour}
	for _, edit := range edits {
		edit(&cfg)
	}
	if a.runner, err = doorloom.NewReceiver(ctx, cfg); err != nil {
		return a, err
	}
	a.hook, err = a.add(ctx, account)
	return a, err
}

// add serves an account by webhooks alone.
func (a doorloomApp) add(ctx context.Context, name string) (http.Handler, error) {
	return a.runner.Add(ctx, doorloom.Account{Name: name, Secrets: []string{secret}, NoCatchUp: true})
}

// addMany serves n accounts in all, and returns their endpoints.
func (a doorloomApp) addMany(ctx context.Context, n int) (hooks []http.Handler, err error) {
	hooks = make([]http.Handler, n)
	return hooks, inParallel(ctx, 1, n, func(ctx context.Context, i int) (err error) {
		hooks[i], err = a.add(ctx, accountName(i))
		return err
	})
}

// fill queues the first n events of f, and applies none.
func (a doorloomApp) fill(ctx context.Context, d *database, f feed, n int) error {
	if f.accounts == 1 {
		return a.catchUp(ctx, d, f, n)
	}
	hooks, err := a.addMany(ctx, f.accounts)
	if err != nil {
		return err
	}
	const callers = 8 // It divides the accounts, so each one's events arrive in order.
	return inParallel(ctx, callers, n, func(ctx context.Context, i int) error { return f.delivery(i+1).to(ctx, hooks[i%f.accounts]) })
}

// listFrom gives the account an API that lists f up to a sequence.
func (a doorloomApp) listFrom(ctx context.Context, d *database, f feed, last int) error {
	client, err := doorloomClient(d.serve(eventListing(f, last)))
	if err == nil {
		_, err = a.runner.Add(ctx, doorloom.Account{Name: account, Secrets: []string{secret}, Client: client})
	}
	return err
}

// catchUp queues the events of f up to a sequence, and applies none.
func (a doorloomApp) catchUp(ctx context.Context, d *database, f feed, last int) error {
	if err := a.listFrom(ctx, d, f, last); err != nil {
		return err
	}
	if err := a.runner.CatchUp(ctx, account); err != nil {
		return err
	}
	_, err := a.add(ctx, account)
	return err
}
