//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/oncekit/oncekit/doolae"
)

const (
	// keyLife is DOOLAE's 24 hours, less a margin for retries and clock error.
	keyLife = 23 * time.Hour
	// maxKeys bounds the refusals of one notification that DOOLAE may have stored.
	maxKeys = 1000
)

// notice is a notification's body, and its name in the ledger.
type notice struct {
	RoomID string       `json:"room_id"`
	Month  doolae.Month `json:"month"`
}

// key returns the notice's idempotency key number i, which is the same in every run.
func (n notice) key(i int) string {
	return doolae.KeyFor("bill-notice", n.RoomID, n.Month.String(), strconv.Itoa(i))
}

// notify sends n, unless an earlier run did.
//
// DOOLAE replays a refusal for a day, so a room that was fixed needs a new key.
// The keys are numbered, and one is passed over only when DOOLAE replays its
// refusal. A run with no ledger thus comes to the key that did the work.
func (j *job) notify(ctx context.Context, n notice) error {
	last := j.ledger.latest(n)
	if last.State == sending && time.Since(last.At).Abs() > keyLife {
		if j.assume == "" {
			return fmt.Errorf("its notification of %s may have gone out, and is too old to retry safely: "+
				"find out, then rerun this room with -assume sent or -assume unsent", last.At.Format(time.RFC3339))
		}
		last = entry{notice: n, State: j.assume}
		if err := j.ledger.record(last); err != nil || last.State == sent {
			return err
		}
	}
	// Only the key in doubt can settle the doubt: those before it may have expired.
	inDoubt, first := last.State == sending, 0
	if inDoubt {
		first = last.Key
	}
	for i := first; i < maxKeys; i++ {
		err := j.send(ctx, n, i, inDoubt && i == first)
		if e, ok := errors.AsType[*doolae.Error](err); !ok || !e.Replayed || !errors.Is(err, doolae.ErrNoWork) {
			return err
		}
	}
	return fmt.Errorf("its notification was refused %d times within a day", maxKeys)
}

// send tries key number i. The ledger has the intent before the request leaves,
// and keeps it, with its first time, until the outcome is known.
func (j *job) send(ctx context.Context, n notice, i int, resumed bool) error {
	if !resumed {
		if err := j.ledger.record(entry{notice: n, State: sending, Key: i}); err != nil {
			return err
		}
	}
	_, err := j.client.Notifications.Create(ctx, n, doolae.WithKey(n.key(i)))
	switch {
	case err == nil:
		return j.ledger.record(entry{notice: n, State: sent, Key: i})
	case errors.Is(err, doolae.ErrNoWork), !resumed && turnedAway(err):
		if err := j.ledger.record(entry{notice: n, State: unsent, Key: i}); err != nil {
			return err
		}
		return fmt.Errorf("its notification was not sent: %w", err)
	}
	return fmt.Errorf("its notification is in doubt, so rerun within %v hours of the first try: %w", keyLife.Hours(), err)
}

// turnedAway reports a call that itself did nothing, as with a 401 or a refused
// connection. That says nothing of an earlier run's request under the same key.
func turnedAway(err error) bool {
	e, ok := errors.AsType[*doolae.Error](err)
	return ok && !e.MayHaveRun && !errors.Is(err, doolae.ErrKeyReused)
}
