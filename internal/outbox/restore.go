package outbox

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/internal/timing"
)

// A failover or a restore loses the accounts that were added since. A process that serves
// one stores it again under the same id, unless that id is recorded as erased.

func (o *Outbox) checkNotErased(s db.Session, id int64) error {
	erased, err := o.store.Erased(s, id)
	if erased {
		return errErased
	}
	return err
}

// restore returns the id under which a lost account is now stored. It is another if the account was added anew meanwhile.
func (o *Outbox) restore(s db.Session, name string, id int64) (int64, error) {
	if err := o.checkNotErased(s, id); err != nil {
		return 0, err
	}
	id, err := o.registerAs(s, name, id)
	if errors.Is(err, errErasing) {
		return 0, errErased
	}
	return id, err
}

// restoreIn is restore in a caller's transaction, whose snapshot may be too old to show the account or its erasure.
func (o *Outbox) restoreIn(s db.Session, a *account, lost int64) (id int64, err error) {
	err = o.store.Protect(s, func() error {
		id, err = o.restore(s, a.name, lost)
		if err != nil || !o.db.Concurrent() {
			return err
		}
		ctx, cancel := o.db.Promptly(s.Ctx)
		defer cancel()
		return o.db.Read(ctx, func(fresh db.Session) error { return o.checkNotErased(fresh, lost) })
	})
	if o.db.Concurrent() && o.db.Classify(err) == db.Contended {
		return 0, errErased
	}
	if err == nil {
		a.id.CompareAndSwap(lost, id)
	}
	return id, err
}

// restoreAdded restores the accounts that came from Add, and stops serving those that were erased.
func (o *Outbox) restoreAdded(ctx context.Context) error {
	lost := o.served("")
	maps.DeleteFunc(lost, func(_ int64, a *account) bool { return a.listed.Load() })
	if len(lost) == 0 {
		return nil
	}
	names := db.Column(slices.Collect(maps.Values(lost)), func(a **account) string { return (*a).name })
	err := o.db.Read(ctx, func(s db.Session) error {
		stored, err := o.store.FindAccounts(s, o.cfg.Vendor, names)
		for _, found := range stored {
			delete(lost, found.ID)
		}
		return err
	})
	if err != nil {
		return err
	}
	for was, a := range lost {
		var id int64
		err := o.db.Write(ctx, func(s db.Session) (err error) {
			id, err = o.restore(s, a.name, was)
			return err
		})
		if err != nil && !errors.Is(err, errErased) {
			return err
		}
		a.id.CompareAndSwap(was, id)
	}
	return nil
}

func (o *Outbox) keepRestoring(ctx context.Context) {
	for (timing.System{}).Sleep(ctx, roster.Interval) == nil {
		o.warnDatabase(ctx, o.restoreAdded(ctx))
	}
}
