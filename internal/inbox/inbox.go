package inbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/oncekit/oncekit/internal/db/known"
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/catchup"
	"github.com/oncekit/oncekit/internal/inbox/intake"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/inbox/worker"
	"github.com/oncekit/oncekit/internal/lease"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

// Source is all that a vendor supplies for an account.
type Source interface {
	account.Source
	catchup.Source
}

// Binding is an account to serve. If Err is set, it cannot be.
type Binding struct {
	Name string
	// Bind makes its Source. It may be called again.
	Bind func(*account.Account) Source
	Err  error
}

// Config configures an [Inbox].
type Config struct {
	// Vendor scopes the account names.
	Vendor string
	DB     *sql.DB
	// Handlers names those that the receiver has. There is at least one.
	Handlers []string
	// Accounts, if set, lists the accounts to serve. See [Listed].
	Accounts        func(context.Context) ([]Binding, error)
	CatchUpInterval time.Duration
	Logger          *slog.Logger
	Clock           kit.Clock
	Observer        kit.Observer
	Options         kit.ReceiverOptions
}

// Listed adapts the user's list of accounts, which may be nil, to [Config.Accounts].
func Listed[A any](list func(context.Context) ([]A, error), bind func(A) Binding) func(context.Context) ([]Binding, error) {
	if list == nil {
		return nil
	}
	return func(ctx context.Context) ([]Binding, error) {
		accounts, err := list(ctx)
		bindings := make([]Binding, len(accounts))
		for i, a := range accounts {
			bindings[i] = bind(a)
		}
		return bindings, err
	}
}

// Inbox serves any number of one vendor's accounts. It implements [kit.Receiver].
type Inbox struct {
	set     *account.Set
	intake  *intake.Intake
	running atomic.Bool
}

const day = 24 * time.Hour

func withDefaults(o kit.ReceiverOptions, catchUpInterval time.Duration) (kit.ReceiverOptions, error) {
	if min(o.Workers, o.MaxAttempts, o.MaxInFlight) < 0 || min(o.HandlerTimeout, o.MinWait, o.MaxWait, o.PollInterval, catchUpInterval) < 0 {
		return o, errors.New("a count or duration of the configuration is negative")
	}
	o.Retention = cmp.Or(o.Retention, 30*day)
	if o.Retention < 7*day {
		return o, errors.New("a Retention under 7 days would let a late repeat apply twice")
	}
	o.HandlerTimeout = cmp.Or(o.HandlerTimeout, 30*time.Second)
	o.MinWait = cmp.Or(o.MinWait, time.Second)
	o.MaxWait = cmp.Or(o.MaxWait, max(o.MinWait, 10*time.Minute))
	o.PollInterval = cmp.Or(o.PollInterval, 500*time.Millisecond)
	o.MaxInFlight = cmp.Or(o.MaxInFlight, 2048)
	return o, nil
}

// New checks cfg, and creates or upgrades the tables. It starts no goroutine.
func New(ctx context.Context, cfg Config) (*Inbox, error) {
	options, err := withDefaults(cfg.Options, cfg.CatchUpInterval)
	if err != nil {
		return nil, err
	}
	d, dialect, err := known.Open(ctx, cfg.DB, !options.SkipMigrations)
	if err != nil {
		return nil, err
	}
	set := account.NewSet(&account.Settings{
		ReceiverOptions: options, Vendor: cfg.Vendor, Handlers: cfg.Handlers, CatchUpInterval: cfg.CatchUpInterval,
		Store: store.New(d, dialect.Inbox()), Clock: timing.OrSystem(cfg.Clock), Observer: cfg.Observer,
	}, cmp.Or(cfg.Logger, slog.Default()).With("vendor", cfg.Vendor))
	set.Roster = roster.New(declaring(set, cfg.Accounts), func(b Binding) string { return b.Name },
		func(ctx context.Context, b Binding) error { return b.serve(ctx, set.Keep) }, set.Remove)
	return &Inbox{set: set, intake: intake.New(set)}, nil
}

// declaring adds to each listing the declaration of this replica's handlers for accounts that are still to come.
func declaring(set *account.Set, list func(context.Context) ([]Binding, error)) func(context.Context) ([]Binding, error) {
	if list == nil {
		return nil
	}
	return func(ctx context.Context) ([]Binding, error) {
		if _, err := set.Store.AddAccount(ctx, set.Vendor, store.Unlisted, set.Handlers, set.Now()); err != nil {
			return nil, err
		}
		return list(ctx)
	}
}

func (b Binding) serve(ctx context.Context, add func(context.Context, string, account.Bind) error) error {
	err := b.Err
	if err == nil {
		err = add(ctx, b.Name, func(a *account.Account) account.Source { return b.Bind(a) })
	}
	if err != nil {
		return fmt.Errorf("add account %.100q: %w", b.Name, err)
	}
	return nil
}

// Add starts serving an account, or replaces the one with its name.
func (in *Inbox) Add(ctx context.Context, b Binding) error { return b.serve(ctx, in.set.Add) }

// Remove implements [kit.Runner].
func (in *Inbox) Remove(name string) { in.set.Remove(name) }

// Handler implements [kit.Receiver].
func (in *Inbox) Handler(name string) http.Handler { return in.intake.Handler(name) }

// Account returns the account with that name, which it looks up in the user's list if need be.
func (in *Inbox) Account(ctx context.Context, name string) (*account.Account, error) {
	if in.set.Named(name) == nil {
		if err := roster.For(name, in.set.Roster.Refresh(ctx)); err != nil {
			return nil, err
		}
	}
	return in.served(name)
}

func (in *Inbox) served(name string) (*account.Account, error) {
	if a := in.set.Named(name); a != nil {
		return a, nil
	}
	return nil, fmt.Errorf("no account %.100q has been added", name)
}

// Edit locks an account's marks in the application's transaction, and saves what edit puts.
func (in *Inbox) Edit(ctx context.Context, tx kit.Tx, name string, keys []string, edit func(account.Txn) error) error {
	a, err := in.served(name)
	if err != nil && in.set.Store.Concurrent() { // Elsewhere, adding the account would wait for tx.
		a, err = in.Account(ctx, name)
	}
	if err != nil {
		return err
	}
	return a.Edit(ctx, tx, keys, edit)
}

// CatchUp runs fn as the account's catch-up, after any that is under way.
func (in *Inbox) CatchUp(ctx context.Context, name string, fn func(context.Context, *catchup.Run) error) error {
	a, err := in.Account(ctx, name)
	if err != nil {
		return err
	}
	return catchup.Do(ctx, a, fn)
}

// Tx implements [kit.Runner].
func (in *Inbox) Tx(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	return in.set.Store.Tx(ctx, fn)
}

// Run implements [kit.Runner].
func (in *Inbox) Run(ctx context.Context) error {
	if !in.running.CompareAndSwap(false, true) {
		return errors.New("the receiver is already running")
	}
	defer in.running.Store(false)
	defer in.stayLive(ctx)()
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { catchup.Schedule(ctx, in.set) })
	background.Go(func() {
		in.set.Roster.Watch(ctx, func(err error) { in.set.Log.Error("could not refresh the accounts", "error", err) })
	})
	return worker.Run(ctx, in.set, worker.Forever)
}

// RunOnce implements [kit.Runner]. It applies while it catches up, so that an API that hangs holds up no event.
func (in *Inbox) RunOnce(ctx context.Context) error {
	listErr := in.set.Roster.Freshen(ctx, time.Second)
	if err := errors.Join(in.set.Declare(ctx), in.set.Store.Lapse(ctx)); err != nil {
		return err
	}
	defer in.stayLive(ctx)()
	caughtUp := make(chan error)
	go func() { caughtUp <- catchup.Once(ctx, in.set) }()
	err := cmp.Or(worker.Run(ctx, in.set, worker.Once), <-caughtUp)
	if err == nil {
		err = worker.Run(ctx, in.set, worker.Once)
	}
	return cmp.Or(err, listErr)
}

// Drain implements [kit.Runner].
func (in *Inbox) Drain(ctx context.Context) error {
	if err := errors.Join(in.set.Roster.Freshen(ctx, time.Second), in.set.Declare(ctx)); err != nil {
		return err
	}
	for woken := int64(store.MoveStep); woken == store.MoveStep; {
		var err error
		if woken, err = in.set.Store.Wake(ctx, in.set.IDs(), math.MaxInt64); err != nil {
			return err
		}
	}
	return worker.Run(ctx, in.set, worker.Drain)
}

const (
	// declareInterval is the time between two checks that this replica's handlers are on record.
	declareInterval = 2 * time.Second
	// lapseInterval is the time between two looks for the handlers of replicas that are gone.
	lapseInterval = time.Minute
)

// stayLive shows this replica to other replicas and to the Observer, until stop is called.
func (in *Inbox) stayLive(ctx context.Context) (stop func()) {
	stopWatching := func() {}
	if in.set.Observer != nil {
		stopWatching = in.set.Observer.Watch(in)
	}
	failureLog := rate.Sometimes{Interval: account.LogInterval}
	keep := func(interval time.Duration, do func(context.Context) error) func() {
		return lease.Keep(interval, func() {
			if err := do(ctx); err != nil && ctx.Err() == nil {
				failureLog.Do(func() { in.set.Log.Warn("database failed; could not declare this replica's handlers", "error", err) })
			}
		})
	}
	stopDeclaring, stopLapsing := keep(declareInterval, in.set.Declare), keep(lapseInterval, in.set.Store.Lapse)
	return func() {
		stopDeclaring()
		stopLapsing()
		stopWatching()
	}
}
