package birp

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/signature"
	"github.com/oncekit/oncekit/internal/timing"
	"github.com/oncekit/oncekit/kit"
)

// ReceiverConfig configures a [Receiver]. DB and at least one handler are required.
//
// A handler makes its change through tx, which also records the event as done.
// It may run more than once, but its change commits once. It must return every
// SQL error, and must not commit or roll back. An error, panic or time-out is
// retried with backoff, and after three days parks the event.
type ReceiverConfig struct {
	// DB is PostgreSQL, or SQLite, which is switched to WAL.
	DB *sql.DB
	// Accounts, if set, lists the accounts to serve, from your own table, in place of calls to Add.
	// It is called about every 15 s, and at most once a second when a delivery has an unknown name
	// or a wrong signature. If it fails, such deliveries get 503 and no account is removed.
	Accounts func(ctx context.Context) ([]Account, error)

	// Records has the resources to hold a copy of. Their handlers never get a
	// stale record, and these are the resources that are reconciled.
	Records map[Resource]RecordHandlers
	// Order lists held resources parents first, as your foreign keys need. A reconcile
	// saves in that order, and removes in the reverse. Those left out follow in the
	// default order: category, product, stock level, order, and the rest by name.
	Order []Resource
	// OnStep gets each step, such as order.confirmed, as it comes. Its record is saved
	// first, unless that takes a read. A step that is missed in an outage cannot be recovered.
	OnStep func(ctx context.Context, tx *sql.Tx, e Event) error
	// OnOther gets the events that no handler above takes, in no order. Without
	// it they are finished with no effect, except that those of a resource that
	// is not declared are parked: its name may differ from the one assumed.
	OnOther func(ctx context.Context, tx *sql.Tx, e Event) error
	// After is for effects outside the database. It runs at least once after the
	// commit, for each step and each other event that was applied. If a read gave a
	// newer record, which was saved instead, that is the event's Data. A change that
	// a reconcile finds has no event, and so no After.
	After func(ctx context.Context, e Event) error
	// AfterChange is for a copy outside the database. It runs at least once after a
	// record is saved or removed, by an event, a reconcile or a rebuild. It never gets
	// an older state of a record after a newer one, and skips those that are replaced.
	AfterChange func(ctx context.Context, c Change) error

	// CatchUpInterval is the time between reconciles. The default is 15 minutes.
	CatchUpInterval time.Duration
	// FullInterval is the time after which one is full. The default is 24 hours.
	FullInterval time.Duration
	// Logger gets failures at Warn and parked events at Error. The default is slog.Default().
	Logger *slog.Logger
	// Clock defaults to the real one. Only its Now is used.
	Clock Clock
	// Observer, if set, is told of each delivery and each run of a handler.
	Observer kit.Observer
	Options  ReceiverOptions
}

// Receiver stores the events of any number of accounts, and applies each once.
// Replicas may share a PostgreSQL database. It is safe for concurrent use.
type Receiver struct {
	// Receiver has Run, Stats, Lookup and the other methods that both vendors' receivers share.
	kit.Receiver
	cfg    ReceiverConfig
	inbox  *inbox.Inbox
	memory listingMemory
}

// NewReceiver checks cfg, and creates or upgrades the oncekit_ tables.
func NewReceiver(ctx context.Context, cfg ReceiverConfig) (*Receiver, error) {
	if len(cfg.handlerNames()) == 0 {
		return nil, errors.New("birp: the receiver has no handler, and would drop every event")
	}
	for resource, handlers := range cfg.Records {
		if handlers.save == nil || resource == "" || strings.Contains(string(resource), "/") {
			return nil, fmt.Errorf("birp: Records[%q] needs a name with no slash, and both handlers", resource)
		}
	}
	if cfg.FullInterval < 0 {
		return nil, errors.New("birp: FullInterval is negative")
	}
	if err := cfg.checkHeld(cfg.Order...); err != nil {
		return nil, fmt.Errorf("birp: Order: %w", err)
	}
	cfg.Order = cfg.fullOrder()
	cfg.Records, cfg.FullInterval = maps.Clone(cfg.Records), cmp.Or(cfg.FullInterval, 24*time.Hour)
	r := &Receiver{cfg: cfg}
	in, err := inbox.New(ctx, inbox.Config{
		Vendor: "birp", DB: cfg.DB, Logger: cfg.Logger, Clock: cfg.Clock, Observer: cfg.Observer,
		Handlers: cfg.handlerNames(), Accounts: inbox.Listed(cfg.Accounts, r.bind),
		CatchUpInterval: cmp.Or(cfg.CatchUpInterval, 15*time.Minute), Options: cfg.Options,
	})
	if err != nil {
		return nil, fmt.Errorf("birp: %w", err)
	}
	r.Receiver, r.inbox = in, in
	return r, nil
}

func (cfg *ReceiverConfig) checkHeld(resources ...Resource) error {
	for _, resource := range resources {
		if _, held := cfg.Records[resource]; !held {
			return fmt.Errorf("the config's Records has no %.100q", resource)
		}
	}
	return nil
}

// Account is one BIRP account. Printing it hides the secrets.
type Account struct {
	// Name scopes all that is stored of it, so it must stay the same.
	Name string
	// Client reads and lists records, and its Wire also decodes the events. It is
	// required unless Read is set; without it nothing is reconciled.
	Client *Client `json:"-"`
	// Secrets check webhooks; list two while rotating. One is required, unless Verifier is set.
	Secrets []string `json:"-"`
	// Verifier replaces the check that Secrets would make.
	Verifier Verifier `json:"-"`
	// Read replaces the Client's read of one record. It returns [ErrNotFound] for
	// a deleted one. Its other errors count as an outage, unless wrapped by [Park].
	Read func(ctx context.Context, resource Resource, id string) (json.RawMessage, error) `json:"-"`
	// TrustAPI believes every answer of the API, in every reconcile and read.
	// With a wrong key or path, it deletes every record.
	TrustAPI bool
	// NoCatchUp reconciles only when you call [Receiver.Reconcile].
	NoCatchUp bool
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
		return nil, fmt.Errorf("birp: %w", err)
	}
	return r.Handler(account.Name), nil
}

func (r *Receiver) bind(account Account) inbox.Binding {
	s := source{cfg: &r.cfg, settings: account, wire: &Wire{}, now: timing.OrSystem(r.cfg.Clock).Now, memory: &r.memory}
	var err error
	s.verify, err = signature.ForAccount(account.Verifier, account.Secrets, r.cfg.Clock, signatureHeader)
	if account.Client != nil {
		s.wire = &account.Client.wire
	} else if account.Read == nil {
		err = errors.New("a Client or Read is required, to settle what the events leave in doubt")
	}
	for resource := range r.cfg.Records {
		if _, declared := s.wire.endpoint(resource); !declared {
			err = errUndeclared(resource)
		}
	}
	return inbox.Binding{Name: account.Name, Err: err, Bind: func(a *inbox.Account) inbox.Source {
		bound := s
		bound.account = a
		return &bound
	}}
}

// exclusively runs fn as the account's catch-up, after any that is under way.
func (r *Receiver) exclusively(ctx context.Context, what, account string, fn func(context.Context, *source, *inbox.CatchUp) error) error {
	err := r.inbox.CatchUp(ctx, account, func(ctx context.Context, run *inbox.CatchUp) error { return fn(ctx, run.Source().(*source), run) })
	if err != nil {
		return fmt.Errorf("birp: %s %.100q: %w", what, account, err)
	}
	return nil
}
