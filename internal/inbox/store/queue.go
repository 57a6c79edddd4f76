package store

import (
	"context"
	"math"
)

// Never is the due time of a parked row.
const (
	Never = math.MaxInt64
	never = "9223372036854775807"
)

// The first letter of a Ref says what follows it.
const (
	// ClashRefs is an event whose sequence belongs to another.
	ClashRefs = "c"
	// HashRefs is the hash of a body that has no readable id.
	HashRefs = "h"
	// IDRefs is an event id.
	IDRefs = "i"
	// SequenceRefs is a sequence, padded so that it sorts.
	SequenceRefs = "s"
	// TaskRefs is work that the SDK made itself, which is not deduplicated.
	TaskRefs = "t"
)

// Entry is an event or task to queue.
type Entry struct {
	Account int64
	// Ref is what makes two entries the same.
	Ref     string
	EventID string
	Payload []byte
	// Reason parks the entry on arrival.
	Reason string
}

// Accept queues the entries that are new, and returns once that is committed.
// It also returns those that it parked as clashes.
func (s *Store) Accept(ctx context.Context, entries []Entry, now int64) (clashes []Entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err = s.accept(ctx, s.db, func(q session) error {
		clashes, err = enqueue(q, entries, now)
		return err
	})
	return clashes, err
}

func enqueue(s session, entries []Entry, now int64) (parked []Entry, err error) {
	for len(entries) > 0 {
		distinct, rest := splitRepeats(entries)
		clashes, err := s.dialect.insert(s, distinct, now)
		if err != nil {
			return nil, err
		}
		for _, e := range clashes {
			e.Ref = ClashRefs + e.Ref + e.EventID
			e.Reason = "its sequence belongs to another event: two integrations share this account's name, or one was reset"
			rest, parked = append(rest, e), append(parked, e)
		}
		entries = rest
	}
	return parked, nil
}

// splitRepeats drops plain repeats, and leaves for a later statement an entry
// that has the Ref of an earlier one under another event id.
func splitRepeats(entries []Entry) (distinct, rest []Entry) {
	if len(entries) == 1 {
		return entries, nil
	}
	first := make(map[MarkKey]string, len(entries))
	for _, e := range entries {
		key := MarkKey{e.Account, e.Ref}
		if id, repeated := first[key]; !repeated {
			first[key], distinct = e.EventID, append(distinct, e)
		} else if id != e.EventID {
			rest = append(rest, e)
		}
	}
	return distinct, rest
}
