package outbox

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/lease"
	"github.com/oncekit/oncekit/internal/outbox/store"
)

// step is one transaction of a shift. It renews the lease, records what has happened since
// the last, and commits the intents of what comes next, so that all of these share a commit.
type step struct {
	account, owner, dueBy int64
	// take is set on a shift's first step.
	take   bool
	sender Sender
	// hasty is set if it does not wait for a lost request to land.
	hasty bool

	tries   []*tried
	changes []store.Change
	agenda
	// held are the writes that the shift has yet to send, or is sending.
	held []int64
	// room is how many writes may be claimed, and probing is set while a probe is held.
	room    int
	probing bool
	// results asks for answered writes, but for those that are being handled. If gather is
	// set, it does so only if there is too little to send.
	results, gather bool
	handling        []int64
	// idle lets the step end the lease, unless it finds work. Leaving ends it whatever there is.
	idle, leaving bool

	stepResult
}

// agenda says which statements a step cannot skip. The step leaves in it what is still to do.
type agenda struct {
	// recover retries the writes that are marked as sending, but are not held.
	recover bool
	// review finds heads for the lanes that writes have joined or left.
	review bool
	// retries is set while a write in stage Retry may be due.
	retries bool
	// after is the last id claimed. The index entries up to it are dead, and slow to pass over.
	after int64
}

// everything is the agenda that assumes nothing.
var everything = agenda{recover: true, review: true, retries: true}

func (a agenda) and(b agenda) agenda {
	return agenda{a.recover || b.recover, a.review || b.review, a.retries || b.retries, min(a.after, b.after)}
}

// nothing is the agenda that adds nothing to another.
var nothing = agenda{after: math.MaxInt64}

type stepResult struct {
	err error
	// leasedAt is a time, on this host, from which the lease lasts.
	leasedAt        time.Time
	before, breaker store.Breaker
	claimed         []*claim
	answered        []store.Write
	// moved is set if a write changed its stage.
	moved, released bool
}

// claim is a write whose intent is committed. Its Progress is as it was before that.
type claim struct {
	store.Write
	// sentAt is the SentAt that is stored.
	sentAt int64
	probe  bool
}

func (o *Outbox) runStep(ctx context.Context, st *step) {
	st.err = o.db.Write(ctx, func(s db.Session) error {
		st.leasedAt = time.Now()
		held, ours, err := o.store.Lease(s, st.account, st.owner, lease.Length, st.take)
		if err != nil {
			return err
		}
		if !ours {
			return db.ErrNotOwner
		}
		o.setClock(held.Now)
		st.before, st.breaker = held.Breaker, held.Breaker
		for _, part := range []func(db.Session, *step) error{o.record, o.recoverLost, o.review, o.claim, o.fetchResults, o.conclude} {
			if err := part(s, st); err != nil {
				return err
			}
		}
		return nil
	})
}

func (o *Outbox) record(s db.Session, st *step) error {
	rules, changes := o.rules(), slices.Clip(st.changes)
	for _, t := range st.tries {
		changes = append(changes, t.change)
		st.breaker = rules.afterProbe(st.breaker, t)
		st.review = st.review || t.change.Stage == store.Review
		st.retries = st.retries || t.change.Stage == store.Retry
		for _, name := range t.answer.Learned {
			if err := o.store.Remember(s, st.account, name); err != nil {
				return err
			}
		}
	}
	if len(changes) > 0 {
		st.moved = true
		if _, err := o.store.Save(s, changes); err != nil {
			return err
		}
	}
	return nil
}

// recoverLost retries the writes that are marked as sending but are not held, once their
// requests can no longer land. One with no Due was left by a sender that never recorded its try.
func (o *Outbox) recoverLost(s db.Session, st *step) error {
	if !st.recover {
		return nil
	}
	st.recover = false
	lost, err := o.store.Next(s, st.account, store.Sending, st.dueBy, 0, st.held, page)
	if err != nil || len(lost) == 0 {
		return err
	}
	var unrecorded int64
	changes := db.Column(lost, func(w *store.Write) store.Change {
		c := unchanged(w)
		c.Due = 0
		if w.Due == 0 {
			unrecorded++
		}
		if w.Due == 0 && !st.hasty {
			c.Due = st.sender.Protection(&w.Request).landsBy(o.now())
		}
		if c.Due == 0 {
			c.Stage = store.Retry
		}
		return c
	})
	st.breaker = afterRecovery(st.breaker, unrecorded)
	_, err = o.store.Save(s, changes)
	return err
}

func (o *Outbox) review(s db.Session, st *step) error {
	if !st.review {
		return nil
	}
	lanes, err := o.store.Review(s, st.account, page)
	st.review = len(lanes) == page
	if err != nil || len(lanes) == 0 {
		return err
	}
	st.moved = true
	slices.Sort(lanes)
	promoted, err := o.store.Promote(s, st.account, slices.Compact(lanes))
	if promoted > 0 {
		st.after = 0
	}
	return err
}

func (o *Outbox) claim(s db.Session, st *step) (err error) {
	var next []store.Write
	probe := st.breaker.Failures > 0
	switch {
	case st.room <= 0, probe && (st.probing || st.breaker.RetryAt > st.dueBy):
	case probe:
		next, err = o.nextProbe(s, st.account, st.dueBy, st.breaker, len(st.held))
	default:
		next, err = o.nextWrites(s, st)
	}
	// A database that has fallen back may offer again what is still under way.
	next = slices.DeleteFunc(next, func(w store.Write) bool { return slices.Contains(st.held, w.ID) })
	if err != nil || len(next) == 0 {
		return err
	}
	now := o.now()
	for _, w := range next {
		c := &claim{Write: w, sentAt: w.SentAt, probe: probe}
		if c.sentAt == 0 {
			c.sentAt = now
		}
		st.claimed = append(st.claimed, c)
	}
	return o.store.Intend(s, db.Column(next, func(w *store.Write) int64 { return w.ID }), now)
}

// nextWrites takes retries first, as their keys are growing old.
func (o *Outbox) nextWrites(s db.Session, st *step) (retries []store.Write, err error) {
	if st.retries {
		retries, err = o.store.Next(s, st.account, store.Retry, st.dueBy, 0, nil, st.room)
	}
	room := st.room - len(retries)
	st.retries = room == 0
	if err != nil || room == 0 {
		return retries, err
	}
	ready, err := o.store.Next(s, st.account, store.Ready, st.dueBy, st.after, nil, room)
	if err == nil && len(ready) == 0 && st.after != 0 { // A write may have committed behind it.
		ready, err = o.store.Next(s, st.account, store.Ready, st.dueBy, 0, nil, room)
	}
	st.after = 0
	if len(ready) == room {
		st.after = ready[room-1].ID
	}
	return append(retries, ready...), err
}

func (o *Outbox) fetchResults(s db.Session, st *step) (err error) {
	if st.gather && len(st.claimed) > 0 && len(st.claimed) == st.room {
		st.results = false
	}
	if st.results {
		st.answered, err = o.store.Next(s, st.account, store.Answered, st.dueBy, 0, st.handling, handler.MaxBatch)
	}
	return err
}

func (o *Outbox) conclude(s db.Session, st *step) error {
	if st.breaker != st.before {
		if err := o.store.SetBreaker(s, st.account, st.breaker); err != nil {
			return err
		}
	}
	st.released = st.leaving || (st.idle && !st.review && len(st.claimed)+len(st.answered) == 0)
	if !st.released {
		return nil
	}
	return o.store.Release(s, st.account)
}
