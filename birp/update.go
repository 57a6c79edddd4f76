package birp

import (
	"context"
	"database/sql"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// state is what the receiver stores of a record.
type state struct {
	Marks
	// Version is raised, and Stamp drawn anew, by every update that ends, so that a read
	// which began before can tell that it may be stale. A Version alone could be
	// reached twice, after a failover or a restore.
	Version int64  `json:"version"`
	Stamp   uint32 `json:"stamp,omitzero"`
	// ReadFrom is the Version from which the latest applied read began, ReadToken tells
	// that read from others, and ReadAfter is an occurred_at that it surely came after.
	ReadFrom  int64     `json:"read_from,omitzero"`
	ReadToken uint32    `json:"read_token,omitzero"`
	ReadAfter time.Time `json:"read_after,omitzero"`
	// GoneAfter is what Alive was when a read last found the record gone.
	GoneAfter time.Time `json:"gone_after,omitzero"`
	// Change is the token of the latest change that AfterChange is owed.
	Change uint32 `json:"change,omitzero"`
}

func loadState(data []byte) (s state, err error) {
	err = wire.Load(data, &s)
	return s, err
}

// newToken is never zero.
func newToken() uint32 { return rand.Uint32() | 1 } //nolint:gosec // It only has to differ from the last.

// shows reports whether what is held is what the event says.
func (m *Marks) shows(e *Event) bool {
	if e.Kind == KindDeletion {
		return !m.Held
	}
	return m.Held && m.Hash == contentHash(e.Data)
}

// update brings one held record up to date, from an event or a finding. As a task
// of its own it has no effect besides the record.
type update struct {
	source   *source
	resource Resource
	// record has no raw form if a listing lacked it.
	record record
	// event is nil for what a listing found, and finding is zero for a webhook.
	event   *Event
	finding finding

	// askedAt is the Version at which it first asked for a read, or -1.
	askedAt int64
	read    *reading
}

func (u *update) key() string { return recordKey(u.resource, u.record.id) }

func (u *update) heldHere() bool {
	_, held := u.source.cfg.Records[u.resource]
	return held
}

func (u *update) Keys() []string {
	if !u.heldHere() && u.finding.Change == 0 {
		return nil
	}
	return []string{u.key()}
}

func (u *update) Decide(txn inbox.Txn) (inbox.Decision, error) {
	switch name := recordsName(u.resource); {
	case txn.Wanted(name):
		return inbox.Decision{LeaveTo: name}, nil
	case !u.heldHere():
		return inbox.Decision{Outcome: kit.StateUnhandled}, nil
	}
	r, err := u.settle(txn)
	return r.Decision, err
}

// settlement is what an update comes to.
type settlement struct {
	inbox.Decision
	// asSent is set if the record is now as the event said. If not, newer is what
	// a read gave in its place, provided that this changed what is held.
	asSent bool
	newer  json.RawMessage
}

// settle decides by the marks if they are sure, and otherwise by a read, which it may first have to ask for.
func (u *update) settle(txn inbox.Txn) (r settlement, err error) {
	s, err := loadState(txn.Get(u.key()))
	if err != nil {
		return r, err
	}
	before := s.Marks
	d, served := u.admit(&s.Marks), u.servedBy(&s)
	if d.Unsure || served { // The marks keep the event's times, but not the guess.
		s.Held, s.UpdatedAt, s.Hash = before.Held, before.UpdatedAt, before.Hash
	}
	var hand *record
	switch {
	case served:
		s.Revived = before.Revived
		r.asSent = u.event != nil && s.shows(u.event)
	case !d.Unsure:
		r.asSent = d.Apply
		if d.Apply {
			hand = &u.record
		}
	case u.read != nil && u.read.version == s.Version && u.read.stamp == s.Stamp:
		hand = u.applyRead(&s, &r)
	default:
		// The version stays, or two replicas could spoil each other's reads for ever.
		if u.askedAt < 0 {
			u.askedAt = s.Version
		}
		r.Read = true
		return r, inbox.Save(txn, u.key(), &s)
	}
	r.Outcome = kit.StateStale
	if hand != nil || r.asSent {
		r.Outcome = kit.StateApplied
	}
	if hand != nil {
		unseen := !before.Held && before.Alive.IsZero()
		if err := u.handOver(txn, &s, *hand, unseen, &r.Decision); err != nil {
			return r, err
		}
	}
	s.Version++
	s.Stamp = newToken()
	return r, inbox.Save(txn, u.key(), &s)
}

func (u *update) admit(m *Marks) Decision {
	if u.event != nil {
		d := m.Admit(*u.event)
		d.Unsure = d.Unsure || (d.Apply && u.finding.Step != nil && mayBeDeletion(u.event))
		return d
	}
	d := m.admitListed(u.record)
	d.Apply = d.Apply || (u.finding.Rebuild && !d.Unsure)
	return d
}

// servedBy reports whether another update has applied a read that began after this one first
// asked. That does not serve a rebuild, since it calls no handler if nothing has changed.
func (u *update) servedBy(s *state) bool {
	return u.askedAt >= 0 && !u.finding.Rebuild && (s.ReadFrom > u.askedAt || (u.read != nil && u.read.token == s.ReadToken))
}

// applyRead returns the record for the handlers, or nil if they have no need of it.
func (u *update) applyRead(s *state, r *settlement) *record {
	before, found := s.Marks, u.read.record
	s.RecordRead(found.raw, found.updatedAt)
	s.ReadFrom, s.ReadToken, s.ReadAfter = u.read.version, u.read.token, u.read.after
	if s.Gone {
		s.GoneAfter = s.Alive
	}
	changed := s.Held != before.Held || s.Hash != before.Hash
	r.asSent = u.event != nil && u.finding.Step == nil && s.shows(u.event)
	if changed && !r.asSent && u.event != nil && u.event.Kind == KindRecord {
		r.newer = found.raw
	}
	if changed || r.asSent || (u.finding.Rebuild && s.Held) {
		return &found
	}
	return nil
}

// handOver has d save the record, or remove it if it is no longer held, and tell AfterChange.
func (u *update) handOver(txn inbox.Txn, s *state, r record, unseen bool, d *inbox.Decision) error {
	handlers, account := u.source.cfg.Records[u.resource], u.source.account.Name
	change := finding{Resource: u.resource, ID: u.record.id}
	if s.Held {
		change.Row = r.raw
		d.Handle = func(ctx context.Context, tx *sql.Tx) error {
			return handlers.save(ctx, tx, Record[struct{}]{Account: account, Resource: u.resource, ID: r.id, UpdatedAt: r.updatedAt, Raw: r.raw})
		}
	} else {
		d.Handle = func(ctx context.Context, tx *sql.Tx) error {
			return handlers.remove(ctx, tx, Deletion{account, u.resource, u.record.id, unseen})
		}
	}
	if u.source.cfg.AfterChange == nil && !txn.Wanted(afterChangeName) {
		return nil
	}
	s.Change = newToken()
	change.Change = s.Change
	followUp, err := change.followUp(string(u.resource)+" change", afterChangeName)
	d.FollowUps = append(d.FollowUps, followUp)
	return err
}

// After runs AfterChange, unless the record has changed again. That change has a task of its own.
func (u *update) After(ctx context.Context, _ []byte) error {
	marks, err := u.source.account.Marks(ctx, u.Keys())
	if err != nil {
		return handler.Transient(err)
	}
	s, err := loadState(marks[u.key()])
	if err != nil || s.Change != u.finding.Change {
		return err
	}
	return u.source.cfg.AfterChange(ctx, u.source.change(u.resource, u.record.id, u.finding.Row))
}

// Repair implements [account.Repairable]. It has the record read, and handed over again.
func (u *update) Repair() (inbox.FollowUp, error) {
	return finding{Resource: u.resource, ID: u.record.id, Rebuild: true}.followUp(string(u.resource)+" rebuild", "")
}

// Pointless implements [account.Replaceable].
func (u *update) Pointless(txn inbox.Txn) bool {
	s, err := loadState(txn.Get(u.key()))
	if err != nil {
		return false
	}
	before := s.Marks
	d := u.admit(&s.Marks)
	switch {
	case u.event == nil && d.Unsure:
		return s.ReadToken != u.finding.ReadToken && !u.finding.Rebuild
	case d.Unsure:
		return !u.event.OccurredAt.After(s.ReadAfter)
	}
	return !d.Apply || (u.event != nil && before.shows(u.event))
}

// Rank implements [account.Ranked]. The saves of each resource are one rank, and its removals another.
func (u *update) Rank() int {
	if u.event != nil {
		return 0
	}
	rank := slices.Index(u.source.cfg.Order, u.resource) + 1
	if u.record.raw == nil {
		return -rank
	}
	return rank
}
