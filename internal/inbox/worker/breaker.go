package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
)

// breakerWait is how long an account's reads may all hang, or fail, before the breaker opens.
const breakerWait = 2 * time.Second

var errBreakerOpen = handler.Transient(errors.New("put off while the vendor's API is not answering"))

// breaker limits an account's reads. While none is getting an answer, it turns away those that
// find no free place: waiting, they would fill the account's share, and hold up events that need no read.
type breaker struct {
	mu     sync.Mutex
	places db.Semaphore
	// silentSince is when the first read since the last answer began.
	silentSince time.Time
}

func (b *breaker) do(ctx context.Context, read func() error) error {
	if err := b.enter(ctx); err != nil {
		return err
	}
	defer b.places.Release()
	err := read()
	if !handler.IsOutage(err) && !handler.TimedOut(err) {
		b.mu.Lock()
		b.silentSince = time.Time{}
		b.mu.Unlock()
	}
	return err
}

func (b *breaker) enter(ctx context.Context) error {
	for {
		left := b.timeLeft()
		select {
		case b.places <- struct{}{}:
			return nil
		default:
		}
		if left <= 0 {
			return errBreakerOpen
		}
		limited, cancel := context.WithTimeout(ctx, left)
		err := b.places.Acquire(limited)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}

// timeLeft returns how long until the breaker opens.
func (b *breaker) timeLeft() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.places == nil {
		b.places = make(db.Semaphore, outsideWidth)
	}
	if b.silentSince.IsZero() {
		b.silentSince = time.Now()
	}
	return breakerWait - time.Since(b.silentSince)
}
