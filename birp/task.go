package birp

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/kit"
)

// The names under which replicas declare these handlers to each other. They are stored.
const (
	stepName        = "OnStep"
	otherName       = "OnOther"
	afterName       = "After"
	afterChangeName = "AfterChange"
)

func recordsName(resource Resource) string { return "Records[" + string(resource) + "]" }

// handlerNames lists the handlers that are set.
func (cfg *ReceiverConfig) handlerNames() (names []string) {
	for resource := range cfg.Records {
		names = append(names, recordsName(resource))
	}
	for name, set := range map[string]bool{
		stepName: cfg.OnStep != nil, otherName: cfg.OnOther != nil, afterName: cfg.After != nil, afterChangeName: cfg.AfterChange != nil,
	} {
		if set {
			names = append(names, name)
		}
	}
	return names
}

// eventTask applies a webhook.
type eventTask struct {
	*update
	// unordered is why its record has no usable id or updated_at, if it has not.
	unordered error
}

func (t *eventTask) Decide(txn inbox.Txn) (inbox.Decision, error) {
	name := recordsName(t.resource)
	heldElsewhere := txn.Wanted(name)
	switch {
	case heldElsewhere && (t.event.Kind != KindStep || t.unordered != nil):
		return inbox.Decision{LeaveTo: name}, nil
	case !t.heldHere() || t.event.Kind == KindStep:
		return t.decideByHandler(txn, heldElsewhere)
	}
	r, err := t.settle(txn)
	if err != nil || r.Read {
		return r.Decision, err
	}
	if r.asSent || r.newer != nil {
		r.Note = r.newer
		t.oweAfter(txn, &r.Decision)
	}
	return r.Decision, nil
}

// decideByHandler decides an event that is for OnStep or OnOther. It waits for no read.
func (t *eventTask) decideByHandler(txn inbox.Txn, heldElsewhere bool) (d inbox.Decision, err error) {
	name, handle := t.handler(txn)
	switch {
	case name != "" && handle == nil:
		return inbox.Decision{LeaveTo: name}, nil
	case name == "" && t.event.Kind == KindOther:
		return d, Park(fmt.Errorf("event type %q: %w, and OnOther is not set (or see Wire.EventType)", t.event.Type, errUndeclared(t.resource)))
	case t.heldHere() || heldElsewhere:
		d, err = t.decideStepsRecord(txn)
	default:
		d.Outcome = kit.StateUnhandled
	}
	if handle != nil {
		saveRecord := d.Handle
		d.Outcome = kit.StateApplied
		d.Handle = func(ctx context.Context, tx *sql.Tx) error {
			if saveRecord != nil {
				if err := saveRecord(ctx, tx); err != nil {
					return err
				}
			}
			return handle(ctx, tx, *t.event)
		}
	}
	t.oweAfter(txn, &d)
	return d, err
}

// handler returns the one that takes the event. It has only a name if that is another live replica's.
func (t *eventTask) handler(txn inbox.Txn) (name string, handle func(context.Context, *sql.Tx, Event) error) {
	cfg := t.source.cfg
	switch {
	case t.event.Kind == KindStep && (cfg.OnStep != nil || txn.Wanted(stepName)):
		return stepName, cfg.OnStep
	case cfg.OnOther != nil || txn.Wanted(otherName):
		return otherName, cfg.OnOther
	}
	return "", nil
}

// decideStepsRecord applies the record that a step carries, if that can be done
// here and now. What takes a read or another replica follows as a task of its own.
func (t *eventTask) decideStepsRecord(txn inbox.Txn) (inbox.Decision, error) {
	d := inbox.Decision{Outcome: kit.StateApplied}
	if t.heldHere() {
		s, err := loadState(txn.Get(t.key()))
		if err != nil {
			return d, err
		}
		if !s.Admit(*t.event).Unsure {
			r, err := t.settle(txn)
			if err != nil || !r.asSent || !mayBeDeletion(t.event) {
				return r.Decision, err
			}
			d = r.Decision
		}
	}
	rest, err := finding{Resource: t.resource, ID: t.record.id, Step: t.event.Raw}.followUp(string(t.resource)+" of a step", "")
	d.FollowUps = append(d.FollowUps, rest)
	return d, err
}

// mayBeDeletion reports a step that BIRP does not document. It may be a deletion by another name than the one assumed.
func mayBeDeletion(e *Event) bool {
	return e != nil && e.Kind == KindStep && e.Type != "order.confirmed"
}

func (t *eventTask) oweAfter(txn inbox.Txn, d *inbox.Decision) {
	if t.source.cfg.After != nil || txn.Wanted(afterName) {
		d.Outcome, d.After = kit.StateApplied, afterName
	}
}

// After has as its note the record that a read gave in place of the event's, if it did.
func (t *eventTask) After(ctx context.Context, note []byte) error {
	e := *t.event
	if len(note) > 0 {
		endpoint, _ := t.source.wire.endpoint(t.resource)
		r, err := t.source.wire.readRecord(endpoint, note)
		if err != nil {
			return err
		}
		e.Data, e.UpdatedAt = r.raw, r.updatedAt
	}
	return t.source.cfg.After(ctx, e)
}

// Pointless implements [account.Replaceable]. A step, or an After of what is held, is still owed.
func (t *eventTask) Pointless(txn inbox.Txn) bool {
	s, err := loadState(txn.Get(t.key()))
	hasAfter := t.source.cfg.After != nil || txn.Wanted(afterName)
	if err != nil || !t.heldHere() || t.event.Kind == KindStep || (hasAfter && s.shows(t.event)) {
		return false
	}
	return t.update.Pointless(txn)
}
