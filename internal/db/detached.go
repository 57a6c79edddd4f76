package db

import (
	"context"
	"time"
)

// sharedDeadline is a context that the work of one second shares.
type sharedDeadline struct {
	ctx    context.Context
	cancel context.CancelFunc
	made   time.Time
}

// Detached returns a context for work that no caller may cut short. It ends up to a second
// before the [Timeout], because a timer for each delivery would slow a lone sender.
func (d *DB) Detached() context.Context {
	shared := d.detached.Load()
	if shared == nil || time.Since(shared.made) > time.Second {
		shared = &sharedDeadline{made: time.Now()}
		shared.ctx, shared.cancel = context.WithTimeout(context.Background(), Timeout) //nolint:gosec // Other work may be using it. The time-out frees it.
		d.detached.Store(shared)
	}
	return shared.ctx
}
