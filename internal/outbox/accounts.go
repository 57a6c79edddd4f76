package outbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/lease"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/internal/timing"
)

// MaxName is the most bytes in an account's name, an ID or a lane.
const MaxName = 512

var errErasing = errors.New("it is being erased: call Erase again to finish that")

// account is one that this process serves.
type account struct {
	name string
	// id is 0 while a listed account is not yet stored, and once an added one is known to be erased.
	id atomic.Int64
	// listed is set if it came from the roster.
	listed, removed atomic.Bool
	sender          atomic.Pointer[Sender]
}

func (a *account) currentSender() Sender { return *a.sender.Load() }

// CheckName refuses a name that cannot be stored. An error calls it what.
func CheckName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("the %s is empty", what)
	case len(name) > MaxName:
		return fmt.Errorf("the %s is longer than %d bytes", what, MaxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the %s is not valid UTF-8, or has a control character", what)
	}
	return nil
}

func checkAccount(name string, sender Sender) error {
	if sender == nil {
		return errors.New("a Client is required")
	}
	return CheckName("Name", name)
}

// Add starts serving an account, or replaces the one with its name.
func (o *Outbox) Add(ctx context.Context, name string, sender Sender) error {
	var id int64
	err := checkAccount(name, sender)
	if err == nil {
		err = o.db.Write(ctx, func(s db.Session) error {
			id, err = o.register(s, name)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("%s: add account %.100q: %w", o.cfg.Vendor, name, err)
	}
	o.put(name, sender).id.Store(id)
	return nil
}

// register returns an account's id, and stores it first if it is new.
func (o *Outbox) register(s db.Session, name string) (int64, error) {
	return o.registerAs(s, name, lease.NewOwner())
}

func (o *Outbox) registerAs(s db.Session, name string, id int64) (int64, error) {
	if err := o.store.AddAccount(s, id, o.cfg.Vendor, name); err != nil {
		return 0, err
	}
	found, err := o.store.FindAccounts(s, o.cfg.Vendor, []string{name})
	if err != nil {
		return 0, err
	}
	if len(found) == 0 || found[0].Erasing {
		return 0, errErasing
	}
	return found[0].ID, nil
}

func (o *Outbox) put(name string, sender Sender) *account {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.accounts[name] == nil {
		o.accounts[name] = &account{name: name}
	}
	a := o.accounts[name]
	a.sender.Store(&sender)
	return a
}

// Remove implements [kit.Runner].
func (o *Outbox) Remove(name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if a := o.accounts[name]; a != nil {
		a.removed.Store(true)
		delete(o.accounts, name)
	}
}

func (o *Outbox) account(name string) *account {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return o.accounts[name]
}

// served is a set of stored accounts, by id.
type served map[int64]*account

func (s served) ids() []int64 { return slices.Collect(maps.Keys(s)) }

// served returns the account with this name, or all of them for "".
func (o *Outbox) served(name string) served {
	o.mu.RLock()
	defer o.mu.RUnlock()
	accounts := served{}
	for _, a := range o.accounts {
		if id := a.id.Load(); id != 0 && (name == "" || name == a.name) {
			accounts[id] = a
		}
	}
	return accounts
}

// Follow makes o serve the accounts that list gives, if list is not nil. Listing stores
// nothing, because Queue may cause it while its caller holds SQLite's write lock.
func Follow[A any](o *Outbox, list func(context.Context) ([]A, error), name func(A) string, sender func(A) Sender) {
	o.roster = roster.New(list, name, func(_ context.Context, a A) error {
		if err := checkAccount(name(a), sender(a)); err != nil {
			return fmt.Errorf("account %.100q: %w", name(a), err)
		}
		o.put(name(a), sender(a)).listed.Store(true)
		o.listedAt.Store(time.Now().UnixMicro())
		return nil
	}, o.Remove)
}

// listIsFresh reports whether the roster's accounts are no older than Run would keep them.
func (o *Outbox) listIsFresh() bool {
	return time.Since(time.UnixMicro(o.listedAt.Load())) < roster.Interval
}

// refresh stores the accounts that are new or were lost.
func (o *Outbox) refresh(ctx context.Context) error {
	return errors.Join(o.refreshListed(ctx), o.restoreAdded(ctx))
}

// refreshListed lists the accounts, and stores those that are new.
func (o *Outbox) refreshListed(ctx context.Context) error {
	if o.roster == nil {
		return nil
	}
	err := o.roster.Refresh(ctx)
	if roster.For("", err) != nil {
		return err
	}
	return errors.Join(err, o.storeListed(ctx))
}

func (o *Outbox) storeListed(ctx context.Context) error {
	o.mu.RLock()
	missing := maps.Clone(o.accounts)
	o.mu.RUnlock()
	maps.DeleteFunc(missing, func(_ string, a *account) bool { return !a.listed.Load() })
	err := o.db.Read(ctx, func(s db.Session) error {
		stored, err := o.store.FindAccounts(s, o.cfg.Vendor, slices.Collect(maps.Keys(missing)))
		for _, found := range stored {
			missing[found.Name].id.Store(found.ID)
			delete(missing, found.Name)
		}
		return err
	})
	if err != nil || len(missing) == 0 {
		return err
	}
	return o.db.Write(ctx, func(s db.Session) error {
		for _, name := range slices.Sorted(maps.Keys(missing)) { // Replicas lock them in one order.
			id, err := o.register(s, name)
			if err != nil {
				return err
			}
			missing[name].id.Store(id)
		}
		return nil
	})
}

// followRoster refreshes the accounts until ctx ends, and signals changed each time.
func (o *Outbox) followRoster(ctx context.Context, changed chan<- struct{}) {
	for failures := 0; o.roster != nil && ctx.Err() == nil; {
		wait := timing.Backoff(roster.Interval, roster.Interval, 1)
		if err := o.refreshListed(ctx); err != nil && ctx.Err() == nil {
			o.log.WarnContext(ctx, "cannot refresh the outbox's accounts", "error", err)
			failures++
			wait = timing.Backoff(time.Second, roster.Interval, failures)
		}
		signal(changed)
		_ = timing.System{}.Sleep(ctx, wait)
	}
}
