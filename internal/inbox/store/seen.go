package store

import (
	"context"
	"time"

	"github.com/oncekit/oncekit/internal/db"
)

// Sequences returns up to limit stored sequences above after, in order.
func (s *Store) Sequences(ctx context.Context, account, after int64, limit int) ([]int64, error) {
	refs, err := db.Select(ctx, s.DB, db.Only[string], s.sql.Sequences, account, SequenceRef(after), limit)
	return db.Column(refs, func(ref *string) int64 { return SequenceOf(*ref) }), err
}

// Unapplied returns, in order, the sequences of the events in the queue whose change is not committed.
func (s *Store) Unapplied(ctx context.Context, account int64) ([]int64, error) {
	refs, err := db.Select(ctx, s.DB, db.Only[string], s.sql.Unapplied, account)
	return db.Column(refs, func(ref *string) int64 { return SequenceOf(*ref) }), err
}

// Tasks hands visit the ref of each of an account's tasks that has failed or is not under way,
// with its id if it is parked and otherwise 0.
func (s *Store) Tasks(ctx context.Context, account int64, visit func(ref string, parked int64)) error {
	return s.Read(ctx, func(q db.Session) error {
		return db.Each(q, func(r *Row) []any { return []any{&r.Ref, &r.ID} }, func(r Row) bool {
			visit(r.Ref, r.ID)
			return true
		}, s.sql.Tasks, account)
	})
}

const (
	sweepStep = 2000
	// seenSlack is how long after its stored time an event may have finished with no outcome, as under schema version 1.
	seenSlack = time.Hour
)

// Sweep forgets the ids and outcomes of events that finished before cutoff, sequences among
// them only if asked. It goes in short steps, so that it holds up no writer. It returns the
// highest sequence that was ever forgotten.
func (s *Store) Sweep(ctx context.Context, account Account, sequences bool, cutoff, now int64) (forgotten int64, err error) {
	end := SequenceRefs
	if sequences {
		end = TaskRefs
	}
	for from, to := "", ""; to != end; from = to {
		next, err := db.Select(ctx, s.DB, db.Only[string], s.sql.SweepStep, account.ID, from, end, sweepStep)
		if err != nil {
			return account.Forgotten, err
		}
		to = append(next, end)[0]
		if to == end {
			account.Swept = now
		}
		if err := s.Write(ctx, func(q db.Session) error { return s.sweep(q, &account, from, to, cutoff-seenSlack.Microseconds()) }); err != nil {
			return account.Forgotten, err
		}
	}
	return account.Forgotten, nil
}

func (s *Store) sweep(q db.Session, account *Account, from, to string, cutoff int64) error {
	var refs, ids []string
	err := db.Each(q, func(r *Row) []any { return []any{&r.Ref, &r.EventID} }, func(r Row) bool {
		refs, ids = append(refs, r.Ref), append(ids, r.EventID)
		account.Forgotten = max(account.Forgotten, SequenceOf(r.Ref))
		return true
	}, s.sql.Sweep, account.ID, from, to, cutoff)
	if err == nil && len(refs) > 0 {
		_, err = q.Exec(s.sql.SweepOutcome, account.ID, ids, refs)
	}
	if err == nil {
		_, err = q.Exec(s.sql.Swept, account.ID, account.Forgotten, account.Swept)
	}
	return err
}
