package birptest

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

// Event is a copy of an event that has gone out.
type Event struct {
	// ID is unique across servers, and the same on every attempt.
	ID string
	// Type is the event's name, such as "product.updated".
	Type string
	// Body is the webhook's JSON.
	Body []byte
}

// Flush makes the events of the changes so far go out, which fixes their data.
// They are then pending. Call it between two changes of a record for the first
// event to carry the first state.
func (s *Server) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flush()
}

// Events flushes, and returns every event that has gone out, in the order they
// occurred.
func (s *Server) Events() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flush()
	events := make([]Event, len(s.events))
	for i, e := range s.events {
		events[i] = e.copy()
	}
	return events
}

// Pending flushes, and returns the events that are waiting to be delivered, in
// the order they occurred.
func (s *Server) Pending() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting()
}

// Take returns what [Server.Pending] would, and counts it as delivered. It is
// for a test that repeats, reorders or loses events itself.
func (s *Server) Take() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	events := s.waiting()
	clear(s.pending)
	return events
}

func (e Event) copy() Event {
	e.Body = bytes.Clone(e.Body)
	return e
}

// change is an event that has not gone out.
type change struct {
	resource, action string
	record           *record
	deletions        int // the record's count when the change was made
	occurredAt       time.Time
}

func newChange(t *table, r *record, action string, at time.Time) change {
	return change{resource: t.name, action: action, record: r, deletions: r.deletions, occurredAt: at}
}

func (s *Server) emit(c change) { s.changes = append(s.changes, c) }

func (s *Server) flush() {
	for _, c := range s.changes {
		if c.action == deleted || c.deletions == c.record.deletions {
			event := c.build()
			s.events = append(s.events, event)
			s.pending[event.ID] = true
		}
	}
	s.changes = nil
}

func (c change) build() Event {
	event := Event{ID: fake.NewEventID(), Type: c.resource + "." + c.action}
	data := c.record.data
	if c.action == deleted {
		data = fake.Encode(fake.Object{"id": c.record.wireID})
	}
	event.Body = fake.Encode(struct {
		ID         string          `json:"id"`
		Type       string          `json:"type"`
		OccurredAt string          `json:"occurred_at"`
		Data       json.RawMessage `json:"data"`
	}{event.ID, event.Type, c.occurredAt.Format(time.RFC3339Nano), data})
	return event
}

func (s *Server) waiting() []Event {
	s.flush()
	for s.settled < len(s.events) && !s.pending[s.events[s.settled].ID] {
		s.settled++
	}
	events := make([]Event, 0, len(s.pending))
	for _, e := range s.events[s.settled:] {
		if s.pending[e.ID] {
			events = append(events, e.copy())
		}
	}
	return events
}

func (s *Server) settle(event Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pending, event.ID)
}
