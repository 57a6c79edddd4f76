// Package intake answers webhooks: it checks each, and stores it before it says 200.
package intake

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// Intake takes the deliveries of a set of accounts.
type Intake struct {
	set *account.Set
	// refusalLog paces the warnings of a failing database or list of accounts.
	refusalLog rate.Sometimes
	bodyBytes  atomic.Int64 // of large bodies that are being read or stored
	writing    db.Semaphore

	mu       sync.Mutex
	forming  *group
	inFlight int
}

// New starts no goroutine.
func New(set *account.Set) *Intake {
	return &Intake{set: set, refusalLog: rate.Sometimes{Interval: account.LogInterval}, writing: make(db.Semaphore, 1)}
}

// refusal is an answer other than 200. Its text is shown to the sender, who may be anyone.
type refusal struct {
	status int
	text   string
}

var (
	noAccount  = &refusal{http.StatusNotFound, "no such account"}
	noList     = &refusal{http.StatusServiceUnavailable, "the account could not be looked up"}
	notStored  = &refusal{http.StatusServiceUnavailable, "the event could not be stored"}
	overloaded = &refusal{http.StatusServiceUnavailable, errOverloaded.Error()}
)

// Handler returns the webhook endpoint of whichever account has that name when a request comes.
func (in *Intake) Handler(name string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refused := in.receive(name, w, r)
		if refused == nil {
			w.WriteHeader(http.StatusOK)
			return
		}
		switch refused.status {
		case http.StatusMethodNotAllowed:
			w.Header().Set("Allow", http.MethodPost)
		case http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", "5")
		}
		http.Error(w, refused.text, refused.status)
	})
}

func (in *Intake) receive(name string, w http.ResponseWriter, r *http.Request) *refusal {
	if r.Method != http.MethodPost {
		return &refusal{http.StatusMethodNotAllowed, "webhooks are POSTed"}
	}
	a, refused := in.set.Named(name), (*refusal)(nil)
	if a == nil {
		a, refused = in.lookUp(r.Context(), name)
	}
	if refused != nil {
		return refused
	}
	meter := meteredBody{total: &in.bodyBytes}
	defer meter.release()
	body, err := meter.readAll(w, r)
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return &refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes", wire.MaxEventSize)}
	case errors.Is(err, errOverloaded):
		return overloaded
	case err != nil, int64(len(body)) < r.ContentLength:
		if err == nil || errors.Is(err, http.ErrBodyReadAfterClose) {
			a.SignatureLog.Do(func() { a.Log.Warn("webhook refused: " + missingBody) })
		}
		return &refusal{http.StatusBadRequest, "the body did not arrive whole"}
	}
	if a, refused = in.verify(r, a, body); refused != nil {
		return refused
	}
	id, err := a.Source().Identify(r.Header, body)
	if err != nil {
		a.Log.Warn("signed webhook refused", "error", err)
		return &refusal{http.StatusBadRequest, err.Error()}
	}
	if id.Ignore {
		return nil
	}
	return in.store(r.Context(), a, id, body)
}

const missingBody = "its body is missing; a middleware may have read it first"

// lookUp asks the user's list of accounts, if there is one.
func (in *Intake) lookUp(ctx context.Context, name string) (*account.Account, *refusal) {
	if err := roster.For(name, in.set.Roster.Refresh(ctx)); err != nil {
		in.refusalLog.Do(func() { in.set.Log.Warn("cannot look accounts up; their deliveries get 503", "error", err) })
		return nil, noList
	}
	if a := in.set.Named(name); a != nil {
		return a, nil
	}
	return nil, noAccount
}

// verify looks the account up again before it refuses, since its secret may have been rotated.
func (in *Intake) verify(r *http.Request, a *account.Account, body []byte) (*account.Account, *refusal) {
	err := a.Source().Verify(r.Header, body)
	if err != nil && in.set.Roster != nil {
		var refused *refusal
		if a, refused = in.lookUp(r.Context(), a.Name); refused != nil {
			return nil, refused
		}
		err = a.Source().Verify(r.Header, body)
	}
	if err == nil {
		return a, nil
	}
	if len(body) == 0 {
		err = fmt.Errorf("%s: %w", missingBody, err)
	}
	n := a.SignatureFailures.Add(1)
	a.SignatureLog.Do(func() { a.Log.Warn("webhook signature refused", "error", err, "failures", n) })
	return nil, &refusal{http.StatusUnauthorized, "bad signature"}
}

func (in *Intake) store(ctx context.Context, a *account.Account, id account.Identity, body []byte) *refusal {
	entry := a.Entry(id, body)
	ctx, end := a.Observe(ctx, kit.StepDelivery, entry.EventID, entry.Type, "")
	if a.Observer != nil {
		entry.Trace = handler.Text(a.Observer.Trace(ctx), 512)
	}
	state, err := in.accept(a, entry, id.Sequence)
	if errors.Is(err, store.ErrNoAccount) && in.set.Restore(ctx, a) == nil {
		if a = in.set.Named(a.Name); a != nil {
			entry.Account = a.ID
			state, err = in.accept(a, entry, id.Sequence)
		}
	}
	end(kit.Ending{State: state, Err: err})
	switch {
	case err == nil:
		return nil
	case a == nil:
		return noAccount
	case errors.Is(err, errOverloaded):
		return overloaded
	}
	return notStored
}
