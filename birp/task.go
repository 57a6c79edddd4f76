package birp

import (
	"context"
	"database/sql"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// state is what the receiver stores of a record.
type state struct {
	Marks
	// Version is raised by every task that ends, so that a read which began
	// before can tell that it may be stale.
	Version int64 `json:"version"`
	// ReadFrom is the Version from which the latest applied read began, and
	// ReadToken tells that read from others.
	ReadFrom  int64  `json:"read_from,omitzero"`
	ReadToken uint32 `json:"read_token,omitzero"`
	// GoneAfter is what Alive was when a read last found the record gone.
	GoneAfter time.Time `json:"gone_after,omitzero"`
}

// task applies an event, or something that a reconcile found, to one record.
type task struct {
	source   *source
	resource Resource
	// record has no raw form if a listing lacked it.
	record record
	// event is nil for a finding.
	event   *Event
	finding finding
	// handlers and key are zero if the resource is not held.
	handlers RecordHandlers
	key      string

	// askedAt is the Version at which it first asked for a read, or -1.
	askedAt int64
	read    *reading
}

func (s *source) newTask(resource Resource, r record) *task {
	t := &task{source: s, resource: resource, record: r, askedAt: -1}
	if handlers, held := s.cfg.Records[resource]; held {
		t.handlers, t.key = handlers, recordKey(resource, r.id)
	}
	return t
}

func (t *task) Keys() []string {
	if t.key == "" {
		return nil
	}
	return []string{t.key}
}

type handleFunc = func(context.Context, *sql.Tx) error

func (t *task) Decide(txn inbox.Txn) (inbox.Decision, error) {
	d, steps := Decision{Apply: true}, []handleFunc(nil)
	if t.key != "" {
		var err error
		if d, err = t.applyRecord(txn, &steps); err != nil || d.Unsure {
			return inbox.Decision{Read: true}, err
		}
	}
	result := inbox.Decision{Outcome: kit.StateStale}
	if t.event != nil {
		cfg, step := t.source.cfg, t.event.Kind == KindStep
		switch {
		case step && cfg.OnStep != nil:
			steps = append(steps, func(ctx context.Context, tx *sql.Tx) error { return cfg.OnStep(ctx, tx, *t.event) })
		case (step || t.key == "") && cfg.OnOther != nil:
			steps = append(steps, func(ctx context.Context, tx *sql.Tx) error { return cfg.OnOther(ctx, tx, *t.event) })
		}
		if cfg.After != nil && (step || d.Apply) {
			result.After = "After"
		}
	}
	switch {
	case len(steps) > 0 || result.After != "":
		result.Outcome = kit.StateApplied
	case t.key == "":
		result.Outcome = kit.StateUnhandled
	}
	if len(steps) > 0 {
		result.Handle = func(ctx context.Context, tx *sql.Tx) (err error) {
			for i := 0; err == nil && i < len(steps); i++ {
				err = steps[i](ctx, tx)
			}
			return err
		}
	}
	return result, nil
}

// handlerNames lists the handlers that are set, as other replicas are told of them.
func (cfg *ReceiverConfig) handlerNames() (names []string) {
	for resource := range cfg.Records {
		names = append(names, "Records["+string(resource)+"]")
	}
	for name, set := range map[string]bool{"OnStep": cfg.OnStep != nil, "OnOther": cfg.OnOther != nil, "After": cfg.After != nil} {
		if set {
			names = append(names, name)
		}
	}
	return names
}

func (t *task) After(ctx context.Context, _ []byte) error { return t.source.cfg.After(ctx, *t.event) }

// applyRecord brings the held record up to date. It answers Unsure if that takes
// a read which it does not have yet, and otherwise Apply unless the task was stale.
func (t *task) applyRecord(txn inbox.Txn, steps *[]handleFunc) (Decision, error) {
	var s state
	if err := wire.Load(txn.Get(t.key), &s); err != nil {
		return Decision{}, err
	}
	before := s.Marks
	var d Decision
	if t.event != nil {
		d = s.Admit(*t.event)
		d.Unsure = d.Unsure || (d.Apply && t.unexpectedStep())
	} else {
		d = s.admitListed(t.record)
	}
	// Another task's read serves if it began after this one first asked.
	served := t.askedAt >= 0 && (s.ReadFrom > t.askedAt || (t.read != nil && t.read.token == s.ReadToken))
	if d.Unsure || served {
		s.Held, s.UpdatedAt, s.Hash = before.Held, before.UpdatedAt, before.Hash
	}
	switch {
	case served:
	case !d.Unsure && d.Apply:
		*steps = append(*steps, t.tell(t.record, before, s.Held))
	case !d.Unsure:
	case t.read != nil && t.read.from == s.Version:
		s.RecordRead(t.read.record.raw, t.read.record.updatedAt)
		if s.ReadFrom, s.ReadToken = t.read.from, t.read.token; s.Gone {
			s.GoneAfter = s.Alive
		}
		if t.event != nil || s.Held != before.Held || s.Hash != before.Hash {
			*steps = append(*steps, t.tell(t.read.record, before, s.Held))
		}
	default:
		// The version stays, or two replicas could spoil each other's reads for ever.
		if t.askedAt < 0 {
			t.askedAt = s.Version
		}
		return d, inbox.Save(txn, t.key, &s)
	}
	s.Version++
	return Decision{Apply: d.Apply || d.Unsure || served}, inbox.Save(txn, t.key, &s)
}

// unexpectedStep reports a step that BIRP does not document and that no handler
// sees. It may be a deletion by another name than the one assumed.
func (t *task) unexpectedStep() bool {
	cfg := t.source.cfg
	return t.event.Kind == KindStep && t.event.Type != "order.confirmed" && cfg.OnStep == nil && cfg.OnOther == nil
}

// tell hands the application a record to hold, or to drop.
func (t *task) tell(r record, before Marks, held bool) handleFunc {
	return func(ctx context.Context, tx *sql.Tx) error {
		account := t.source.account.Name
		if held {
			return t.handlers.save(ctx, tx, Record[struct{}]{Account: account, Resource: t.resource, ID: r.id, UpdatedAt: r.updatedAt, Raw: r.raw})
		}
		return t.handlers.remove(ctx, tx, Deletion{account, t.resource, t.record.id, !before.Held && before.Alive.IsZero()})
	}
}
