package doorloomtest

import (
	"bytes"
	"fmt"
	"slices"
)

// Status is where an event stands in delivery.
type Status string

// The statuses of an event.
const (
	// StatusPending is waiting to be delivered.
	StatusPending Status = "pending"
	// StatusDelivered got a 2xx, or was handed over by [Server.Take].
	StatusDelivered Status = "delivered"
	// StatusSuperseded was covered by a newer event while it waited.
	StatusSuperseded Status = "superseded"
	// StatusDeadLettered was given up on by [Server.DeadLetter].
	StatusDeadLettered Status = "dead-lettered"
)

// Event is a copy of an event that the server emitted.
type Event struct {
	// ID is unique across servers.
	ID string
	// Type is the event's name, such as "availability.changed".
	Type string
	// Sequence counts from 1 without gaps. It is 0 for a ping.
	Sequence int64
	// Status is the event's status when the copy was made.
	Status Status
	// Body is the webhook's JSON.
	Body []byte
}

// Events closes the open bursts and returns every event, in sequence order.
func (s *Server) Events() []Event {
	s.lock()
	defer s.mu.Unlock()
	s.flush()
	return copies(s.log.entries)
}

// Pending closes the open bursts and returns the events that are waiting to be
// delivered, in sequence order.
func (s *Server) Pending() []Event {
	s.lock()
	defer s.mu.Unlock()
	s.flush()
	return copies(s.log.pending())
}

// Take returns what [Server.Pending] would, and counts it as delivered. It is
// for a test that repeats, reorders or loses events itself.
func (s *Server) Take() []Event {
	s.lock()
	defer s.mu.Unlock()
	s.flush()
	taken := s.log.pending()
	for _, e := range taken {
		e.Status = StatusDelivered
	}
	return copies(taken)
}

// DeadLetter closes the open bursts and gives up on a pending event, so that
// [Server.Deliver] passes over it. GET /events still lists it.
func (s *Server) DeadLetter(sequence int64) error {
	s.lock()
	defer s.mu.Unlock()
	s.flush()
	e := byID(s.log.entries, sequence)
	if e == nil || e.Status != StatusPending {
		return fmt.Errorf("doorloomtest: no pending event has the sequence %d", sequence)
	}
	e.Status = StatusDeadLettered
	return nil
}

// Redeliver closes the open bursts and queues a new event for the scope of an
// earlier one, with a new id, a new sequence and the state as it is now.
func (s *Server) Redeliver(sequence int64) (Event, error) {
	s.lock()
	defer s.mu.Unlock()
	s.flush()
	e := byID(s.log.entries, sequence)
	if e == nil {
		return Event{}, notFound("event", sequence)
	}
	return s.log.emit(e.scope).copy(), nil
}

// Ping returns a ping for [Server.Send] or [Server.Webhook]. It has no
// sequence, and is neither queued nor listed.
func (s *Server) Ping() Event { return scope{kind: ping}.build(0) }

type entry struct {
	Event
	scope scope
}

func (e *entry) copy() Event {
	event := e.Event
	event.Body = bytes.Clone(e.Body)
	return event
}

func copies(entries []*entry) []Event {
	events := make([]Event, len(entries))
	for i, e := range entries {
		events[i] = e.copy()
	}
	return events
}

type eventLog struct {
	entries []*entry // by sequence, from 1
	settled int      // no entry before this index is pending
	expired int64    // GET /events lists nothing up to this sequence
	// waiting holds the events that a newer one could supersede. A window
	// stays within its month, which keeps each list short.
	waiting map[calendarMonth][]*entry
}

type calendarMonth struct {
	property *property
	kind     eventType
	first    day
}

func (l *eventLog) emit(sc scope) *entry {
	e := &entry{Event: sc.build(int64(len(l.entries) + 1)), scope: sc}
	l.entries = append(l.entries, e)
	if sc.kind.windowed() {
		sc.window.addTo(sc.property.covered[sc.kind])
		l.supersede(e)
	}
	return e
}

func (l *eventLog) supersede(newer *entry) {
	sc := newer.scope
	month := calendarMonth{sc.property, sc.kind, sc.window.From.firstOfMonth()}
	for _, older := range l.waiting[month] {
		if older.Status == StatusPending && sc.window.covers(older.scope.window) {
			older.Status = StatusSuperseded
		}
	}
	if l.waiting == nil {
		l.waiting = map[calendarMonth][]*entry{}
	}
	l.waiting[month] = append(slices.DeleteFunc(l.waiting[month], isSettled), newer)
}

func isSettled(e *entry) bool { return e.Status != StatusPending }

// oldestPending returns nil if no event is pending.
func (l *eventLog) oldestPending() *entry {
	for ; l.settled < len(l.entries); l.settled++ {
		if e := l.entries[l.settled]; !isSettled(e) {
			return e
		}
	}
	return nil
}

func (l *eventLog) pending() []*entry {
	if l.oldestPending() == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(l.entries[l.settled:]), isSettled)
}
