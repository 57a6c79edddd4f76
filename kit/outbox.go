package kit

import (
	"errors"
	"time"
)

// What an outbox's Queue may refuse a write with, beside [ErrInvalidRequest].
var (
	// ErrUnknownAccount is an account that was never added, or was removed or erased.
	ErrUnknownAccount = errors.New("no such account")
	// ErrIDReused is an ID that already names a different request.
	ErrIDReused = errors.New("this ID already names a different request")
)

// OutboxOptions tunes an outbox. A zero field takes its default.
type OutboxOptions struct {
	// Concurrency is how many requests one account has under way at once, across all
	// replicas. The default is 8. A higher one lets more writes be caught by an outage
	// or a crash, and so end in doubt.
	Concurrency int
	// HandlerTimeout bounds one run of OnResult. The default is 30 s.
	HandlerTimeout time.Duration
	// MaxAttempts parks a write after this many failures of OnResult. By default it is
	// parked once OnResult has been failing for three days. Sending has no such limit.
	MaxAttempts int
	// MinWait and MaxWait bound the backoff between tries. The defaults are 1 s and 1 minute.
	MinWait, MaxWait time.Duration
	// Retention is how long a finished write's ID and outcome are kept. The default is
	// 30 days, and the least is 7.
	Retention time.Duration
	// PollInterval is how often to look for other processes' writes, and for retries
	// that have come due. The default is 500 ms.
	PollInterval time.Duration
	// SkipMigrations leaves the tables to your own tool, which runs the SQL from Schema.
	SkipMigrations bool
}
