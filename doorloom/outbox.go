package doorloom

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"github.com/oncekit/oncekit/internal/outbox"
	"github.com/oncekit/oncekit/kit"
)

// OutboxOptions is [kit.OutboxOptions], which tunes an [Outbox].
type OutboxOptions = kit.OutboxOptions

// OutboxConfig configures an [Outbox]. Only DB is required.
type OutboxConfig struct {
	// DB is PostgreSQL, or an SQLite file, which is switched to WAL.
	DB *sql.DB
	// OnResult is told of each write that Doorloom has carried out or refused, under the rules
	// of a [ReceiverConfig]'s handlers. Its change commits once, together with the write's
	// end. If it fails, nothing is sent again. Without it, a refused write is parked.
	OnResult func(ctx context.Context, tx *sql.Tx, r Result) error
	// Accounts, if set, lists the accounts to serve beside those given to Add. It is called
	// every 15 seconds, and when a write names an account that is not known.
	Accounts func(ctx context.Context) ([]Account, error)

	// Logger gets failures at Warn, and what needs a person at Error. The default is slog.Default().
	Logger *slog.Logger
	// Clock defaults to the database's. Only its Now is used.
	Clock Clock
	// Observer, if set, is told of every write, for traces and metrics.
	Observer kit.Observer
	Options  OutboxOptions
}

// Outbox sends a write if, and only if, the transaction that queued it commits. Replicas
// may share its database. It is safe for concurrent use. [kit.Runner] has Run, Drain, Tx,
// and the methods with which to look at writes and repair them.
type Outbox struct {
	kit.Runner
	engine *outbox.Outbox
}

// NewOutbox checks cfg, and creates or upgrades the oncekit_ tables.
func NewOutbox(ctx context.Context, cfg OutboxConfig) (*Outbox, error) {
	engine, err := outbox.New(ctx, outbox.Config{
		Vendor: "doorloom", DB: cfg.DB, OnResult: outbox.Typed(cfg.OnResult, readResult),
		Logger: cfg.Logger, Clock: cfg.Clock, Observer: cfg.Observer, Options: cfg.Options,
	})
	if err != nil {
		return nil, fmt.Errorf("doorloom: %w", err)
	}
	outbox.Follow(engine, cfg.Accounts, func(a Account) string { return a.Name }, Account.sender)
	return &Outbox{engine, engine}, nil
}

// Add starts serving an account, or replaces the one with its name. It uses only the Name and the Client.
func (o *Outbox) Add(ctx context.Context, account Account) error {
	return o.engine.Add(ctx, account.Name, account.sender())
}

// Write is one operation to queue.
type Write struct {
	Account string
	// ID names the operation within its account, in up to 512 bytes. Queueing it again with
	// the same request does nothing. With another it fails with [ErrIDReused], unless the
	// first was refused or discarded.
	ID string
	// Lane is seldom needed. Writes of one lane go one at a time, in the order that they
	// committed, and each booking and property has a lane of its own. If you set another,
	// give it to every write of that booking or property.
	Lane string
	Call Call
}

// Queue stores w in tx, which is a *sql.Tx or a pgx.Tx on the outbox's database. The write is
// sent once tx commits, and never if it rolls back. After [ErrInvalidRequest],
// [ErrUnknownAccount] or [ErrIDReused], tx can go on. A body may have up to 1 MiB.
func (o *Outbox) Queue(ctx context.Context, tx kit.Tx, w Write) error {
	return o.engine.Queue(ctx, tx, outbox.Write{Account: w.Account, ID: w.ID, Lane: w.Lane, Draft: w.Call.draft})
}

// Result is the end of a queued write.
type Result struct {
	Account, ID string
	// Booking is set after a booking's write. It may hold only ID and Revision.
	Booking Booking
	// Property is set after a property's write. After a replace, or if Existed is set, it holds only its ID.
	Property Property
	// Existed reports that a property's create was repeated after a lost reply, and found its external id taken.
	Existed bool
	// Confirmed reports that the write was in doubt, and a person said that it was sent. There is no reply.
	Confirmed bool
	// Err is nil, [ErrNotCreated], or Doorloom's refusal as an [*Error], such as an [UnavailableError].
	// A create that was refused after a lost reply also matches [ErrOutcomeUnknown], as a client's does.
	Err error
}

var (
	// ErrUnknownAccount is an account that was never added to an outbox, or was removed or erased.
	ErrUnknownAccount = kit.ErrUnknownAccount
	// ErrIDReused is a write's ID that already names a different request.
	ErrIDReused = kit.ErrIDReused
	// ErrNotCreated ends a write by external id for which the outbox has no id of Doorloom's.
	ErrNotCreated = errors.New("its create was refused, or has not given this outbox Doorloom's id")
)
