// Package account has what the inbox's intake, workers and catch-up share: the accounts
// that a receiver serves, and what a vendor supplies for each.
package account

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// LogInterval spaces out a warning that every delivery or worker could raise.
const LogInterval = 5 * time.Second

// Settings is a receiver's configuration, with its defaults filled in.
type Settings struct {
	kit.ReceiverOptions
	// Vendor scopes the account names.
	Vendor string
	// Handlers names those that this replica has.
	Handlers        []string
	CatchUpInterval time.Duration
	Store           *store.Store
	Clock           kit.Clock
	Observer        kit.Observer
}

// Now returns the Clock's time as it is stored.
func (s *Settings) Now() int64 { return s.Clock.Now().UnixMicro() }

// Set is the accounts that one receiver serves.
type Set struct {
	*Settings
	Log *slog.Logger
	// Roster is nil unless the accounts come from the user's own list.
	Roster *roster.Roster
	// Nudge is signalled when an account may need a catch-up.
	Nudge chan struct{}

	mu        sync.RWMutex
	byName    map[string]*Account
	byID      map[int64]*Account
	listeners []*Listener
}

// NewSet returns a Set with no account.
func NewSet(s *Settings, log *slog.Logger) *Set {
	return &Set{Settings: s, Log: log, Nudge: make(chan struct{}, 1), byName: map[string]*Account{}, byID: map[int64]*Account{}}
}

// Bind makes an account's Source.
type Bind func(*Account) Source

// Add adds an account, or replaces the Source of the one with that name.
func (s *Set) Add(ctx context.Context, name string, bind Bind) error {
	if err := wire.CheckID("the account's Name", name); err != nil {
		return err
	}
	row, err := s.Store.AddAccount(ctx, s.Vendor, name, s.Handlers, s.Now())
	if err != nil {
		return err
	}
	s.mu.Lock()
	a := s.byName[name]
	if a == nil || a.ID != row.ID {
		known := &peers{missed: map[string]time.Time{}}
		if a != nil { // The database has lost the account, but its replicas are the same.
			known = a.peers
		}
		s.remove(a)
		a = &Account{Settings: s.Settings, set: s, peers: known, ID: row.ID, Name: name, Log: s.Log.With("account", name), Swept: row.Swept}
		a.SignatureLog = rate.Sometimes{Interval: LogInterval}
	}
	a.rebind(bind)
	a.Learn(row)
	a.Fresh.Store(true)
	s.byName[name], s.byID[a.ID] = a, a
	s.mu.Unlock()
	Signal(s.Nudge)
	s.Announce(a.ID, 0)
	return nil
}

// Keep is Add for an account that has probably not changed. If it is served, it costs no query and no catch-up.
func (s *Set) Keep(ctx context.Context, name string, bind Bind) error {
	if a := s.Named(name); a != nil {
		a.rebind(bind)
		return nil
	}
	return s.Add(ctx, name, bind)
}

// Remove stops serving an account. What is stored of it stays.
func (s *Set) Remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(s.byName[name])
}

func (s *Set) remove(a *Account) {
	if a != nil && s.byName[a.Name] == a {
		delete(s.byName, a.Name)
		delete(s.byID, a.ID)
	}
}

// Restore deals with an account whose row is gone. If it was erased it is no longer served.
// Otherwise the database has gone back in time, and it is added again.
func (s *Set) Restore(ctx context.Context, a *Account) error {
	erased, err := s.Store.Erased(ctx, a.ID)
	if err != nil || s.Named(a.Name) != a {
		return err
	}
	if !erased {
		a.Log.Warn("the database no longer has the account, as after a failover; adding it again")
		return s.Add(ctx, a.Name, a.bound.Load().bind)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(a)
	return nil
}

// Declare keeps this replica's handlers on record, takes note of the others', and notices the accounts that are gone.
func (s *Set) Declare(ctx context.Context) error {
	if err := s.declare(ctx); err != nil {
		return err
	}
	conditions, err := s.Store.Conditions(ctx, s.IDs(), s.Handlers)
	if err != nil {
		return err
	}
	for _, a := range s.All() {
		a.Elsewhere(conditions[a.ID].Elsewhere)
	}
	return nil
}

func (s *Set) declare(ctx context.Context) error {
	written, err := s.Store.Declare(ctx, s.IDs(), s.Handlers)
	if err != nil || len(written) == 0 {
		return err
	}
	stored, err := s.Store.Accounts(ctx, written)
	if err != nil {
		return err
	}
	exists := make(map[int64]bool, len(stored))
	for _, row := range stored {
		exists[row.ID] = true
	}
	for _, id := range written {
		if a := s.WithID(id); a != nil && !exists[id] {
			err = errors.Join(err, s.Restore(ctx, a))
		}
	}
	return err
}

// Named returns the account with that name, or nil.
func (s *Set) Named(name string) *Account {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName[name]
}

// WithID returns nil for an account that is not served.
func (s *Set) WithID(id int64) *Account {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byID[id]
}

// All returns the accounts, in no order.
func (s *Set) All() []*Account {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.byID))
}

// IDs returns the accounts' ids, in no order.
func (s *Set) IDs() []int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.AppendSeq(make([]int64, 0, len(s.byID)), maps.Keys(s.byID))
}

// Len returns the number of accounts.
func (s *Set) Len() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.byID)
}

// Listener is told that an account has a row that became ready at floor. Account 0 is any, at any stage.
type Listener func(account, floor int64)

// Listen returns the function that stops it.
func (s *Set) Listen(l Listener) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(slices.Clip(s.listeners), &l)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listeners = slices.DeleteFunc(slices.Clone(s.listeners), func(other *Listener) bool { return other == &l })
	}
}

// Announce tells each [Listener].
func (s *Set) Announce(account, floor int64) {
	s.mu.RLock()
	listeners := s.listeners
	s.mu.RUnlock()
	for _, l := range listeners {
		(*l)(account, floor)
	}
}

// Signal wakes whoever waits on c, which has room for one, now or next.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
