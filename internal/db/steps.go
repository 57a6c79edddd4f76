package db

import (
	"context"
	"time"
)

const (
	// firstStep is how many rows one transaction of a long job changes, so that it holds up no other writer.
	firstStep = 1000
	// Where transactions overlap, a step that takes less than quickStep doubles the next, up to maxStep.
	// There each step may pass over the dead rows of all before it, so small steps take quadratic time.
	quickStep, maxStep = 250 * time.Millisecond, 64 * firstStep
)

// InSteps runs change through [DB.Write] until it changes fewer rows than its limit.
func (d *DB) InSteps(ctx context.Context, change func(s Session, limit int) (int64, error)) error {
	for limit := firstStep; ; {
		var changed int64
		began := time.Now()
		err := d.Write(ctx, func(s Session) (err error) {
			changed, err = change(s, limit)
			return err
		})
		if err != nil || changed < int64(limit) {
			return err
		}
		if d.Concurrent() && time.Since(began) < quickStep {
			limit = min(2*limit, maxStep)
		}
	}
}
