// Package inbox stores webhooks and applies each once: accept, apply, after,
// fail and forget. It knows no vendor; a [Source] decodes and orders.
package inbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

const (
	day = 24 * time.Hour
	// logInterval spaces out a warning that every delivery or worker could raise.
	logInterval = 5 * time.Second
)

// Options tunes an inbox. A zero field takes its default.
type Options struct {
	// Workers is how many transactions apply at once on PostgreSQL.
	Workers int
	// HandlerTimeout bounds one run of a handler, and one read of the API.
	HandlerTimeout time.Duration
	// MaxAttempts is the number of failures that parks an event.
	MaxAttempts int
	// MinWait and MaxWait bound the backoff between them.
	MinWait, MaxWait time.Duration
	// Retention is how long a finished event's id is kept.
	Retention time.Duration
	// PollInterval is how often to look for work that this process was not told of.
	PollInterval time.Duration
	// MaxInFlight is how many verified deliveries may wait for their commit.
	MaxInFlight int
	// SkipMigrations leaves the tables to the user's own migration tool.
	SkipMigrations bool
}

// Config configures an [Inbox].
type Config struct {
	// Vendor scopes the account names.
	Vendor string
	DB     *sql.DB
	Logger *slog.Logger
	Clock  kit.Clock
	// RecoverInterval is the time between an account's catch-ups.
	RecoverInterval time.Duration
	Options
}

// Inbox serves any number of one vendor's accounts.
type Inbox struct {
	cfg   Config
	store *store.Store
	log   *slog.Logger
	// refusalLog and troubleLog pace the warnings of a failing database.
	refusalLog, troubleLog rate.Sometimes

	intake    intake
	bodyBytes atomic.Int64 // of large bodies that are being read or stored
	nudge     chan struct{}
	running   atomic.Bool

	mu      sync.RWMutex
	byName  map[string]*Account
	byID    map[int64]*Account
	engines []*engine
}

// New checks cfg, and creates or upgrades the tables. It starts no goroutine.
func New(ctx context.Context, cfg Config) (*Inbox, error) {
	o := &cfg.Options
	if min(o.Workers, o.MaxAttempts, o.MaxInFlight) < 0 ||
		min(o.HandlerTimeout, o.MinWait, o.MaxWait, o.PollInterval, cfg.RecoverInterval) < 0 {
		return nil, errors.New("a count or duration of the configuration is negative")
	}
	if o.Retention = cmp.Or(o.Retention, 30*day); o.Retention < 7*day {
		return nil, errors.New("a Retention under 7 days would let a late repeat apply twice")
	}
	o.HandlerTimeout = cmp.Or(o.HandlerTimeout, 30*time.Second)
	o.MaxAttempts = cmp.Or(o.MaxAttempts, 12)
	o.MinWait = cmp.Or(o.MinWait, time.Second)
	o.MaxWait = cmp.Or(o.MaxWait, max(o.MinWait, 10*time.Minute))
	o.PollInterval = cmp.Or(o.PollInterval, 500*time.Millisecond)
	o.MaxInFlight = cmp.Or(o.MaxInFlight, 2048)
	cfg.Clock = timing.OrSystem(cfg.Clock)

	s, err := store.Open(ctx, cfg.DB, !o.SkipMigrations)
	if err != nil {
		return nil, err
	}
	if o.Workers == 0 || !s.Parallel() {
		o.Workers = s.Workers(cfg.DB.Stats().MaxOpenConnections)
	}
	return &Inbox{
		cfg: cfg, store: s, log: cmp.Or(cfg.Logger, slog.Default()).With("vendor", cfg.Vendor),
		refusalLog: rate.Sometimes{Interval: logInterval}, troubleLog: rate.Sometimes{Interval: logInterval},
		nudge: make(chan struct{}, 1), byName: map[string]*Account{}, byID: map[int64]*Account{},
	}, nil
}

// Run applies events and catches accounts up until ctx ends. It then finishes
// the work in flight, and returns nil once its goroutines have ended.
func (in *Inbox) Run(ctx context.Context) error {
	if !in.running.CompareAndSwap(false, true) {
		return errors.New("the receiver is already running")
	}
	defer in.running.Store(false)
	var recoveries sync.WaitGroup
	defer recoveries.Wait()
	recoveries.Go(func() { in.scheduleRecoveries(ctx) })
	return in.newEngine(false).run(ctx)
}

// Drain applies every pending event now, those that await a retry included,
// and returns the errors of those that failed.
func (in *Inbox) Drain(ctx context.Context) error {
	if err := in.store.Hasten(ctx, in.accountIDs(), in.now()); err != nil {
		return err
	}
	return in.newEngine(true).run(ctx)
}

// Tx runs fn in a transaction, and commits if it returns nil. On SQLite it
// takes its turn with the inbox's own writes.
func (in *Inbox) Tx(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	return in.store.InTx(ctx, func(tx *store.Tx) error { return fn(withConn(ctx, tx.Conn), tx.SQL) })
}

// Now returns the time on the inbox's clock.
func (in *Inbox) Now() time.Time { return in.cfg.Clock.Now() }

func (in *Inbox) now() int64 { return in.Now().UnixMicro() }

func (in *Inbox) after(d time.Duration) int64 { return in.now() + d.Microseconds() }

// Schema returns the SQL that takes a database from a schema version to the current one.
func Schema(database string, from int) (string, error) { return store.Schema(database, from) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
