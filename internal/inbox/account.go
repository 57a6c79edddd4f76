package inbox

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/wire"
)

// Account is an account that has been added.
type Account struct {
	Name string
	Log  *slog.Logger

	in     *Inbox
	id     int64
	source atomic.Pointer[Source]

	// forgotten is the highest sequence whose id is no longer kept.
	forgotten atomic.Int64
	// highest is the highest sequence that this process has accepted.
	highest           atomic.Int64
	signatureFailures atomic.Int64
	signatureLog      rate.Sometimes
	// gap and fresh ask for a catch-up: after a skipped sequence, or a new Source.
	gap, fresh atomic.Bool
}

// Add adds an account, or replaces the Source of the one with that name. The
// Source is made by bind, which is given the account.
func (in *Inbox) Add(ctx context.Context, name string, bind func(*Account) Source) error {
	if err := wire.CheckID("the account's Name", name); err != nil {
		return err
	}
	row, err := in.store.AddAccount(ctx, in.cfg.Vendor, name, in.now())
	if err != nil {
		return err
	}
	in.mu.Lock()
	a := in.byName[name]
	if a == nil {
		a = &Account{Name: name, Log: in.log.With("account", name), in: in, id: row.ID, signatureLog: rate.Sometimes{Interval: logInterval}}
	}
	source := bind(a)
	a.source.Store(&source)
	a.forgotten.Store(row.Forgotten)
	a.fresh.Store(true)
	in.byName[name], in.byID[a.id] = a, a
	in.mu.Unlock()
	signal(in.nudge)
	in.wake(a.id, 0)
	return nil
}

// Remove stops serving an account. What is stored of it stays.
func (in *Inbox) Remove(name string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if a := in.byName[name]; a != nil {
		delete(in.byName, name)
		delete(in.byID, a.id)
	}
}

// Account returns the account with that name.
func (in *Inbox) Account(name string) (*Account, error) {
	in.mu.RLock()
	defer in.mu.RUnlock()
	if a := in.byName[name]; a != nil {
		return a, nil
	}
	return nil, fmt.Errorf("no account %.100q has been added", name)
}

// accountByID returns nil for an account that was removed.
func (in *Inbox) accountByID(id int64) *Account {
	in.mu.RLock()
	defer in.mu.RUnlock()
	return in.byID[id]
}

func (in *Inbox) accounts() []*Account {
	in.mu.RLock()
	defer in.mu.RUnlock()
	return slices.Collect(maps.Values(in.byID))
}

func (in *Inbox) accountIDs() []int64 {
	in.mu.RLock()
	defer in.mu.RUnlock()
	return slices.AppendSeq([]int64{}, maps.Keys(in.byID))
}

// Source returns the account's current Source.
func (a *Account) Source() Source { return *a.source.Load() }

// Marks reads the marks under keys, without locking them.
func (a *Account) Marks(ctx context.Context, keys []string) (map[string][]byte, error) {
	rows, err := a.in.store.Marks(ctx, a.id, keys)
	marks := make(map[string][]byte, len(rows))
	for _, row := range rows {
		marks[row.Key] = row.Data
	}
	return marks, err
}

// Mark is the marks under one key.
type Mark = store.Mark

// scanStep is how many rows a scan reads at a time. No connection is held in between.
const scanStep = 500

// ScanMarks yields, in order, the marks whose keys start with folder and a slash.
func (a *Account) ScanMarks(ctx context.Context, folder string) iter.Seq2[Mark, error] {
	return scan(Mark{MarkKey: store.MarkKey{Key: folder + "/"}}, scanStep, func(last Mark) ([]Mark, error) {
		return a.in.store.MarksBetween(ctx, a.id, last.Key, folder+string('/'+1), scanStep)
	})
}

// Sequences yields the stored sequences above after, in order.
func (a *Account) Sequences(ctx context.Context, after int64) iter.Seq2[int64, error] {
	return scan(after, scanStep, func(last int64) ([]int64, error) { return a.in.store.Sequences(ctx, a.id, last, scanStep) })
}

// scan yields the rows that next gives after each last one, until it gives fewer than step.
func scan[T any](last T, step int, next func(last T) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for last := last; ; {
			rows, err := next(last)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, last = range rows {
				if !yield(last, nil) {
					return
				}
			}
			if len(rows) < step {
				return
			}
		}
	}
}

// Edit locks marks in the application's transaction, and saves what edit puts.
func (a *Account) Edit(ctx context.Context, tx *sql.Tx, keys []string, edit func(Txn) error) error {
	locks := keySet{}
	locks.add(a.id, keys)
	return a.in.store.EditMarks(ctx, tx, locks.list(), func(marks map[store.MarkKey][]byte) (map[store.MarkKey][]byte, error) {
		txn := Txn{tx, a.id, marks, map[store.MarkKey][]byte{}}
		return txn.changed, edit(txn)
	})
}

type keySet map[store.MarkKey]struct{}

func (s keySet) add(account int64, keys []string) {
	for _, key := range keys {
		s[store.MarkKey{Account: account, Key: key}] = struct{}{}
	}
}

func (s keySet) list() []store.MarkKey {
	return slices.AppendSeq(make([]store.MarkKey, 0, len(s)), maps.Keys(s))
}

// Progress reads what the last catch-up saved, and writes nothing.
func (a *Account) Progress(ctx context.Context) (string, error) {
	tallies, err := a.in.store.Tallies(ctx, []int64{a.id})
	if err != nil || len(tallies) == 0 {
		return "", err
	}
	return tallies[0].Progress, nil
}
