package worker

import (
	"cmp"
	"time"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/lease"
)

const (
	// claimRows and claimBytes bound one claim. Past heldBytes, only an account that holds
	// nothing is claimed for, and only up to smallClaim.
	claimRows, claimBytes = 1024, 4 << 20
	heldBytes, smallClaim = 8 << 20, 64 << 10
	// Accounts share heldRows equally. An account's share is no more than heldBatches for each
	// worker, and no less than minShare.
	heldRows, heldBatches, minShare = 4096, 16, 32
	// Nothing more is claimed to apply while this many accounts wait for a worker.
	maxTurns = 256
)

// nextClaim takes the claimable queues that have room, and reports whether it left any for lack of space.
func (e *engine) nextClaim() (c store.Claim, full bool) {
	c = store.Claim{Taker: e.taker(), Owner: e.owner, Now: e.Now(), Bytes: claimBytes}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.bytes > heldBytes {
		c.Bytes = smallClaim
	}
	equal, workers, rows := heldRows/max(len(e.claimable), len(e.queues), 1), e.Store.Workers(e.Workers), 0
	for q, floor := range e.claimable {
		limit := e.room(q, max(min(equal, e.workable(q.account, workers)), minShare))
		if limit == 0 {
			continue
		}
		delete(e.claimable, q)
		if e.WithID(q.account) == nil {
			continue
		}
		c.Wants = append(c.Wants, store.Want{Account: q.account, State: q.state, Floor: floor, Limit: limit})
		rows += limit
		if rows >= claimRows {
			return c, len(e.claimable) > 0
		}
	}
	return c, false
}

// room returns how many rows of a queue to claim. Afters are claimed only as they can start,
// and count against nothing else, so one that hangs holds up no change.
func (e *engine) room(q queueID, share int) int {
	held, step := cmp.Or(e.queues[q.account], &accountQueue{}), min(share, claimRows)/2
	switch {
	case q.state == store.Owed:
		return max(outsideWidth-held.afters, 0)
	case held.jobs+step > share, held.jobs > 0 && e.bytes > heldBytes, len(e.turns) >= maxTurns:
		return 0
	}
	return step
}

// workable returns how many of an account's rows the workers can soon apply. The rest are better
// left to other replicas. It needs the lock.
func (e *engine) workable(account int64, workers int) int {
	return max(heldBatches*workers*handler.BatchSize(e.Store, e.costOf(account)), minShare)
}

// shed hands back the last lanes of accounts whose handlers have turned out slower than their
// rows were claimed for. Ranked jobs stay, since later ranks would no longer wait for them.
func (e *engine) shed() {
	var surplus []*job
	workers := e.Store.Workers(e.Workers)
	e.mu.Lock()
	for _, q := range e.turns {
		for over := q.jobs - e.workable(q.id, workers); over > 0 && len(q.ready) > 1; {
			last := q.ready[len(q.ready)-1]
			if len(q.phases) > 0 || time.Since(last.jobs[0].claimed) < lease.Interval {
				break
			}
			q.ready, over = q.ready[:len(q.ready)-1], over-len(last.jobs)
			surplus = append(surplus, withFollowers([]*job{last.takeFirst()})...)
		}
	}
	e.mu.Unlock()
	if len(surplus) > 0 {
		e.release(surplus, 0)
	}
}
