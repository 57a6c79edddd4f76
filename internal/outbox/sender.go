package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/kit"
)

// Sender is a vendor's part of one account.
type Sender interface {
	// Protection says what makes it safe to repeat r.
	Protection(r *store.Request) Protection
	// Send tries a write once.
	Send(ctx context.Context, t Try) Answer
}

// Protection is what stops a repeated request from having a second effect.
type Protection struct {
	// Key is the idempotency key, which is trusted for [handler.KeyLife].
	Key bool
	// Lasting is what never expires: a natural key, a read that comes first, or a request that only sets.
	Lasting bool
	// Flight is how long a request that has no Key may still land after its sender has lost sight of it.
	Flight time.Duration
}

// landsBy returns when a try whose outcome was lost at now can no longer be under way. It
// is 0 if that does not matter: a key stops the late request, or the write is never repeated.
func (p Protection) landsBy(now int64) int64 {
	if p.Key || !p.Lasting {
		return 0
	}
	return now + p.Flight.Microseconds()
}

// Try is one try of a write.
type Try struct {
	store.Request
	// Known is the value of the Request's Subject, or "".
	Known string
	Key   string
	// Unsure is set if an earlier try may have run, and Expired if the Key would no longer show that.
	Unsure, Expired bool
}

// Verdict is what a try has shown.
type Verdict int

const (
	// NotStarted is a try that did not ask the vendor anything.
	NotStarted Verdict = iota
	// Sent is a write that the vendor has carried out.
	Sent
	// Refused is one that it has turned down.
	Refused
	// Outage is a vendor that cannot, or will not, take the account's writes now.
	Outage
	// Unsettled is a vendor that works, but has not said what became of an earlier try.
	Unsettled
	// Spent is a key that has done no work and never will.
	Spent
	// Unknowable is a write that may have run, and that no further try can settle.
	Unknowable
)

// Answer is what came of a [Try].
type Answer struct {
	Verdict Verdict
	// MayHaveRun speaks of this try alone.
	MayHaveRun bool
	Err        error
	// Reply is kept for OnResult, if the write was Sent or Refused.
	Reply Reply
	// Learned is remembered together with the Reply.
	Learned []store.Name
}

// Reply is the vendor's last word on a write. It is stored as JSON.
type Reply struct {
	// Status is 0 if no request settled the write.
	Status   int    `json:"status,omitzero"`
	Body     []byte `json:"body,omitzero"`
	Replayed bool   `json:"replayed,omitzero"`
	// Existed is a success that a natural key showed.
	Existed bool `json:"existed,omitzero"`
	// Read is a success that a read showed, whose Body this is.
	Read bool `json:"read,omitzero"`
	// Confirmed is a success on a person's word.
	Confirmed bool `json:"confirmed,omitzero"`
	// Unsure is a refusal that does not prove that no earlier try ran.
	Unsure bool `json:"unsure,omitzero"`
	// Refusal is the text of a refusal.
	Refusal string `json:"refusal,omitzero"`
}

// Result is a write that the vendor has carried out or refused.
type Result struct {
	Account, ID string
	Sender      Sender
	store.Request
	Known   string
	Refused bool
	Reply
}

// Failure rebuilds the error of the reply, which req had asked for.
func (r *Result) Failure(api *transport.Client, req transport.Request) error {
	err := api.StoredError(req, transport.Reply{Status: r.Status, Body: r.Reply.Body, Replayed: r.Replayed})
	err.Outcome, err.MayHaveRun = kit.ErrNoWork, r.Unsure
	if r.Unsure {
		err.Outcome = kit.ErrOutcomeUnknown
	}
	return err
}

// Restore returns a stored request in a client's form. Known is the value of its Subject.
func Restore(r *store.Request, known string) transport.Request {
	method, route, _ := strings.Cut(r.Type, " ")
	req := transport.Request{Method: method, Route: route, Path: r.Path}
	if len(r.Body) > 0 {
		req.Body = r.Body
	}
	if r.IfMatch != "" {
		req.Header = http.Header{"If-Match": {r.IfMatch}}
	}
	if r.Subject != "" {
		req = req.WithID("the id", known)
	}
	return req
}

// Attempt sends req once, under key if it takes one. It also returns what the reply proves of that key.
func Attempt(ctx context.Context, api *transport.Client, req transport.Request, key string) (Answer, transport.KeyState) {
	var (
		response kit.Response
		state    transport.KeyState
	)
	opts := []transport.Option{transport.WithSingleAttempt(&state), transport.WithResponse(&response)}
	if req.Keyed {
		opts = append(opts, transport.WithKey(key))
	}
	failure, failed := errors.AsType[*kit.Error](api.Do(ctx, req, opts))
	if !failed {
		return Answer{Verdict: Sent, Reply: Reply{Status: response.Status, Body: response.Body}}, state
	}
	// What the error says of resuming with a key is for a client's caller.
	failure.Outcome = nil
	return Answer{
		Verdict: judge(failure, state), MayHaveRun: failure.MayHaveRun, Err: failure,
		Reply: Reply{Status: failure.Status, Body: failure.Body, Replayed: failure.Replayed},
	}, state
}

// judge reads a failed attempt. All that is not clearly about this one write is an outage, a
// success that cannot be read included, so that it puts few writes at risk.
func judge(e *kit.Error, state transport.KeyState) Verdict {
	aboutAccount := e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden ||
		e.Status == http.StatusRequestTimeout || e.Status == http.StatusTooManyRequests
	switch {
	case state == transport.KeyRunning:
		return Unsettled
	case state == transport.KeyTaken, aboutAccount && e.Replayed && e.MayHaveRun && !e.Transient:
		return Unknowable
	case aboutAccount && e.Replayed && state != transport.KeyUnknown:
		return Spent
	case aboutAccount, e.Status/100 != 4, e.MayHaveRun, !fromVendor(e):
		return Outage
	}
	return Refused
}

// fromVendor tells the vendor's own 4xx from a proxy's. With no code, it takes a reply from the
// vendor's store, or a message under a status that only the reader of the request can give.
func fromVendor(e *kit.Error) bool {
	aboutContent := e.Status == http.StatusPreconditionFailed || e.Status == http.StatusUnprocessableEntity
	return e.Code != "" || e.Replayed || (aboutContent && e.Message != "")
}

// keyOf must stay the same in every release: a write that is under way relies on it.
func keyOf(account string, w *store.Write) string {
	key := transport.KeyFor("oncekit outbox", account, w.Ref, strconv.FormatInt(w.Refusals, 10))
	for range w.Successors {
		key = transport.Successor(key)
	}
	return key
}

// Typed returns a [Config.OnResult] that hands onResult what read makes of each result, or nil if onResult is nil.
func Typed[R any](onResult func(context.Context, *sql.Tx, R) error, read func(*Result) (R, error)) func(context.Context, *sql.Tx, Result) error {
	if onResult == nil {
		return nil
	}
	return func(ctx context.Context, tx *sql.Tx, r Result) error {
		typed, err := read(&r)
		if err != nil {
			return fmt.Errorf("%w: %w", kit.ErrUnexpectedReply, err)
		}
		return onResult(ctx, tx, typed)
	}
}
