package doolae

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"

	"github.com/oncekit/oncekit/internal/outbox"
	"github.com/oncekit/oncekit/kit"
)

// OutboxConfig configures an [Outbox]. Only DB is required.
type OutboxConfig struct {
	// DB is PostgreSQL, or an SQLite file, which is switched to WAL.
	DB *sql.DB
	// OnResult is told of each write that DOOLAE has carried out or refused. Its change
	// commits once, through tx, together with the write's end. It must return every SQL
	// error, and must not commit or roll back. If it fails it is run again, for three days,
	// and nothing is sent again. Without it, a refused write is parked.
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
		Vendor: "doolae", DB: cfg.DB, OnResult: outbox.Typed(cfg.OnResult, readResult),
		Logger: cfg.Logger, Clock: cfg.Clock, Observer: cfg.Observer, Options: cfg.Options,
	})
	if err != nil {
		return nil, fmt.Errorf("doolae: %w", err)
	}
	outbox.Follow(engine, cfg.Accounts, func(a Account) string { return a.Name }, Account.sender)
	return &Outbox{engine, engine}, nil
}

// Account is one DOOLAE account.
type Account struct {
	// Name scopes its writes and their keys, so it must stay the same.
	Name   string
	Client *Client `json:"-"`
}

// Add starts serving an account, or replaces the one with its name.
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
	// Lane is optional. Writes of one lane go one at a time, in the order that they committed.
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
	// Object is what was created. After [Do] it has the reply, and an ID only if that has one.
	Object Object
	// Existed reports that the write was repeated after its key had expired, and that a natural key
	// stopped it. The Object then has no Raw, and an ID only if DOOLAE gave one, as for a meter reading.
	Existed bool
	// Confirmed reports that the write was in doubt, and a person said that it was sent. The Object is empty.
	Confirmed bool
	// Err is nil, or DOOLAE's refusal as an [*Error], which may match [ErrExists].
	Err error
}

// What [Outbox.Queue] may refuse a write with, beside [ErrInvalidRequest].
var (
	// ErrUnknownAccount is an account that was never added, or was removed or erased.
	ErrUnknownAccount = kit.ErrUnknownAccount
	// ErrIDReused is an ID that already names a different request.
	ErrIDReused = kit.ErrIDReused
)
