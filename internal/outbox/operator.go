package outbox

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/operator"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/kit"
)

const maxCauses = 100

// read runs a query about the accounts that f selects.
func read[T any](ctx context.Context, o *Outbox, f kit.Filter, query func(db.Session, served) (T, error)) (result T, err error) {
	accounts, err := o.current(ctx, f)
	if err != nil {
		return result, err
	}
	err = o.db.Read(ctx, func(s db.Session) error {
		result, err = query(s, accounts)
		return err
	})
	return result, err
}

// current checks f, and returns the accounts that it selects. Run may not be keeping the roster's fresh.
func (o *Outbox) current(ctx context.Context, f kit.Filter) (served, error) {
	if err := operator.CheckState(f.State); err != nil {
		return nil, err
	}
	if o.roster.Unread() || (o.roster != nil && !o.running.Load() && !o.listIsFresh()) {
		err := roster.For("", o.roster.Refresh(ctx))
		if err == nil { // An older list may name an account that has since been erased.
			err = o.storeListed(ctx)
		} else {
			err = o.roster.Blind(err)
		}
		if err != nil {
			return nil, err
		}
	}
	return o.served(f.Account), nil
}

func newFilter(f kit.Filter, accounts served) store.Filter {
	filter := store.Filter{
		Accounts: accounts.ids(), ID: f.ID, State: f.State,
		Type: operator.Storable(f.Type), Reason: operator.Storable(f.Reason), Cause: operator.Storable(f.Cause),
	}
	filter.Since, filter.Until = operator.Span(f)
	if f.ID == 0 {
		filter.State = cmp.Or(filter.State, kit.StateParked)
	}
	return filter
}

func (s served) items(writes []store.Write) []kit.Item {
	return db.Column(writes, func(w *store.Write) kit.Item {
		item := kit.Item{
			ID: w.ID, Account: s[w.Account].name, Ref: w.Ref, Type: w.Type, State: w.State,
			Reason: w.Reason, Attempts: int(w.Attempts), Committed: w.HasReply, CreatedAt: time.UnixMicro(w.Created),
		}
		if w.Finished != 0 {
			item.ID, item.FinishedAt = kit.NoID, time.UnixMicro(w.Finished)
		}
		if w.State == kit.StateFailing {
			item.NextAt = time.UnixMicro(max(w.Due, w.Created))
		}
		return item
	})
}

// Stats implements [kit.Operator].
func (o *Outbox) Stats(ctx context.Context) ([]kit.Stats, error) {
	rows, err := read(ctx, o, kit.Filter{}, func(s db.Session, accounts served) ([]store.Stats, error) { return o.store.Stats(s, accounts.ids()) })
	slices.SortFunc(rows, func(a, b store.Stats) int { return cmp.Compare(a.Name, b.Name) })
	return db.Column(rows, func(r *store.Stats) kit.Stats {
		stats := kit.Stats{Account: r.Name, Pending: r.Pending, Failing: r.Failing, Parked: r.Parked, InDoubt: r.InDoubt}
		if r.Pending > 0 {
			stats.OldestPending, stats.Outage = time.Duration(max(o.now()-r.Oldest, 0))*time.Microsecond, r.Outage
		}
		return stats
	}), err
}

// Lookup implements [kit.Operator]. If an ID was queued anew after a refusal, its newest write comes first.
func (o *Outbox) Lookup(ctx context.Context, account, id string) ([]kit.Item, error) {
	if CheckName("ID", id) != nil {
		return nil, nil //nolint:nilerr // No write has such an ID.
	}
	return read(ctx, o, kit.Filter{Account: account}, func(s db.Session, accounts served) ([]kit.Item, error) {
		writes, err := o.store.Lookup(s, accounts.ids(), id)
		return accounts.items(writes), err
	})
}

// List implements [kit.Operator].
func (o *Outbox) List(ctx context.Context, f kit.Filter, after int64, limit int) ([]kit.Item, error) {
	if err := operator.CheckLimit(limit); err != nil {
		return nil, err
	}
	return read(ctx, o, f, func(s db.Session, accounts served) ([]kit.Item, error) {
		writes, err := o.store.Find(s, newFilter(f, accounts), after, limit, false)
		items := accounts.items(writes)
		if err == nil && f.ID != 0 && len(items) == 1 {
			items[0].Body, err = o.store.Body(s, f.ID)
		}
		return items, err
	})
}

// Causes implements [kit.Operator].
func (o *Outbox) Causes(ctx context.Context, f kit.Filter) ([]kit.Cause, error) {
	return read(ctx, o, f, func(s db.Session, accounts served) ([]kit.Cause, error) {
		causes, err := o.store.Causes(s, newFilter(f, accounts), maxCauses)
		return db.Column(causes, func(c *store.Cause) kit.Cause {
			return kit.Cause{Text: c.Text, Count: c.Count, Oldest: time.UnixMicro(c.Oldest)}
		}), err
	})
}

// Count implements [kit.Operator].
func (o *Outbox) Count(ctx context.Context, f kit.Filter) (int64, error) {
	return read(ctx, o, f, func(s db.Session, accounts served) (int64, error) { return o.store.Count(s, newFilter(f, accounts)) })
}

// Parked implements [kit.Operator].
func (o *Outbox) Parked(ctx context.Context) iter.Seq2[kit.ParkedEvent, error] {
	return operator.Parked(func(after int64, limit int) ([]kit.Item, error) {
		return read(ctx, o, kit.Filter{}, func(s db.Session, accounts served) ([]kit.Item, error) {
			return o.parkedAfter(s, accounts, after, limit)
		})
	})
}

func (o *Outbox) parkedAfter(s db.Session, accounts served, after int64, limit int) ([]kit.Item, error) {
	writes, err := o.store.Find(s, newFilter(kit.Filter{State: store.ParkedOrInDoubt}, accounts), after, limit, false)
	if err != nil {
		return nil, err
	}
	items := accounts.items(writes)
	for i := range items {
		if items[i].Body, err = o.store.Body(s, items[i].ID); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Erase implements [kit.Operator]. The account's row goes last, so that a second call finds what is left.
func (o *Outbox) Erase(ctx context.Context, name string) error {
	if err := CheckName("account's name", name); err != nil {
		return err
	}
	o.Remove(name)
	var id int64
	err := o.db.Write(ctx, func(s db.Session) error {
		found, err := o.store.FindAccounts(s, o.cfg.Vendor, []string{name})
		if len(found) == 0 {
			return err
		}
		id = found[0].ID
		return o.store.StartErasing(s, id)
	})
	if err == nil && id != 0 {
		err = o.db.InSteps(ctx, func(s db.Session, limit int) (int64, error) { return o.store.EraseSome(s, id, limit) })
	}
	if err == nil && id != 0 {
		err = o.db.Write(ctx, func(s db.Session) error { return o.deleteAccount(s, id) })
	}
	if err != nil {
		return fmt.Errorf("erase account %.100q: %w", name, err)
	}
	return nil
}

// deleteAccount also deletes the writes of the transactions that it had to wait for.
func (o *Outbox) deleteAccount(s db.Session, id int64) error {
	if err := o.store.DeleteAccount(s, id); err != nil {
		return err
	}
	for {
		if erased, err := o.store.EraseSome(s, id, page); erased == 0 || err != nil {
			return err
		}
	}
}
