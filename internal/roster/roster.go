// Package roster keeps a receiver's or an outbox's accounts equal to the user's own list of them.
package roster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/timing"
)

const (
	// Interval is the time between the refreshes that Run makes.
	Interval = 15 * time.Second
	// rest is the least time between two refreshes, however many unknown names are asked for.
	rest = time.Second
	// timeout bounds one refresh.
	timeout = 30 * time.Second
)

// Roster refreshes accounts from a source. A nil Roster has none, and does nothing.
type Roster struct {
	refresh func(context.Context) error
	// read is set once the list has been.
	read atomic.Bool

	mu sync.Mutex
	// next is the refresh that has not begun yet, and last the one before it.
	next, last *round
}

type round struct {
	done  chan struct{}
	ended time.Time
	err   error
	// abandoned is set if its caller left, so that whoever shares it needs another.
	abandoned bool
}

// New returns a Roster that hands put each account that list gives, and remove each name
// that it gave before and no longer does. It returns nil if list is nil. A list that fails
// removes nobody, and an account that put refuses stops no other.
func New[A any](list func(context.Context) ([]A, error), name func(A) string, put func(context.Context, A) error, remove func(name string)) *Roster {
	if list == nil {
		return nil
	}
	r, listed := &Roster{}, map[string]bool{}
	r.refresh = func(ctx context.Context) error {
		accounts, err := list(ctx)
		if err != nil {
			return fmt.Errorf("list the accounts: %w", err)
		}
		now, refused := make(map[string]bool, len(accounts)), Refused{}
		for _, account := range accounts {
			now[name(account)] = true
			if err := put(ctx, account); err != nil {
				refused[name(account)] = err
			}
		}
		for gone := range listed {
			if !now[gone] {
				remove(gone)
			}
		}
		listed = now
		r.read.Store(true)
		if len(refused) > 0 {
			return refused
		}
		return nil
	}
	return r
}

// Unread reports whether there is a list that has never been read.
func (r *Roster) Unread() bool { return r != nil && !r.read.Load() }

// Blind returns the error of a refresh only if the list has never been read. Until then an
// operator's answer would leave accounts out, and from then on it has those that are known.
func (r *Roster) Blind(err error) error {
	if r.Unread() {
		return err
	}
	return nil
}

// Refused is the error of a refresh that served all but some accounts, with each one's cause.
type Refused map[string]error

func (r Refused) Error() string {
	for _, err := range r {
		return fmt.Sprintf("%d listed accounts cannot be served, such as: %v", len(r), err)
	}
	return ""
}

// For returns what a refresh's error means for one account, or for the list as a whole if name is "".
func For(name string, err error) error {
	if refused, ok := errors.AsType[Refused](err); ok {
		return refused[name]
	}
	return err
}

// Refresh returns once a refresh that began after the call has ended. Callers share it, so
// one that it starts outlasts ctx.
func (r *Roster) Refresh(ctx context.Context) error {
	if r == nil {
		return nil
	}
	return r.join(ctx, context.WithoutCancel(ctx))
}

// join waits under ctx for the next refresh. If it is the first to, it runs that under life.
func (r *Roster) join(ctx, life context.Context) error {
	for ctx.Err() == nil {
		r.mu.Lock()
		first, previous := r.next == nil, r.last
		if first {
			r.next = &round{done: make(chan struct{})}
		}
		current := r.next
		r.mu.Unlock()
		if first {
			r.run(life, previous, current)
		}
		if current.await(ctx) && !current.abandoned {
			return current.err
		}
	}
	return ctx.Err()
}

// await reports false if ctx ended first.
func (r *round) await(ctx context.Context) bool {
	select {
	case <-r.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// Freshen is Refresh, unless the latest one ended less than age ago. One that it starts ends with ctx.
func (r *Roster) Freshen(ctx context.Context, age time.Duration) error {
	if r == nil {
		return nil
	}
	if r.Unread() {
		age = min(age, rest)
	}
	r.mu.Lock()
	last := r.last
	r.mu.Unlock()
	if last != nil {
		select {
		case <-last.done:
			if !last.abandoned && time.Since(last.ended) < age {
				return last.err
			}
		default:
		}
	}
	return r.join(ctx, ctx)
}

func (r *Roster) run(ctx context.Context, previous, current *round) {
	defer close(current.done)
	if previous != nil && previous.await(ctx) {
		_ = timing.System{}.Sleep(ctx, rest-time.Since(previous.ended))
	}
	current.abandoned = ctx.Err() != nil
	r.mu.Lock()
	r.next = nil
	if !current.abandoned {
		r.last = current
	}
	r.mu.Unlock()
	if !current.abandoned {
		current.err = handler.Call(ctx, timeout, r.refresh)
		current.ended, current.abandoned = time.Now(), ctx.Err() != nil
	}
}

// Watch refreshes now and at each Interval until ctx ends, and hands failed each error.
func (r *Roster) Watch(ctx context.Context, failed func(error)) {
	for r != nil && ctx.Err() == nil {
		if err := r.Freshen(ctx, rest); err != nil && ctx.Err() == nil {
			failed(err)
		}
		_ = timing.System{}.Sleep(ctx, timing.Backoff(Interval, Interval, 1))
	}
}
