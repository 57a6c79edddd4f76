package db

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// promptLimit bounds a step that other accounts wait for, so that they soon get another
	// connection if this one has gone silent.
	promptLimit = 2 * time.Second
	// It doubles with each promptStrikes time-outs, so a database that is only slow still gets its
	// work done. They are forgotten after promptMemory without one.
	promptStrikes, promptMemory = 8, time.Minute
	maxPromptLimit              = 16 * promptLimit
)

// timeouts counts the steps that have recently passed their limit.
type timeouts struct {
	mu    sync.Mutex
	count int
	last  time.Time
}

func (t *timeouts) limit() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count > 0 && time.Since(t.last) > promptMemory {
		t.count = 0
	}
	return min(promptLimit<<min(t.count/promptStrikes, 8), maxPromptLimit)
}

func (t *timeouts) add() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count++
	t.last = time.Now()
}

var errNotPrompt = errors.New("the database did not answer promptly")

// Promptly bounds a step that other accounts wait for. Where writers take turns, the step
// may be waiting for its own, and gets the whole [Timeout].
func (d *DB) Promptly(ctx context.Context) (context.Context, context.CancelFunc) {
	if !d.Concurrent() {
		return context.WithTimeout(ctx, Timeout)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, d.timeouts.limit(), errNotPrompt)
	return ctx, func() {
		if errors.Is(context.Cause(ctx), errNotPrompt) {
			d.timeouts.add()
		}
		cancel()
	}
}
