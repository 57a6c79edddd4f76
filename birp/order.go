package birp

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// tie is how close two times must be for their order to be in doubt.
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
	// Alive is the latest time at which the record is known to have existed.
	Alive time.Time `json:"alive,omitzero"`
	// Deleted is the time of the latest deletion.
	Deleted time.Time `json:"deleted,omitzero"`
	// Gone is set if the latest read found no such record.
	Gone bool `json:"gone,omitzero"`
}

// Decision is what to do with an event's record. A step's own effect applies
// whatever the decision.
type Decision struct {
	// Apply says to store the record, or to remove it for a deletion.
	Apply bool
	// Unsure says that the events alone cannot settle it, and Apply is the best
	// guess. To be sure, read the record, apply what the API says instead, and
	// call [Marks.RecordRead].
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

// RecordRead marks the answer to a read as applied: the record and its
// updated_at, or nil if it is gone. No event of the record may have been
// admitted since the read began.
func (m *Marks) RecordRead(record json.RawMessage, updatedAt time.Time) {
	if m.Gone = record == nil; m.Gone {
		m.release()
	} else {
		m.hold(updatedAt, contentHash(record))
	}
}

func (m *Marks) admitRecord(e Event) Decision {
	m.Alive = later(m.Alive, e.OccurredAt)
	timed := !e.UpdatedAt.IsZero()
	if timed && m.Held && m.UpdatedAt.After(e.UpdatedAt) {
		return Decision{}
	}
	d := Decision{Apply: e.Untimed || !e.OccurredAt.Before(m.Deleted), Unsure: tied(e.OccurredAt, m.Deleted)}
	if d.Apply {
		hash := contentHash(e.Data)
		d.Unsure = d.Unsure || !timed || m.Gone || (m.Held && m.UpdatedAt.Equal(e.UpdatedAt) && m.Hash != hash)
		m.hold(e.UpdatedAt, hash)
	}
	return d
}

func (m *Marks) admitDeletion(e Event) Decision {
	m.Deleted = later(m.Deleted, e.OccurredAt)
	d := Decision{Apply: e.Untimed || !e.OccurredAt.Before(m.Alive), Unsure: e.Untimed || tied(e.OccurredAt, m.Alive)}
	if d.Apply {
		m.release()
	}
	return d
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
	advanced := m.Held && !m.UpdatedAt.IsZero() && r.updatedAt.After(m.UpdatedAt)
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
