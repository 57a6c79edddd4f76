package birptest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/oncekit/oncekit/internal/fake"
)

const (
	created = "created"
	updated = "updated"
	deleted = "deleted"
)

// Put creates, replaces or revives a record. Its content is fields, a struct or
// map that encodes to a JSON object, or nil for none. The server sets id and
// updated_at, and keeps the external ids unless fields has them. The id is a
// JSON string, unless fields has the same id as a number.
//
// It emits RESOURCE.updated if the record exists, and RESOURCE.created if it
// is new or was deleted.
func (s *Server) Put(resource, id string, fields any) error {
	return s.put(resource, id, fields, s.emit)
}

// Seed puts n records, whose ids and fields it gets from next(0) to next(n-1),
// and emits no events. It is for records that predate the integration, or whose
// events were lost. An error leaves the earlier records in place.
func (s *Server) Seed(resource string, n int, next func(i int) (id string, fields any)) error {
	for i := range n {
		id, fields := next(i)
		if err := s.put(resource, id, fields, func(change) {}); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) put(resource, id string, fields any, emit func(change)) error {
	t, err := s.table(resource)
	if err != nil {
		return err
	}
	if id == "" {
		return errors.New("birptest: a record needs an id")
	}
	object, err := objectOf(fields)
	if err != nil {
		return fmt.Errorf("birptest: the fields of %s %q: %w", resource, id, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	action, now := updated, s.now()
	if t.live(id) == nil {
		action = created
	}
	emit(newChange(t, t.write(id, object, now.Add(s.skew)), action, now))
	return nil
}

func objectOf(fields any) (fake.Object, error) {
	if fields == nil {
		return fake.Object{}, nil
	}
	data, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	return fake.ParseObject(data)
}

// SetExternalIDs replaces a record's external_ids and leaves its updated_at as
// it is, so updated_since does not find the change. It emits RESOURCE.updated.
func (s *Server) SetExternalIDs(resource, id string, ids map[string]string) error {
	return s.act(resource, id, updated, func(t *table, r *record) error {
		fields, err := fake.ParseObject(r.data)
		if err == nil {
			fields[externalIDs] = fake.Encode(ids)
			t.write(id, fields, r.updatedAt)
		}
		return err
	})
}

// Delete deletes a record and emits RESOURCE.deleted. The record's events that
// have not gone out never will, even if [Server.Put] revives it.
func (s *Server) Delete(resource, id string) error {
	return s.act(resource, id, deleted, func(_ *table, r *record) error {
		r.remove()
		return nil
	})
}

// Step emits RESOURCE.ACTION for a record that exists, and does not change it.
// Step("order", id, "confirmed") emits order.confirmed.
func (s *Server) Step(resource, id, action string) error {
	switch action {
	case "", created, updated, deleted:
		return fmt.Errorf("birptest: %q is not a step", action)
	}
	return s.act(resource, id, action, func(*table, *record) error { return nil })
}

// act changes a record that exists, and emits action.
func (s *Server) act(resource, id, action string, apply func(*table, *record) error) error {
	t, err := s.table(resource)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := t.live(id)
	if r == nil {
		return fmt.Errorf("birptest: there is no %s %q", resource, id)
	}
	if err := apply(t, r); err != nil {
		return err
	}
	s.emit(newChange(t, r, action, s.now()))
	return nil
}

// Records returns a resource's records as they are now, by id, leaving out
// deleted ones. It is nil for an unknown resource.
func (s *Server) Records(resource string) map[string]json.RawMessage {
	t := s.resources[resource]
	if t == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	records := make(map[string]json.RawMessage, len(t.rows))
	for _, r := range t.rows {
		if r.data != nil {
			records[r.id] = bytes.Clone(r.data)
		}
	}
	return records
}

func (s *Server) table(resource string) (*table, error) {
	if t := s.resources[resource]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("birptest: the resource %q is not in Config.Resources", resource)
}
