package store

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/operator"
	"github.com/oncekit/oncekit/kit"
)

// Tally has the counts of an account's queue.
type Tally struct {
	Account, Pending, Failing, Parked, InDoubt int64
	// Oldest is when the oldest pending row was received, or 0.
	Oldest int64
}

// Tallies counts the queues of those accounts that have one.
func (s *Store) Tallies(ctx context.Context, accounts []int64) ([]Tally, error) {
	return db.Select(ctx, s.DB, func(t *Tally) []any {
		return []any{&t.Account, &t.Pending, &t.Failing, &t.Parked, &t.InDoubt, &t.Oldest}
	},
		s.sql.Tally, accounts)
}

// Filter is a [kit.Filter] of some accounts.
type Filter struct {
	kit.Filter
	Accounts []int64
	// OrInDoubt widens a filter of parked rows.
	OrInDoubt bool
}

// args returns the arguments of a filter, for the rows above an id.
func (f Filter) args(after int64, more ...any) ([]any, error) {
	if err := operator.CheckState(f.State); err != nil {
		return nil, err
	}
	states, failing := []int64{int64(Ready), int64(Owed), int64(Claimed), int64(Waiting)}, -1
	switch {
	case f.State == "" && f.ID != 0:
		states = append(states, int64(Parked), int64(InDoubt))
	case f.State == "", f.State == kit.StateParked:
		states = []int64{int64(Parked)}
	case f.State == kit.StateInDoubt:
		states = []int64{int64(InDoubt)}
	case f.State == kit.StateFailing:
		failing = 1
	case f.State == kit.StatePending:
		failing = 0
	}
	if f.OrInDoubt {
		states = append(states, int64(InDoubt))
	}
	least, greatest := after+1, int64(math.MaxInt64)
	if f.ID != 0 {
		least, greatest = max(least, f.ID), f.ID
	}
	since, until := operator.Span(f.Filter)
	return append([]any{
		f.Accounts, states, failing, least, greatest,
		operator.Storable(f.Type), operator.Storable(f.Reason), operator.Storable(f.Cause), since, until,
	}, more...), nil
}

// query runs a statement that begins with a filter's arguments.
func query[T any](ctx context.Context, s *Store, fields func(*T) []any, text string, f Filter, after int64, more ...any) ([]T, error) {
	args, err := f.args(after, more...)
	if err != nil {
		return nil, err
	}
	return db.Select(ctx, s.DB, fields, text, args...)
}

// Count counts the rows that match.
func (s *Store) Count(ctx context.Context, f Filter) (int64, error) {
	counts, err := query(ctx, s, db.Only[int64], s.sql.Count, f, 0)
	return append(counts, 0)[0], err
}

// Causes returns the largest groups of the rows that match.
func (s *Store) Causes(ctx context.Context, f Filter) ([]kit.Cause, error) {
	return query(ctx, s, func(c *kit.Cause) []any { return []any{&c.Text, &c.Count, (*micros)(&c.Oldest)} }, s.sql.Causes, f, 0)
}

// micros scans a stored time, of which 0 is none.
type micros time.Time

func (m *micros) Scan(src any) error {
	n, ok := src.(int64)
	if !ok {
		return fmt.Errorf("a stored time is a %T", src)
	}
	*m = micros{}
	if n != 0 {
		*m = micros(time.UnixMicro(n).UTC())
	}
	return nil
}

// Item is a [kit.Item] that lacks its account's name.
type Item struct {
	kit.Item
	AccountID int64
	ref       string
}

// ItemColumns are those of a row of the queue as an [Item], but for the body, which follows them.
const ItemColumns = `id, account, event_id, ref, type, reason, attempts, stage <> 0, received, CASE state WHEN 3 THEN due ELSE 0 END,
	CASE WHEN state = 5 THEN 'in doubt' WHEN state = 4 THEN 'parked' WHEN reason <> '' THEN 'failing' ELSE 'pending' END`

func (i *Item) queuedFields() []any {
	return []any{
		&i.ID, &i.AccountID, &i.Ref, &i.ref, &i.Type, &i.Reason, &i.Attempts, &i.Committed,
		(*micros)(&i.CreatedAt), (*micros)(&i.NextAt), &i.State, &i.Body,
	}
}

func (i *Item) finishedFields() []any {
	i.ID = kit.NoID
	return []any{&i.AccountID, &i.Ref, &i.ref, &i.Type, &i.State, &i.Attempts, &i.Reason, (*micros)(&i.CreatedAt), (*micros)(&i.FinishedAt)}
}

// List returns up to limit rows that match and are above an id, in order.
func (s *Store) List(ctx context.Context, f Filter, after int64, limit int, bodies bool) ([]Item, error) {
	return query(ctx, s, (*Item).queuedFields, s.sql.List, f, after, limit, flag(bodies))
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

// Lookup returns the accounts' events that have this id, or that have none and have this sequence.
func (s *Store) Lookup(ctx context.Context, accounts []int64, id string, sequence int64) (items []Item, err error) {
	id, ref := operator.Storable(id), SequenceRef(sequence)
	err = s.Read(ctx, func(q db.Session) error {
		// In this order, an event that finishes meanwhile is found twice, not missed.
		queued, err := db.All(q, (*Item).queuedFields, s.sql.Waiting, accounts, id, ref)
		if err != nil {
			return err
		}
		finished, err := db.All(q, (*Item).finishedFields, s.sql.Finished, accounts, id, ref)
		items = slices.Concat(queued, slices.DeleteFunc(finished, func(f Item) bool {
			return slices.ContainsFunc(queued, func(q Item) bool { return q.AccountID == f.AccountID && q.ref == f.ref })
		}))
		if err != nil || len(items) > 0 {
			return err
		}
		items, err = db.All(q, func(i *Item) []any {
			i.ID, i.Ref, i.State = kit.NoID, id, kit.StateFinished
			return []any{&i.AccountID, &i.ref, (*micros)(&i.CreatedAt)}
		}, s.sql.Seen, accounts, id)
		return err
	})
	return items, err
}

// bulkStep is how many rows one transaction of a bulk action changes.
const bulkStep = 1000

// each acts once on each row that matches and is not Claimed, in short steps, and returns their number.
func (s *Store) each(ctx context.Context, f Filter, act func(q db.Session, ids []int64) error) (total int64, err error) {
	for after := int64(0); ; {
		var ids []int64
		args, err := f.args(after, bulkStep)
		if err != nil {
			return 0, err
		}
		err = s.Write(ctx, func(q db.Session) error {
			ids, err = db.All(q, db.Only[int64], s.sql.Pick, args...)
			if err != nil || len(ids) == 0 {
				return err
			}
			return act(q, ids)
		})
		if err != nil {
			return total, err
		}
		total += int64(len(ids))
		if len(ids) < bulkStep {
			return total, nil
		}
		after = ids[len(ids)-1]
	}
}

// Requeue makes the rows that match claimable, with no failure counted. Only for rows in
// doubt does it forget when their After began.
func (s *Store) Requeue(ctx context.Context, f Filter, now int64) (int64, error) {
	return s.each(ctx, f, func(q db.Session, ids []int64) error {
		_, err := q.Exec(s.sql.Requeue, ids, now, flag(f.State == kit.StateInDoubt))
		return err
	})
}

// Conclude ends the rows that match. One that already has an outcome keeps it.
func (s *Store) Conclude(ctx context.Context, f Filter, outcome kit.State, now int64) (int64, error) {
	return s.each(ctx, f, func(q db.Session, ids []int64) error {
		_, err := q.Exec(s.sql.Conclude, ids, string(outcome), now)
		if err == nil {
			_, err = q.Exec(s.sql.Delete, ids)
		}
		return err
	})
}
