package birp

import (
	"encoding/json"

	"github.com/oncekit/oncekit/internal/wire"
)

// Change is a record that is saved or removed. AfterChange gets one once it is
// committed, and [Receiver.Plan] yields those that a reconcile would make.
type Change struct {
	Account  string
	Resource Resource
	ID       string
	Removed  bool
	// Raw is the record, or nil if it is removed.
	Raw json.RawMessage
}

// Decode reads Raw into the caller's type, as encoding/json does.
func (c Change) Decode(into any) error { return wire.DecodeCallers(c.Raw, into) }

func (s *source) change(resource Resource, id string, raw json.RawMessage) Change {
	return Change{Account: s.account.Name, Resource: resource, ID: id, Removed: raw == nil, Raw: raw}
}
