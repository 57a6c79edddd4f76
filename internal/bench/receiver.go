package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
)

const account = "main"

// receiver is what the two vendors' receivers share.
type receiver interface {
	Run(context.Context) error
	Stats(context.Context) ([]doorloom.Stats, error)
}

// start runs r until stop is called.
func start(ctx context.Context, r receiver) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- r.Run(ctx) }()
	return func() error {
		cancel()
		return <-ended
	}
}

// unfinished counts the pending events, and fails if any is parked.
func unfinished(ctx context.Context, r receiver) (pending int64, err error) {
	stats, err := r.Stats(ctx)
	for _, s := range stats {
		pending, err = pending+s.Pending, errors.Join(err, expect("parked events", s.Parked, 0))
	}
	return pending, err
}

func expectPending(ctx context.Context, r receiver, want int) error {
	pending, err := unfinished(ctx, r)
	return errors.Join(err, expect("pending events", pending, int64(want)))
}

// An app is an application built on oncekit: a receiver with one account, whose
// handlers write to a mirror.
type app[R receiver] struct {
	*mirror
	receiver R
	hook     http.Handler
}

type (
	doorloomApp struct{ app[*doorloom.Receiver] }
	birpApp     = app[*birp.Receiver]
)

// apply times the receiver from its start, beside work if there is any, until
// the mirror has the tally want. Nothing may be left over.
func (a app[R]) apply(ctx context.Context, measure measurer, n int, want tally, work func(context.Context) error) (sample, error) {
	var stop func() error
	got, err := measure(ctx, n, func(ctx context.Context) error {
		if stop = start(ctx, a.receiver); work != nil {
			if err := work(ctx); err != nil {
				return err
			}
		}
		return a.await(ctx, want)
	})
	if err = errors.Join(err, stop()); err != nil {
		return nil, err
	}
	return got, expectPending(ctx, a.receiver, 0)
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
	if a.receiver, err = doorloom.NewReceiver(ctx, cfg); err != nil {
		return a, err
	}
	a.hook, err = a.add(ctx, account)
	return a, err
}

// add serves an account by webhooks alone.
func (a doorloomApp) add(ctx context.Context, name string) (http.Handler, error) {
	return a.receiver.Add(ctx, doorloom.Account{Name: name, Secrets: []string{secret}, NoCatchUp: true})
}

// listFrom gives the account an API that lists f up to a sequence.
func (a doorloomApp) listFrom(ctx context.Context, d *database, f feed, last int) error {
	client, err := doorloomClient(d.serve(eventListing(f, last)))
	if err == nil {
		_, err = a.receiver.Add(ctx, doorloom.Account{Name: account, Secrets: []string{secret}, Client: client})
	}
	return err
}

// catchUp queues the events of f up to a sequence, and applies none.
func (a doorloomApp) catchUp(ctx context.Context, d *database, f feed, last int) error {
	if err := a.listFrom(ctx, d, f, last); err != nil {
		return err
	}
	if err := a.receiver.CatchUp(ctx, account); err != nil {
		return err
	}
	_, err := a.add(ctx, account)
	return err
}
