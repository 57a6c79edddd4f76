package doolaetest

import (
	"encoding/json"

	"github.com/oncekit/oncekit/internal/fake"
)

// Record is an object that the server holds.
type Record struct {
	// ID is the object's id, such as "bill_1".
	ID string
	// APIKey is the key of the account that created it.
	APIKey string
	// JSON is the object as it is now, with its id.
	JSON json.RawMessage
}

// Records returns a collection's objects in every account, in the order they
// were created, leaving out deleted ones.
func (s *Server) Records(collection Collection) []Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	var records []Record
	for _, o := range s.created {
		if o.key.collection == collection && s.objects[o.id] != nil {
			records = append(records, Record{ID: o.id, APIKey: o.key.account, JSON: fake.Encode(o.fields)})
		}
	}
	return records
}

// RefuseRoom makes a write that names this room_id, in its body or path, fail
// with 404 not_found in every account. Like any 4xx, the refusal is stored
// under the write's key.
func (s *Server) RefuseRoom(roomID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused[roomID] = true
}

// AcceptRoom undoes [Server.RefuseRoom]. Stored refusals are still replayed.
func (s *Server) AcceptRoom(roomID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.refused, roomID)
}
