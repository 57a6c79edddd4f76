package inbox

import (
	"cmp"
	"context"
	"iter"
	"strconv"

	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/operator"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// Name implements [kit.Operator].
func (in *Inbox) Name() string { return in.set.Vendor + " receiver" }

// filter gives f the account that it names, or all of them.
func (in *Inbox) filter(ctx context.Context, f kit.Filter) (store.Filter, error) {
	filter := store.Filter{Filter: f, Accounts: []int64{}}
	err := in.set.Roster.Blind(in.set.Roster.Freshen(ctx, roster.Interval))
	if f.Account == "" {
		filter.Accounts = in.set.IDs()
	} else if a := in.set.Named(f.Account); a != nil {
		filter.Accounts = []int64{a.ID}
	}
	return filter, err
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
	filter, err := in.filter(ctx, kit.Filter{Account: name})
	if err != nil {
		return nil, err
	}
	sequence, _ := strconv.ParseUint(id, 10, 63)
	return in.named(in.set.Store.Lookup(ctx, filter.Accounts, id, int64(sequence)))
}

// List implements [kit.Operator].
func (in *Inbox) List(ctx context.Context, f kit.Filter, after int64, limit int) ([]kit.Item, error) {
	if err := operator.CheckLimit(limit); err != nil {
		return nil, err
	}
	filter, err := in.filter(ctx, f)
	if err != nil {
		return nil, err
	}
	return in.named(in.set.Store.List(ctx, filter, after, limit, f.ID != 0))
}

// Causes implements [kit.Operator].
func (in *Inbox) Causes(ctx context.Context, f kit.Filter) ([]kit.Cause, error) {
	filter, err := in.filter(ctx, f)
	if err != nil {
		return nil, err
	}
	return in.set.Store.Causes(ctx, filter)
}

// Count implements [kit.Operator].
func (in *Inbox) Count(ctx context.Context, f kit.Filter) (int64, error) {
	filter, err := in.filter(ctx, f)
	if err != nil {
		return 0, err
	}
	return in.set.Store.Count(ctx, filter)
}

// changeable returns f for an action, with the one state that it acts on.
func (in *Inbox) changeable(ctx context.Context, f kit.Filter) (store.Filter, error) {
	if f.State == kit.StatePending {
		return store.Filter{}, operator.ErrPending
	}
	filter, err := in.filter(ctx, f)
	if err != nil {
		return filter, err
	}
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
	filter, err := in.filter(ctx, f)
	if err != nil {
		return 0, err
	}
	return in.requeue(ctx, filter)
}

// Parked implements [kit.Operator].
func (in *Inbox) Parked(ctx context.Context) iter.Seq2[kit.ParkedEvent, error] {
	return operator.Parked(func(after int64, limit int) ([]kit.Item, error) {
		filter, err := in.filter(ctx, kit.Filter{})
		if err != nil {
			return nil, err
		}
		filter.OrInDoubt = true
		return in.named(in.set.Store.List(ctx, filter, after, limit, true))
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
	filter, err := in.filter(ctx, kit.Filter{ID: id, State: kit.StateParked})
	if err != nil {
		return err
	}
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
