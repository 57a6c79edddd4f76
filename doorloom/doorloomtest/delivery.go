package doorloomtest

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

// SignedWebhook returns a webhook with this body, signed as Doorloom would have
// at that time, to pass to a handler's ServeHTTP. Its path is "/".
func SignedWebhook(secret string, at time.Time, body []byte) *http.Request {
	return fake.SignedWebhook("X-Doorloom-Signature", secret, at, body)
}

// Webhook returns the [SignedWebhook] for event, under the server's secret and
// at its clock's time. The event's status does not change.
func (s *Server) Webhook(event Event) *http.Request {
	return SignedWebhook(s.Secret, s.clock.Now(), event.Body)
}

// Send posts one event to url, whatever its status and order, and returns the
// status of the answer. A 2xx marks a pending event as delivered.
func (s *Server) Send(ctx context.Context, url string, event Event) (status int, err error) {
	status, err = s.sender.Send(ctx, url, s.Webhook(event))
	if fake.DeliveryError(status, err) == nil {
		s.lock()
		defer s.mu.Unlock()
		if e := byID(s.log.entries, event.Sequence); e != nil && e.ID == event.ID && e.Status == StatusPending {
			e.Status = StatusDelivered
		}
	}
	return status, err
}

// Deliver closes the open bursts and posts the pending events to url, one at a
// time in sequence order. It stops with an error at the first that gets no 2xx,
// which stays pending. Concurrent calls take turns.
func (s *Server) Deliver(ctx context.Context, url string) error {
	select {
	case s.delivering <- struct{}{}:
		defer func() { <-s.delivering }()
	case <-ctx.Done():
		return ctx.Err()
	}
	last := s.lastSequence()
	for {
		event, ok := s.nextPending()
		if !ok || event.Sequence > last {
			return nil
		}
		if err := fake.DeliveryError(s.Send(ctx, url, event)); err != nil {
			return fmt.Errorf("doorloomtest: delivering event %d: %w", event.Sequence, err)
		}
	}
}

// lastSequence bounds a delivery, so that it ends while changes go on.
func (s *Server) lastSequence() int64 {
	s.lock()
	defer s.mu.Unlock()
	s.flush()
	return int64(len(s.log.entries))
}

func (s *Server) nextPending() (Event, bool) {
	s.lock()
	defer s.mu.Unlock()
	if e := s.log.oldestPending(); e != nil {
		return e.Event, true
	}
	return Event{}, false
}
