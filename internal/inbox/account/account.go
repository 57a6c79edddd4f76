package account

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

// Account is an account that is served.
type Account struct {
	*Settings
	ID   int64
	Name string
	Log  *slog.Logger
	// Swept is when its old ids had last been forgotten, as it was added.
	Swept int64

	// Highest is the highest sequence that this process has accepted.
	Highest           atomic.Int64
	SignatureFailures atomic.Int64
	SignatureLog      rate.Sometimes
	// Gap and Fresh ask for a catch-up: after a skipped sequence, or a new Source.
	Gap, Fresh atomic.Bool
	// Forgotten is the highest sequence whose id is no longer kept.
	Forgotten atomic.Int64

	set    *Set
	peers  *peers
	bound  atomic.Pointer[bound]
	paused atomic.Int64
}

type bound struct {
	bind   Bind
	source Source
}

func (a *Account) rebind(bind Bind) { a.bound.Store(&bound{bind, bind(a)}) }

// Source returns the account's current Source.
func (a *Account) Source() Source { return a.bound.Load().source }

// Learn takes note of the account's row.
func (a *Account) Learn(row store.Account) {
	a.Forgotten.Store(row.Forgotten)
	a.PauseUntil(row.Paused)
}

// PauseUntil takes note that the vendor has asked not to be called until then.
func (a *Account) PauseUntil(until int64) { a.paused.Store(max(a.paused.Load(), until)) }

// Obey keeps every replica from calling the vendor for as long as err's Retry-After, if it has one.
func (a *Account) Obey(ctx context.Context, err error) {
	wait := handler.RetryAfter(err)
	until := a.Now() + wait.Microseconds()
	if wait <= 0 || until < a.paused.Load()+time.Second.Microseconds() {
		return
	}
	a.PauseUntil(until)
	if err := a.Store.Pause(context.WithoutCancel(ctx), a.ID, until); err != nil {
		a.Log.Warn("could not tell other replicas of the vendor's Retry-After", "error", err)
	}
}

// Paused returns an error, which matches [kit.ErrRateLimited], while the vendor may not be called.
func (a *Account) Paused() error {
	wait := time.Duration(a.paused.Load()-a.Now()) * time.Microsecond
	if wait <= 0 {
		return nil
	}
	return pausedError{&kit.Error{Vendor: a.Vendor, Status: http.StatusTooManyRequests, Transient: true, RetryAfter: wait}}
}

type pausedError struct{ call *kit.Error }

func (p pausedError) Unwrap() error { return p.call }

func (p pausedError) Error() string {
	return fmt.Sprintf("the vendor has asked not to be called for another %s", p.call.RetryAfter.Round(time.Second))
}

// Entry returns what to store of an event.
func (a *Account) Entry(id Identity, body []byte) store.Entry {
	e := store.Entry{Account: a.ID, EventID: id.ID, Type: handler.Text(id.Type, 100), Payload: body}
	switch {
	case id.Sequence > 0:
		e.Ref = store.SequenceRef(id.Sequence)
		if id.Sequence <= a.Forgotten.Load() {
			e.Reason = "its sequence is older than the retention: it is a very late repeat, or the integration was reset"
		}
	case id.ID != "":
		e.Ref = store.IDRefs + id.ID
	default:
		e.Ref = store.HashRefs + Digest(body)
	}
	return e
}

// Digest returns a short hash.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// Stored announces an entry that was committed at now, and returns the state in which that left its event.
func (a *Account) Stored(e *store.Entry, fate store.Fate, now int64) kit.State {
	reason := e.Reason
	switch {
	case fate == store.Clashed:
		reason = store.ClashReason
	case fate != store.Queued:
		return kit.StateDuplicate
	case reason == "":
		a.set.Announce(a.ID, now)
		return kit.StatePending
	}
	a.Log.Error("event parked", "event_id", e.EventID, "reason", reason)
	return kit.StateParked
}

// Observe starts an activity of the account's, if there is an Observer.
func (a *Account) Observe(ctx context.Context, step kit.Step, eventID, eventType, trace string) (context.Context, func(kit.Ending)) {
	if a.Observer == nil {
		return ctx, func(kit.Ending) {}
	}
	return a.Observer.Start(ctx, kit.Activity{Step: step, Vendor: a.Vendor, Account: a.Name, Ref: eventID, Type: eventType, Trace: trace})
}

// Progress reads what the last catch-up saved.
func (a *Account) Progress(ctx context.Context) (string, error) {
	rows, err := a.Store.Accounts(ctx, []int64{a.ID})
	if err != nil {
		return "", err
	}
	if len(rows) == 0 {
		return "", store.ErrNoAccount
	}
	return rows[0].Progress, nil
}

// Marks reads the marks under keys, without locking them.
func (a *Account) Marks(ctx context.Context, keys []string) (map[string][]byte, error) {
	return a.Store.Marks(ctx, a.ID, keys)
}

// scanStep is how many rows a scan reads at a time. No connection is held in between.
const scanStep = 500

// ScanMarks yields, in order, the marks whose keys start with folder and a slash.
func (a *Account) ScanMarks(ctx context.Context, folder string) iter.Seq2[store.Mark, error] {
	return db.Scan(store.Mark{Key: folder + "/"}, scanStep, func(last store.Mark) ([]store.Mark, error) {
		return a.Store.MarksBetween(ctx, a.ID, last.Key, folder+string('/'+1), scanStep)
	})
}

// Sequences yields the stored sequences above after, in order.
func (a *Account) Sequences(ctx context.Context, after int64) iter.Seq2[int64, error] {
	return db.Scan(after, scanStep, func(last int64) ([]int64, error) { return a.Store.Sequences(ctx, a.ID, last, scanStep) })
}
