package birp

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// tie is how close two events' occurred_at must be for their order to be in doubt.
const tie = time.Second

// OrderKey names the [Marks] that order e: those of its resource and id. Keep
// them apart per account. It returns "" for [KindOther], which has no order.
func OrderKey(e Event) string {
	if e.Kind == KindOther {
		return ""
	}
	return recordKey(e.Resource, e.RecordID)
}

// recordKey is unambiguous because a resource's name holds no slash.
func recordKey(resource Resource, id string) string { return string(resource) + "/" + id }

// Marks is the ordering state of one [OrderKey]. The zero Marks has seen
// nothing. Store it anywhere, as JSON for example, in the same transaction as
// the change that it admits, and keep it after a deletion.
type Marks struct {
	// Held is set while you hold the record. UpdatedAt and Hash describe that copy.
	Held      bool      `json:"held,omitzero"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
	Hash      string    `json:"hash,omitzero"`
	// Occurred is the latest occurred_at of an event that carried the record, and
	// Deleted that of a deletion. They come from one clock, so they can be compared.
	Occurred time.Time `json:"occurred,omitzero"`
	Deleted  time.Time `json:"deleted,omitzero"`
	// Alive is the latest occurred_at or updated_at of the record. The two may come
	// from different clocks, so it can raise doubt but decides nothing.
	Alive time.Time `json:"alive,omitzero"`
	// Revived is set if a read has found the record since a deletion was last admitted.
	Revived bool `json:"revived,omitzero"`
	// Gone is set if the latest read found no such record.
	Gone bool `json:"gone,omitzero"`
}

// Decision is what to do with an event's record. A step's own effect applies
// whatever the decision.
type Decision struct {
	// Apply says to store the record, or to remove it for a deletion.
	Apply bool
	// Unsure says that the events alone cannot settle it, and Apply is the best
	// guess. To be sure, call [Marks.Settle] and apply what it returns instead.
	Unsure bool
}

// Admit decides e, and marks it as seen and, if it applies, as applied.
func (m *Marks) Admit(e Event) Decision {
	switch e.Kind {
	case KindOther:
		return Decision{Apply: true}
	case KindDeletion:
		return m.admitDeletion(e)
	}
	return m.admitRecord(e)
}

// RecordRead is the second half of [Marks.Settle], for a read that you made
// without a [Client]. It marks the answer as applied: the record and its
// updated_at, or nil if it is gone.
func (m *Marks) RecordRead(record json.RawMessage, updatedAt time.Time) {
	m.Gone = record == nil
	m.Revived = !m.Gone && !m.Deleted.IsZero()
	if m.Gone {
		m.release()
	} else {
		m.hold(updatedAt, contentHash(record))
	}
}

func (m *Marks) admitRecord(e Event) Decision {
	m.Occurred, m.Alive = later(m.Occurred, e.OccurredAt), later(m.Alive, e.OccurredAt)
	timed := !e.UpdatedAt.IsZero()
	blurred := m.Held && indistinct(m.UpdatedAt, e.UpdatedAt)
	if timed && m.Held && m.UpdatedAt.After(e.UpdatedAt) {
		return Decision{Unsure: blurred}
	}
	d := Decision{Apply: e.Untimed || !e.OccurredAt.Before(m.Deleted), Unsure: tied(e.OccurredAt, m.Deleted)}
	if d.Apply {
		hash := contentHash(e.Data)
		d.Unsure = d.Unsure || !timed || m.Gone || (blurred && m.Hash != hash)
		m.hold(e.UpdatedAt, hash)
	}
	return d
}

func (m *Marks) admitDeletion(e Event) Decision {
	if !e.OccurredAt.Before(m.Deleted) {
		m.Deleted, m.Revived = e.OccurredAt, false
	}
	if !e.Untimed && e.OccurredAt.Before(m.Occurred) {
		return Decision{Unsure: tied(e.OccurredAt, m.Occurred)}
	}
	m.release()
	return Decision{Apply: true, Unsure: e.Untimed || !e.OccurredAt.After(m.Alive.Add(tie))}
}

// deletionAnnounced reports whether the last that is known of the record is a signed deletion.
func (m *Marks) deletionAnnounced() bool {
	return !m.Deleted.IsZero() && !m.Deleted.Before(m.Occurred) && !m.Revived
}

// admitListed decides a row of a listing, or, if r has no raw form, its absence
// from a complete one. A row has no occurred_at, so only a plain advance is sure.
func (m *Marks) admitListed(r record) Decision {
	if r.raw == nil {
		return Decision{Unsure: m.Held}
	}
	hash := contentHash(r.raw)
	unknown := !m.Held && !m.Gone && m.Alive.IsZero() && m.Deleted.IsZero()
	adopted := m.Held && m.Hash == "" && !r.updatedAt.Before(m.UpdatedAt)
	advanced := m.Held && !m.UpdatedAt.IsZero() && r.updatedAt.After(m.UpdatedAt) && !indistinct(r.updatedAt, m.UpdatedAt)
	if !unknown && !adopted && !advanced {
		return Decision{Unsure: m.Hash != hash}
	}
	m.hold(r.updatedAt, hash)
	return Decision{Apply: true}
}

func (m *Marks) hold(updatedAt time.Time, hash string) {
	m.Held, m.UpdatedAt, m.Hash, m.Alive = true, updatedAt, hash, later(m.Alive, updatedAt)
}

func (m *Marks) release() { m.Held, m.UpdatedAt, m.Hash = false, time.Time{}, "" }

func tied(a, b time.Time) bool { return !b.IsZero() && a.Sub(b).Abs() <= tie }

// indistinct reports whether two updated_at could be one time, rounded differently.
// The API may give whole seconds where a webhook gives milliseconds, or the reverse.
func indistinct(a, b time.Time) bool {
	unit := time.Second
	for a.Nanosecond()%int(unit) != 0 && b.Nanosecond()%int(unit) != 0 {
		unit /= 10
	}
	return a.Sub(b).Abs() < unit
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// contentHash ignores key order, white space and the escaping of strings.
func contentHash(record []byte) string {
	if canonical, err := jsontext.AppendFormat(nil, record, jsontext.ReorderRawObjects(true)); err == nil {
		record = canonical
	}
	sum := sha256.Sum256(record)
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}
