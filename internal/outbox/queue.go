package outbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

const (
	// MaxBody is the most bytes in a write's body.
	MaxBody = 1 << 20
	// maxPath is the most bytes in its path.
	maxPath = 8 << 10
)

var errErased = fmt.Errorf("%w: it has been erased, or was added after this transaction began", kit.ErrUnknownAccount)

// Write is what a vendor's Queue was given.
type Write struct {
	Account, ID, Lane string
	// Draft builds the request for the account's Sender. It is nil if the caller gave no Call.
	Draft func(Sender) Draft
}

// Draft is a request that has not been checked.
type Draft struct {
	transport.Request
	// Subject, if set, is the [store.Name] whose value is the id in the Route. The Path is then a stand-in.
	Subject string
	// Lane is its lane if the caller gave none. LaneName, if set, is a [store.Name] whose value goes before that.
	Lane, LaneName string
}

// Queue stores a write in the caller's transaction. No refusal spoils that transaction.
func (o *Outbox) Queue(ctx context.Context, tx kit.Tx, w Write) error {
	if err := o.queue(ctx, tx, w); err != nil {
		return fmt.Errorf("%s: queue %.100q for account %.100q: %w", o.cfg.Vendor, w.ID, w.Account, err)
	}
	return nil
}

func (o *Outbox) queue(ctx context.Context, tx kit.Tx, w Write) (err error) {
	s, err := o.db.Join(ctx, tx)
	if err != nil {
		return err
	}
	a := o.account(w.Account)
	if a == nil {
		if a, err = o.relist(ctx, w.Account); err != nil {
			return err
		}
	}
	if w.Draft == nil {
		return fmt.Errorf("%w: the Call is missing", kit.ErrInvalidRequest)
	}
	draft := w.Draft(a.currentSender())
	entry, err := o.newEntry(w, &draft)
	if err != nil {
		return err
	}
	state := kit.StateDuplicate
	if o.cfg.Observer != nil {
		var end func(kit.Ending)
		s.Ctx, end = o.observe(ctx, kit.StepQueue, a.name, &store.Write{Ref: w.ID, Request: entry.Request})
		entry.Trace = handler.Text(o.cfg.Observer.Trace(s.Ctx), MaxName)
		defer func() {
			if err != nil {
				state = ""
			}
			end(kit.Ending{State: state, Err: err})
		}()
	}
	if w.Lane != "" {
		draft.LaneName = ""
	}
	queued, err := o.insertFor(s, a, entry, draft.LaneName)
	if queued {
		state = kit.StatePending
		o.commits.expect(tx, a)
	}
	return err
}

// relist asks the roster, if there is one, whether it has the account now.
func (o *Outbox) relist(ctx context.Context, name string) (*account, error) {
	if err := roster.For(name, o.roster.Refresh(ctx)); err != nil {
		return nil, err
	}
	if a := o.account(name); a != nil && (a.listed.Load() || a.id.Load() != 0) {
		return a, nil
	}
	return nil, kit.ErrUnknownAccount
}

func (o *Outbox) newEntry(w Write, d *Draft) (*store.Entry, error) {
	if err := d.Check(); err != nil {
		return nil, err
	}
	e := &store.Entry{Ref: w.ID, Lane: cmp.Or(w.Lane, d.Lane), WantsResult: o.cfg.OnResult != nil, Created: o.now()}
	e.Request = store.Request{Type: d.Method, Path: d.Path, IfMatch: d.Header.Get("If-Match"), Subject: d.Subject, Body: d.Body}
	if d.Route != "" {
		e.Type += " " + d.Route
	}
	if d.Subject != "" {
		e.Path = ""
	}
	if err := checkEntry(w, d, e); err != nil {
		return nil, fmt.Errorf("%w: %w", kit.ErrInvalidRequest, err)
	}
	e.Digest = digest(&e.Request)
	return e, nil
}

func checkEntry(w Write, d *Draft, e *store.Entry) error {
	switch {
	case len(e.Body) > MaxBody:
		return fmt.Errorf("the body is %w: over %d bytes", wire.ErrTooLarge, MaxBody)
	case len(e.Path) > maxPath:
		return fmt.Errorf("the path is %w: over %d bytes", wire.ErrTooLarge, maxPath)
	case e.Path != handler.Text(e.Path, maxPath):
		return errors.New("the path is not valid UTF-8, or has a NUL")
	}
	return cmp.Or(CheckName("ID", e.Ref), CheckName("lane", cmp.Or(w.Lane, "none")), CheckName("external id", cmp.Or(d.Lane, "none")))
}

// digest must stay the same in every release, as stored writes are compared by it.
func digest(r *store.Request) []byte {
	var head []byte
	for _, part := range []string{r.Type, r.Path, r.IfMatch, r.Subject} {
		head = append(binary.AppendUvarint(head, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(append(head, r.Body...))
	return sum[:16]
}

// insertFor stores a listed or lost account, if need be, in the caller's transaction: on SQLite
// another would wait for that one.
func (o *Outbox) insertFor(s db.Session, a *account, e *store.Entry, laneName string) (queued bool, err error) {
	e.Account = a.id.Load()
	if e.Account != 0 {
		queued, err = o.insert(s, a, e, laneName)
		if !errors.Is(err, kit.ErrUnknownAccount) {
			return queued, err
		}
	}
	if e.Account != 0 && !a.listed.Load() {
		if e.Account, err = o.restoreIn(s, a, e.Account); err != nil {
			return false, err
		}
		return o.insert(s, a, e, laneName)
	}
	if e.Account != 0 || !a.listed.Load() || !o.listIsFresh() { // It may have been erased since it was listed.
		if a, err = o.relist(s.Ctx, a.name); err != nil {
			return false, err
		}
	}
	err = o.store.Protect(s, func() (err error) {
		e.Account, err = o.register(s, a.name)
		return err
	})
	if err != nil {
		return false, err
	}
	a.id.Store(e.Account)
	return o.insert(s, a, e, laneName)
}

// insert reports false for a write that is already there. A new one takes one statement.
func (o *Outbox) insert(s db.Session, a *account, e *store.Entry, laneName string) (queued bool, err error) {
	if laneName != "" {
		lane, err := o.store.Recall(s, e.Account, laneName)
		if err != nil {
			return false, err
		}
		e.Lane = cmp.Or(lane, e.Lane)
	}
	queued, err = o.store.TryInsert(s, e)
	if queued || err != nil {
		return queued, err
	}
	err = o.store.Protect(s, func() (err error) {
		queued, err = o.insertOrReplace(s, e)
		return err
	})
	if o.db.Concurrent() && o.db.Classify(err) == db.Contended {
		return false, o.judgeUnseen(s.Ctx, a, e, err)
	}
	return queued && err == nil, err
}

func (o *Outbox) insertOrReplace(s db.Session, e *store.Entry) (bool, error) {
	for {
		if queued, err := o.store.Insert(s, e); queued || err != nil {
			return queued, err
		}
		current, found, err := o.store.Current(s, e.Account, e.Ref)
		if err != nil {
			return false, err
		}
		if !found { // Either the account is gone, or the sweep has just taken the write.
			queued, err := o.store.Insert(s, e)
			if !queued && err == nil {
				err = errErased
			}
			return queued, err
		}
		if replace, err := replaces(e, &current); !replace {
			return false, err
		}
		if _, err := o.store.Replace(s, current.ID, e.Created); err != nil {
			return false, err
		}
		e.Refusals = current.Refusals + 1
	}
}

// replaces reports whether e takes over the ID of the current write. With no error, false means that it is a repeat.
func replaces(e *store.Entry, current *store.Write) (bool, error) {
	switch {
	case bytes.Equal(e.Digest, current.Digest):
		return false, nil
	case current.Refused || current.State == kit.StateDiscarded:
		return true, nil
	}
	return false, kit.ErrIDReused
}

// judgeUnseen looks, on another connection, for a write or an erasure that the caller's snapshot is too old to show.
func (o *Outbox) judgeUnseen(ctx context.Context, a *account, e *store.Entry, conflict error) error {
	ctx, cancel := o.db.Promptly(ctx)
	defer cancel()
	verdict := conflict
	_ = o.db.Read(ctx, func(s db.Session) error { // If this fails, the conflict stands.
		stored, err := o.store.FindAccounts(s, o.cfg.Vendor, []string{a.name})
		if err != nil {
			return err
		}
		if !slices.Contains(stored, store.Account{ID: e.Account, Name: a.name}) {
			verdict = errErased
			return nil
		}
		current, found, err := o.store.Current(s, e.Account, e.Ref)
		if replace, refusal := replaces(e, &current); found && !replace {
			verdict = refusal
		}
		return err
	})
	return verdict
}
