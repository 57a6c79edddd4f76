//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oncekit/oncekit/doolae"
)

// grace lets the rooms under way at an interrupt end with a known outcome.
const grace = 3 * time.Second

type job struct {
	options
	client   *doolae.Client
	ledger   *ledger
	progress *log.Logger
}

// run works through the rooms, and names those that it did not finish.
func (j *job) run(ctx context.Context) error {
	calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()

	var (
		work     errgroup.Group
		mu       sync.Mutex
		ended    int
		failures []error
	)
	work.SetLimit(j.workers)
	for _, room := range j.rooms {
		work.Go(func() error {
			outcome, err := "", errors.New("interrupted before it began")
			if ctx.Err() == nil {
				outcome, err = j.finish(calls, room)
			}
			mu.Lock()
			defer mu.Unlock()
			if ended++; err != nil {
				outcome, failures = "failed", append(failures, fmt.Errorf("  %q: %w", room, err))
			}
			j.progress.Printf("[%d/%d] %q: %s", ended, len(j.rooms), room, outcome)
			return nil
		})
	}
	_ = work.Wait() // One room's failure stops no other.
	if len(failures) > 0 {
		return fmt.Errorf("%d of %d rooms failed:\n%w", len(failures), len(j.rooms), errors.Join(failures...))
	}
	return nil
}

// finish does what is left of one room.
func (j *job) finish(ctx context.Context, room string) (outcome string, err error) {
	n := notice{RoomID: room, Month: j.month}
	if j.ledger.latest(n).State == sent {
		return "already done", nil
	}
	// A rerun asks for the bill again, under a fresh key. No stored refusal can
	// answer it, and a bad API key or an outage fails here, with nothing in doubt.
	_, err = j.client.Bills.Create(ctx, doolae.BillParams{RoomID: room, Month: j.month})
	if err != nil && !errors.Is(err, doolae.ErrResourceExists) {
		return "", fmt.Errorf("no bill: %w", err)
	}
	if err := j.notify(ctx, n); err != nil {
		return "", fmt.Errorf("has its bill, but: %w", err)
	}
	return "billed and notified", nil
}
