package inbox

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strconv"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// Name implements [kit.Operator].
func (in *Inbox) Name() string { return in.set.Vendor + " receiver" }

// accountIDs returns the id of the account with that name, or of all for "". If the user's
// list fails, those that are known are still served.
func (in *Inbox) accountIDs(ctx context.Context, name string) []int64 {
	_ = in.set.Roster.Freshen(ctx, roster.Interval)
	if name == "" {
		return in.set.IDs()
	}
	if a := in.set.Named(name); a != nil {
		return []int64{a.ID}
	}
	return []int64{}
}

func (in *Inbox) filter(ctx context.Context, f kit.Filter) store.Filter {
	return store.Filter{Filter: f, Accounts: in.accountIDs(ctx, f.Account)}
}

// named gives items their accounts' names.
func (in *Inbox) named(stored []store.Item, err error) ([]kit.Item, error) {
	var items []kit.Item
	for _, item := range stored {
		if a := in.set.WithID(item.AccountID); a != nil {
			item.Account = a.Name
		}
		items = append(items, item.Item)
	}
	return items, err
}

// Lookup implements [kit.Operator]. An event that has no id is found by its sequence.
func (in *Inbox) Lookup(ctx context.Context, name, id string) ([]kit.Item, error) {
	if id == "" {
		return nil, nil
	}
	sequence, _ := strconv.ParseUint(id, 10, 63)
	return in.named(in.set.Store.Lookup(ctx, in.accountIDs(ctx, name), id, int64(sequence)))
}

// maxPage is the most items that List returns.
const maxPage = 1000

// List implements [kit.Operator].
func (in *Inbox) List(ctx context.Context, f kit.Filter, after int64, limit int) ([]kit.Item, error) {
	if limit < 1 || limit > maxPage {
		return nil, errors.New("the limit is not 1 to 1,000")
	}
	return in.named(in.set.Store.List(ctx, in.filter(ctx, f), after, limit, f.ID != 0))
}

// Causes implements [kit.Operator].
func (in *Inbox) Causes(ctx context.Context, f kit.Filter) ([]kit.Cause, error) {
	return in.set.Store.Causes(ctx, in.filter(ctx, f))
}

// Count implements [kit.Operator].
func (in *Inbox) Count(ctx context.Context, f kit.Filter) (int64, error) {
	return in.set.Store.Count(ctx, in.filter(ctx, f))
}

var errPending = errors.New("only what is parked, failing or in doubt can be changed")

// changeable returns f for an action, with the one state that it acts on.
func (in *Inbox) changeable(ctx context.Context, f kit.Filter) (store.Filter, error) {
	if f.State == kit.StatePending {
		return store.Filter{}, errPending
	}
	filter := in.filter(ctx, f)
	if f.State == "" && f.ID != 0 {
		items, err := in.set.Store.List(ctx, filter, 0, 1, false)
		if err != nil {
			return filter, err
		}
		if len(items) > 0 && items[0].State != kit.StatePending {
			filter.State = items[0].State
		}
	}
	filter.State = cmp.Or(filter.State, kit.StateParked)
	return filter, nil
}

// RetryAll implements [kit.Operator].
func (in *Inbox) RetryAll(ctx context.Context, f kit.Filter) (int64, error) {
	filter, err := in.changeable(ctx, f)
	if err != nil {
		return 0, err
	}
	if filter.State == kit.StateInDoubt {
		return 0, kit.ErrInDoubt
	}
	return in.requeue(ctx, filter)
}

func (in *Inbox) requeue(ctx context.Context, filter store.Filter) (int64, error) {
	defer in.set.Announce(0, 0)
	return in.set.Store.Requeue(ctx, filter, in.set.Now())
}

// DiscardAll implements [kit.Operator].
func (in *Inbox) DiscardAll(ctx context.Context, f kit.Filter) (int64, error) {
	return in.conclude(ctx, f, kit.StateDiscarded)
}

func (in *Inbox) conclude(ctx context.Context, f kit.Filter, outcome kit.State) (int64, error) {
	filter, err := in.changeable(ctx, f)
	if err != nil {
		return 0, err
	}
	return in.set.Store.Conclude(ctx, filter, outcome, in.set.Now())
}

// Resolve implements [kit.Operator].
func (in *Inbox) Resolve(ctx context.Context, f kit.Filter, happened bool) (int64, error) {
	f.State = kit.StateInDoubt
	if happened {
		return in.conclude(ctx, f, kit.StateApplied)
	}
	return in.requeue(ctx, in.filter(ctx, f))
}

// Parked implements [kit.Operator].
func (in *Inbox) Parked(ctx context.Context) iter.Seq2[kit.ParkedEvent, error] {
	const step = 32 // Each has its payload.
	return db.Scan(kit.ParkedEvent{}, step, func(last kit.ParkedEvent) ([]kit.ParkedEvent, error) {
		items, err := in.named(in.set.Store.List(ctx, store.Filter{Accounts: in.accountIDs(ctx, ""), OrInDoubt: true}, last.ID, step, true))
		events := make([]kit.ParkedEvent, len(items))
		for i, item := range items {
			events[i] = kit.ParkedEvent{
				ID: item.ID, Account: item.Account, EventID: item.Ref, Reason: item.Reason, Attempts: item.Attempts,
				ReceivedAt: item.CreatedAt, Committed: item.Committed, InDoubt: item.State == kit.StateInDoubt, Body: item.Body,
			}
		}
		return events, err
	})
}

// Retry implements [kit.Operator].
func (in *Inbox) Retry(ctx context.Context, id int64) error {
	if id == 0 { // As a filter, it would match all.
		return kit.ErrNotParked
	}
	if retried, err := in.RetryAll(ctx, kit.Filter{ID: id, State: kit.StateParked}); retried > 0 || err != nil {
		return err
	}
	inDoubt, err := in.Count(ctx, kit.Filter{ID: id, State: kit.StateInDoubt})
	switch {
	case err != nil:
		return err
	case inDoubt > 0:
		return kit.ErrInDoubt
	}
	return kit.ErrNotParked
}

// Discard implements [kit.Operator].
func (in *Inbox) Discard(ctx context.Context, id int64) error {
	if id == 0 {
		return kit.ErrNotParked
	}
	filter := in.filter(ctx, kit.Filter{ID: id, State: kit.StateParked})
	filter.OrInDoubt = true
	discarded, err := in.set.Store.Conclude(ctx, filter, kit.StateDiscarded, in.set.Now())
	if err == nil && discarded == 0 {
		return kit.ErrNotParked
	}
	return err
}

// Erase implements [kit.Operator].
func (in *Inbox) Erase(ctx context.Context, name string) error {
	if err := wire.CheckID("the account's name", name); err != nil {
		return err
	}
	in.set.Remove(name)
	return in.set.Store.Erase(ctx, in.set.Vendor, name)
}
