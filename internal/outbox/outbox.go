package outbox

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

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/db/known"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

const (
	day = 24 * time.Hour
	// page is how many rows one transaction of a long job changes.
	page = 1000
)

// Config configures an [Outbox].
type Config struct {
	Vendor string
	DB     *sql.DB
	// OnResult may be nil.
	OnResult func(ctx context.Context, tx *sql.Tx, r Result) error
	Logger   *slog.Logger
	Clock    kit.Clock
	Observer kit.Observer
	Options  kit.OutboxOptions
}

// Outbox serves any number of one vendor's accounts. It implements [kit.Runner].
type Outbox struct {
	cfg   Config
	db    *db.DB
	store store.Store
	log   *slog.Logger
	// databaseLog paces the warnings of a failing database.
	databaseLog rate.Sometimes
	// skew is how far the database's clock is ahead of this host's, in microseconds.
	skew atomic.Int64
	// resultCost is the time that OnResult last took, and batchesRunning counts its transactions.
	resultCost, batchesRunning atomic.Int64
	running                    atomic.Bool
	commits                    commits

	roster *roster.Roster
	// listedAt is when the roster last gave its accounts, in Unix microseconds.
	listedAt atomic.Int64
	mu       sync.RWMutex
	accounts map[string]*account
}

var _ kit.Runner = (*Outbox)(nil)

// New checks cfg, and creates or upgrades the tables. It starts no goroutine.
func New(ctx context.Context, cfg Config) (*Outbox, error) {
	opts := &cfg.Options
	if min(opts.Concurrency, opts.MaxAttempts) < 0 || min(opts.HandlerTimeout, opts.MinWait, opts.MaxWait, opts.PollInterval) < 0 {
		return nil, errors.New("a count or duration of the Options is negative")
	}
	opts.Retention = cmp.Or(opts.Retention, 30*day)
	if opts.Retention < 7*day {
		return nil, errors.New("a Retention under 7 days would let a late repeat be sent twice")
	}
	opts.Concurrency = cmp.Or(opts.Concurrency, 8)
	opts.HandlerTimeout = cmp.Or(opts.HandlerTimeout, 30*time.Second)
	opts.MinWait = cmp.Or(opts.MinWait, time.Second)
	opts.MaxWait = cmp.Or(opts.MaxWait, max(opts.MinWait, time.Minute))
	opts.PollInterval = cmp.Or(opts.PollInterval, 500*time.Millisecond)

	database, dialect, err := known.Open(ctx, cfg.DB, !opts.SkipMigrations)
	if err != nil {
		return nil, err
	}
	o := &Outbox{
		cfg: cfg, db: database, store: dialect.Outbox(), log: cmp.Or(cfg.Logger, slog.Default()).With("vendor", cfg.Vendor),
		databaseLog: rate.Sometimes{Interval: 10 * time.Second}, accounts: map[string]*account{},
		commits: commits{queued: make(chan struct{}, 1)},
	}
	o.resultCost.Store(int64(time.Millisecond))
	return o, database.Read(ctx, func(s db.Session) error {
		now, err := o.store.Now(s)
		o.setClock(now)
		return err
	})
}

// Name implements [kit.Operator].
func (o *Outbox) Name() string { return o.cfg.Vendor + " outbox" }

// Tx implements [kit.Runner].
func (o *Outbox) Tx(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	return o.db.Tx(ctx, fn)
}

// now is the caller's Clock, or else the database's, so that replicas agree on a key's age.
func (o *Outbox) now() int64 {
	if o.cfg.Clock != nil {
		return o.cfg.Clock.Now().UnixMicro()
	}
	return time.Now().UnixMicro() + o.skew.Load()
}

// setClock takes the database's time. A difference that may be only the reply's delay is none.
func (o *Outbox) setClock(now int64) {
	skew := now - time.Now().UnixMicro()
	if max(skew, -skew) < time.Second.Microseconds() {
		skew = 0
	}
	o.skew.Store(skew)
}

// backoff returns when to try again after so many failures.
func backoff(opts *kit.OutboxOptions, now, failures int64) int64 {
	return now + max(timing.Backoff(opts.MinWait, opts.MaxWait, int(failures)).Microseconds(), 1)
}

// observe starts an activity about w.
func (o *Outbox) observe(ctx context.Context, step kit.Step, account string, w *store.Write) (context.Context, func(kit.Ending)) {
	if o.cfg.Observer == nil {
		return ctx, func(kit.Ending) {}
	}
	attempt := w.Attempts + 1
	if step == kit.StepResult {
		attempt = w.Faults + 1
	}
	return o.cfg.Observer.Start(ctx, kit.Activity{
		Step: step, Vendor: o.cfg.Vendor, Account: account, Ref: w.Ref, Type: w.Type, Trace: w.Trace, Attempt: int(attempt),
	})
}

func (o *Outbox) warnDatabase(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		o.databaseLog.Do(func() { o.log.WarnContext(ctx, "the outbox cannot use its database, and will try again", "error", err) })
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
