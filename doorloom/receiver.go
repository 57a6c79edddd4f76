package doorloom

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/signature"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// ReceiverConfig configures a [Receiver]. DB and at least one handler are required.
//
// A handler makes its change through tx, which also records the event as done.
// It may run more than once, but its change commits once. It must return every
// SQL error, and must not commit or roll back. An error, panic or time-out is
// retried with backoff, and after three days parks the event.
//
// A handler never gets a stale event. A late windowed one comes once for each
// run of nights that still applies, so replacing its Window is always right.
type ReceiverConfig struct {
	// DB is PostgreSQL, or SQLite, which is switched to WAL.
	DB *sql.DB
	// Accounts, if set, lists the accounts to serve, from your own table, in place of calls to Add.
	// It is called about every 15 s, and at most once a second when a delivery has an unknown name
	// or a wrong signature. If it fails, such deliveries get 503 and no account is removed.
	Accounts func(ctx context.Context) ([]Account, error)

	OnAvailability func(ctx context.Context, tx *sql.Tx, e AvailabilityChanged) error
	OnRates        func(ctx context.Context, tx *sql.Tx, e RatesChanged) error
	OnRestrictions func(ctx context.Context, tx *sql.Tx, e RestrictionsChanged) error
	OnInventory    func(ctx context.Context, tx *sql.Tx, e InventoryChanged) error
	OnProperty     func(ctx context.Context, tx *sql.Tx, e PropertyChanged) error
	OnBooking      func(ctx context.Context, tx *sql.Tx, e BookingChanged) error
	// OnOther gets the events that have no handler above, pings aside. Without
	// it they are finished with no effect.
	OnOther func(ctx context.Context, tx *sql.Tx, e Event) error
	// After is for effects outside the database. It runs at least once after the
	// commit, for each event that was not stale, and gets what the handler got: a
	// late event comes once for each run of nights that applied.
	After func(ctx context.Context, e Event) error

	// CatchUpInterval is the time between catch-ups. The default is 1 minute.
	CatchUpInterval time.Duration
	// Logger gets failures at Warn and parked events at Error. The default is slog.Default().
	Logger *slog.Logger
	// Clock defaults to the real one. Only its Now is used.
	Clock Clock
	// Observer, if set, is told of each delivery and each run of a handler.
	Observer kit.Observer
	Options  ReceiverOptions
}

// Receiver stores the events of any number of integrations, and applies each
// once. Replicas may share a PostgreSQL database. It is safe for concurrent use.
type Receiver struct {
	// Receiver has Run, Stats, Lookup and the other methods that both vendors' receivers share.
	kit.Receiver
	cfg   ReceiverConfig
	typed map[string]namedHandler
	inbox *inbox.Inbox
}

// NewReceiver checks cfg, and creates or upgrades the oncekit_ tables.
func NewReceiver(ctx context.Context, cfg ReceiverConfig) (*Receiver, error) {
	if len(cfg.handlerNames()) == 0 {
		return nil, errors.New("doorloom: the receiver has no handler, and would drop every event")
	}
	r := &Receiver{cfg: cfg, typed: cfg.typedHandlers()}
	in, err := inbox.New(ctx, inbox.Config{
		Vendor: "doorloom", DB: cfg.DB, Logger: cfg.Logger, Clock: cfg.Clock, Observer: cfg.Observer,
		Handlers: cfg.handlerNames(), Accounts: inbox.Listed(cfg.Accounts, r.bind),
		CatchUpInterval: cmp.Or(cfg.CatchUpInterval, time.Minute), Options: cfg.Options,
	})
	if err != nil {
		return nil, fmt.Errorf("doorloom: %w", err)
	}
	r.Receiver, r.inbox = in, in
	return r, nil
}

// Account is one integration. Printing it hides the secrets.
type Account struct {
	// Name scopes all that is stored of it, so it must stay the same. An
	// integration that was reset needs a new one.
	Name string
	// Client fetches missed events, and its Wire also decodes them. It is required unless NoCatchUp is set.
	Client *Client `json:"-"`
	// Secrets check webhooks; list two while rotating. One is required, unless
	// Verifier or NoWebhook is set.
	Secrets []string `json:"-"`
	// Verifier replaces the check that Secrets would make.
	Verifier Verifier `json:"-"`
	// NoWebhook refuses all deliveries, so that events come by catch-up alone.
	NoWebhook bool
	// NoCatchUp never calls the API, so that a missed event stays missed.
	NoCatchUp bool
	// StartAfter is the last sequence that other code has handled. Events up to it
	// are neither fetched nor applied. Without it, a new account's first catch-up
	// runs the handlers, and After, for every event that Doorloom still lists.
	StartAfter int64
}

// Format prints a without its secrets.
func (a Account) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{Name:%s Secrets:[%d hidden]}", a.Name, len(a.Secrets))
}

// Add starts serving an account, or replaces the one with its name, and returns
// its webhook endpoint. The endpoint answers 200 only once the event is
// committed, and 503 if it cannot be.
func (r *Receiver) Add(ctx context.Context, account Account) (http.Handler, error) {
	if err := r.inbox.Add(ctx, r.bind(account)); err != nil {
		return nil, fmt.Errorf("doorloom: %w", err)
	}
	return r.Handler(account.Name), nil
}

func (r *Receiver) bind(account Account) inbox.Binding {
	verify, err := signature.ForAccount(account.Verifier, account.Secrets, r.cfg.Clock, signatureHeader)
	if account.NoWebhook {
		verify, err = func(http.Header, []byte) error { return errors.New("the account has NoWebhook set") }, nil
	}
	assumed := &Wire{}
	if account.Client != nil {
		assumed = &account.Client.wire
	}
	switch {
	case account.StartAfter < 0:
		err = errors.New("StartAfter is negative")
	case account.NoWebhook && account.NoCatchUp:
		err = errors.New("with NoWebhook and NoCatchUp, no event could arrive")
	case account.Client == nil && !account.NoCatchUp:
		err = errors.New("a Client is required to fetch missed events, unless NoCatchUp is set")
	case account.NoCatchUp:
		account.Client = nil
	}
	return inbox.Binding{Name: account.Name, Err: err, Bind: func(a *inbox.Account) inbox.Source {
		return &source{&r.cfg, a, account.Client, assumed, verify, r.typed, account.StartAfter}
	}}
}

// CatchUp queues the account's events from its cursor on. Run does so by itself.
func (r *Receiver) CatchUp(ctx context.Context, account string) error {
	return r.exclusively(ctx, "catch up", account, func(ctx context.Context, s *source, run *inbox.CatchUp) error { return s.CatchUp(ctx, run) })
}

// exclusively runs fn as the account's catch-up, after any that is under way.
func (r *Receiver) exclusively(ctx context.Context, what, account string, fn func(context.Context, *source, *inbox.CatchUp) error) error {
	err := r.inbox.CatchUp(ctx, account, func(ctx context.Context, run *inbox.CatchUp) error {
		s := run.Source().(*source)
		if !s.CallsVendor() {
			return errors.New("it has NoCatchUp set")
		}
		return fn(ctx, s, run)
	})
	if err != nil {
		return fmt.Errorf("doorloom: %s %.100q: %w", what, account, err)
	}
	return nil
}

// RecordRevision notes the booking that your own write returned, so that an
// older event does not undo it. Call it first in the transaction that stores the
// change, and store it only if the result is true: false means that this revision
// or a later one has already been applied. The transaction is a *sql.Tx or a
// pgx.Tx. It is not for use in a handler.
func (r *Receiver) RecordRevision(ctx context.Context, tx kit.Tx, account string, booking Booking) (newer bool, err error) {
	if booking.ID <= 0 {
		err = errors.New("the booking has no ID")
	}
	if key := bookingKey(booking.ID); err == nil {
		err = r.inbox.Edit(ctx, tx, account, []string{key}, func(txn inbox.Txn) error {
			var marks Marks
			if err := wire.Load(txn.Get(key), &marks); err != nil {
				return err
			}
			newer = marks.RecordRevision(booking.Revision)
			return inbox.Save(txn, key, &marks)
		})
	}
	if err != nil {
		return false, fmt.Errorf("doorloom: record a revision: %w", err)
	}
	return newer, nil
}
