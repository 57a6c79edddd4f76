package birp

import (
	"encoding/json"
	"time"

	"github.com/oncekit/oncekit/internal/wire"
)

// Kind is what an event does to its record.
type Kind int

// The kinds of event.
const (
	// KindOther is an event of a resource that is not declared.
	KindOther Kind = iota
	// KindRecord is RESOURCE.created or RESOURCE.updated.
	KindRecord
	// KindDeletion is RESOURCE.deleted.
	KindDeletion
	// KindStep is any other action, such as order.confirmed. It carries its record too.
	KindStep
)

// String returns "other", "record", "deletion" or "step".
func (k Kind) String() string {
	switch k {
	case KindRecord:
		return "record"
	case KindDeletion:
		return "deletion"
	case KindStep:
		return "step"
	default:
		return "other"
	}
}

// Event is a decoded webhook.
type Event struct {
	// ID is the same on every attempt to deliver it.
	ID string
	// Type is the event's name, such as "order.confirmed": Resource, a dot and Action.
	Type     string
	Resource Resource
	Action   string
	Kind     Kind
	// OccurredAt is in UTC.
	OccurredAt time.Time
	// RecordID is the id of the record in Data. It may be empty for [KindOther].
	RecordID string
	// UpdatedAt is the record's, in UTC. It is zero if the record has none.
	UpdatedAt time.Time
	// Untimed is set for a resource with no updated_at, such as stock levels.
	Untimed bool
	// Account is the name that a [Receiver] knows the account by.
	Account string
	// Raw is the whole event. Data is the record as it was when the event was sent.
	Raw, Data json.RawMessage
}

// Decode reads Data into the caller's type, as encoding/json does.
func (e Event) Decode(into any) error { return wire.DecodeCallers(e.Data, into) }
