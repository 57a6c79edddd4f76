package worker

import (
	"math"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/lease"
)

// A poll is followed by a rest of pollRestFactor times its own length, up to maxPollRest. On
// PostgreSQL it steps over every dead row, and an old snapshot keeps those from being cleared.
const pollRestFactor, maxPollRest = 20, time.Second

func (e *engine) pollIn(wait time.Duration) {
	e.mu.Lock()
	if at := time.Now().Add(wait); at.Before(e.pollAt) {
		e.pollAt = at
	}
	e.mu.Unlock()
	account.Signal(e.woken)
}

// untilPoll needs the lock.
func (e *engine) untilPoll() time.Duration {
	if e.mode != Forever && len(e.held) == 0 {
		return time.Until(e.pollAt)
	}
	return max(time.Until(e.pollAt), time.Until(e.pollRested))
}

// poll finds the work that nothing announces: retries, other replicas' rows, leases that
// have run out, and rows that committed late, below a floor.
func (e *engine) poll() error {
	began := time.Now()
	e.mu.Lock()
	applied := e.applied
	e.pollAt, e.applied = began.Add(e.PollInterval), map[int64][]string{}
	e.mu.Unlock()

	heads, err := e.Store.Heads(e.stopping, e.IDs())
	if err != nil {
		return err
	}
	var waiting, expired []int64
	now := e.Now()
	e.mu.Lock()
	e.pollRested = time.Now().Add(min(pollRestFactor*time.Since(began), maxPollRest))
	for _, h := range heads {
		switch {
		case h.State == store.Ready, h.State == store.Owed:
			e.expect(queueID{h.Account, h.State}, h.Due)
		case h.State == store.Waiting && h.Due <= now:
			waiting = append(waiting, h.Account)
		case h.State == store.Claimed && h.Due <= h.Now:
			expired = append(expired, h.Account)
			if h.Now-h.Due > lease.Length.Microseconds() && !e.isApplying(h.Account) {
				e.foundLocked(h.Account)
			}
		case h.State == store.Parked && len(applied[h.Account]) > 0:
			e.work.Go(func() { e.clearReplaced(h.Account, applied[h.Account]) })
		}
	}
	e.mu.Unlock()

	if err := e.revive(waiting, func() (int64, error) { return e.Store.Wake(e.stopping, waiting, now) }); err != nil {
		return err
	}
	return e.revive(expired, func() (int64, error) { return e.Store.Expire(e.stopping, expired, e.owner, e.heldIDs()) })
}

// revive runs move, which makes rows of the accounts claimable.
func (e *engine) revive(accounts []int64, move func() (int64, error)) error {
	if len(accounts) == 0 {
		return nil
	}
	moved, err := move()
	if moved == store.MoveStep {
		e.pollIn(0)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for i := 0; moved > 0 && i < len(accounts); i++ {
		e.expect(queueID{accounts[i], store.Ready}, math.MinInt64)
		e.expect(queueID{accounts[i], store.Owed}, math.MinInt64)
	}
	return err
}

func (e *engine) heldIDs() []int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	ids := make([]int64, 0, len(e.held))
	for j := range e.held {
		ids = append(ids, j.ID)
	}
	return ids
}

// foundLocked logs a stall once an account's rows have been found locked, again and again, for a lease. It needs the lock.
func (e *engine) foundLocked(id int64) {
	now, span := time.Now(), e.locked[id]
	if now.Sub(span[1]) > lease.Length {
		span[0] = now
	}
	span[1] = now
	e.locked[id] = span
	if a := e.WithID(id); a != nil && now.Sub(span[0]) > lease.Length {
		e.lockLog.Do(func() {
			a.Log.Warn("events are stalled: another transaction holds their records, as a slow handler or a frozen replica does",
				"for", now.Sub(span[0]).Round(time.Second))
		})
	}
}
