package store

import (
	"context"
	"errors"

	"github.com/oncekit/oncekit/internal/db"
)

// ErrNoAccount is an account that has been erased, or that the database has lost.
var ErrNoAccount = errors.New("the account is no longer stored")

// Entry is an event or a task to queue.
type Entry struct {
	Account                   int64
	Ref, EventID, Type, Trace string
	Payload                   []byte
	// Reason parks the entry on arrival, at Stage.
	Reason string
	Stage  Stage
}

// Place returns the state and the due time with which e is stored.
func (e *Entry) Place(now int64) (state, due int64) {
	if e.Reason != "" {
		return int64(Parked), Never
	}
	return int64(Ready), now
}

// Fate is what became of an [Entry]. The numbers appear in each database's SQL.
type Fate int64

const (
	// Queued was new.
	Queued Fate = 0
	// Duplicate was known.
	Duplicate Fate = 1
	// Clashed has a Ref that is known under another event id. It is stored, and parked.
	Clashed Fate = 2
	// Orphaned was not stored, because its account is not.
	Orphaned Fate = 3
)

// ClashReason is why an entry that has Clashed is parked.
const ClashReason = "its sequence belongs to another event: two integrations share this account's name, or one was reset"

// Progress is a catch-up's new record of itself. It is saved only if Lease is still held
// and the stored one is still Old, as it may not be after a failover.
type Progress struct {
	Lease
	Old, New string
}

// Accept queues the entries that are new, and returns once that is committed. It follows no
// caller's context, since it may be writing for many.
func (s *Store) Accept(entries []Entry, now int64) (fates []Fate, err error) {
	err = s.Commit(s.Detached(), db.ForDelivery, func(q db.Session) error {
		fates, err = s.enqueue(q, entries, now, nil)
		return err
	})
	return fates, err
}

// Advance queues the entries that are new together with saving progress.
func (s *Store) Advance(ctx context.Context, entries []Entry, now int64, progress Progress) (fates []Fate, err error) {
	err = s.Atomic(ctx, func(q db.Session) error {
		fates, err = s.enqueue(q, entries, now, &progress)
		return err
	})
	return fates, err
}

// enqueue leaves for a further statement an entry that has the Ref of an earlier one, and one that has clashed.
func (s *Store) enqueue(q db.Session, entries []Entry, now int64, progress *Progress) ([]Fate, error) {
	distinct, places := withoutRepeats(entries)
	first, err := s.dialect.Insert(q, distinct, now, progress)
	if err != nil {
		return nil, err
	}
	fates := make([]Fate, len(entries))
	var rest []Entry
	var restAt []int
	for i, e := range entries {
		if place := places[i]; place >= 0 {
			fates[i] = first[place]
			if fates[i] != Clashed {
				continue
			}
			e.Ref, e.Reason = ClashRefs+e.Ref+e.EventID, ClashReason
		}
		rest, restAt = append(rest, e), append(restAt, i)
	}
	if len(rest) == 0 {
		return fates, nil
	}
	later, err := s.enqueue(q, rest, now, nil)
	for n, fate := range later {
		if i := restAt[n]; fates[i] != Clashed || fate != Queued {
			fates[i] = fate
		}
	}
	return fates, err
}

// withoutRepeats also gives each entry's place in the result, or -1.
func withoutRepeats(entries []Entry) (distinct []Entry, places []int) {
	places = make([]int, len(entries))
	if len(entries) == 1 {
		return entries, places
	}
	type key struct {
		account int64
		ref     string
	}
	taken := make(map[key]bool, len(entries))
	for i, e := range entries {
		places[i] = -1
		if k := (key{e.Account, e.Ref}); !taken[k] {
			taken[k], places[i] = true, len(distinct)
			distinct = append(distinct, e)
		}
	}
	return distinct, places
}
