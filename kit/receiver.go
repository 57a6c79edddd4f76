package kit

import (
	"context"
	"database/sql"
	"net/http"
	"time"
)

// Runner is what receivers and outboxes have in common.
type Runner interface {
	Operator

	// Run works until ctx ends. It then finishes the work in flight, leaves no
	// goroutine and returns nil. It outlasts failures of the database and the vendor.
	Run(ctx context.Context) error
	// RunOnce does what is due and returns, for programs that have no long-lived
	// process. It leaves what is waiting out a backoff, and starts nothing once ctx
	// has ended. A handler's or vendor's failure is retried later, and is not its error.
	RunOnce(ctx context.Context) error
	// Drain tries everything that is pending now, what awaits a retry included, and
	// returns the errors of what failed. It is for tests, and does not need Run.
	Drain(ctx context.Context) error
	// Tx runs fn in a transaction, and commits if it returns nil. On SQLite it takes
	// its turn with the SDK's writes, so it never meets SQLITE_BUSY. A handler must
	// use its own transaction instead.
	Tx(ctx context.Context, fn func(ctx context.Context, tx *sql.Tx) error) error
	// Remove stops serving an account in this process. What is stored of it stays,
	// and work that is under way may still finish. See also [Operator.Erase].
	Remove(account string)
}

// Receiver is what the vendors' receivers have in common.
type Receiver interface {
	Runner

	// Handler returns the webhook endpoint of the account with that name, and follows
	// it when it is replaced. It answers 404 while there is none. Deliveries are
	// stored whether or not Run is running.
	Handler(account string) http.Handler
}

// Tx is a transaction of yours: a *sql.Tx or a pgx.Tx. Anything else is refused.
type Tx any

// ReceiverOptions tunes a receiver. A zero field takes its default.
type ReceiverOptions struct {
	// Workers is how many transactions apply events at once on PostgreSQL. The
	// default is the pool's size less one, up to 16, or 8 if the pool has no limit.
	// Handlers never take a pool's last connection, unless it is the only one.
	Workers int
	// HandlerTimeout bounds one run of a handler, and one read of the API. The default is 30 s.
	HandlerTimeout time.Duration
	// MaxAttempts parks an event after this many failures of its own. By default an
	// event is parked once it has been failing for three days.
	MaxAttempts int
	// MinWait and MaxWait bound the backoff between attempts. The defaults are 1 s and 10 minutes.
	MinWait, MaxWait time.Duration
	// Retention is how long a finished event's id and outcome are kept. The default
	// is 30 days, and the least is 7.
	Retention time.Duration
	// PollInterval is how often to look for other replicas' events. The default is 500 ms.
	PollInterval time.Duration
	// MaxInFlight is how many deliveries may wait for their commit; more get 503. The default is 2,048.
	MaxInFlight int
	// TxPerEvent gives every event a transaction of its own, which is slower. Set it
	// if handlers change settings other than search_path and role, or take locks
	// that must end with the event.
	TxPerEvent bool
	// SkipMigrations leaves the tables to your own tool, which runs the SQL from Schema.
	SkipMigrations bool
}
