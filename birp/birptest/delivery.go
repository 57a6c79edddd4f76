package birptest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

// SignedWebhook returns a webhook with this body, signed as BIRP would have at
// that time, to pass to a handler's ServeHTTP. Its path is "/", and its
// BIRP-Event-Id header is the body's id, if it has one.
func SignedWebhook(secret string, at time.Time, body []byte) *http.Request {
	r := fake.SignedWebhook("BIRP-Signature", secret, at, body)
	if fields, err := fake.ParseObject(body); err == nil && fields.Text("id") != "" {
		r.Header.Set("BIRP-Event-Id", fields.Text("id"))
	}
	return r
}

// Webhook returns the [SignedWebhook] for event, under the server's secret and
// at its clock's time. A pending event stays pending.
func (s *Server) Webhook(event Event) *http.Request {
	return SignedWebhook(s.Secret, s.clock.Now(), event.Body)
}

// Send posts one event to url, pending or not, and returns the status of the
// answer. A 2xx marks a pending event as delivered.
func (s *Server) Send(ctx context.Context, url string, event Event) (status int, err error) {
	status, err = s.sender.Send(ctx, url, s.Webhook(event))
	if fake.DeliveryError(status, err) == nil {
		s.settle(event)
	}
	return status, err
}

// Chaos is how [Server.DeliverWith] departs from sending each event once and in
// order. The zero value does not.
type Chaos struct {
	// Seed fixes the choices: the same seed and number of pending events give
	// the same ones.
	Seed uint64
	// Repeat is the chance, from 0 to 1, that an event is sent twice.
	Repeat float64
	// Drop is the chance, from 0 to 1, that an event is lost for good, as when
	// its retries run out. It is then neither sent nor pending.
	Drop float64
	// Shuffle sends the events, and their repeats, in a random order.
	Shuffle bool
}

// Deliver flushes, and posts each pending event to url, one at a time in the
// order they occurred. One that gets no 2xx stays pending and does not hold up
// the rest; the error is that of the first.
func (s *Server) Deliver(ctx context.Context, url string) error {
	return s.DeliverWith(ctx, url, Chaos{})
}

// DeliverWith is [Server.Deliver] with repeats, losses and reordering.
func (s *Server) DeliverWith(ctx context.Context, url string, chaos Chaos) error {
	var first error
	sent, lost := chaos.plan(s.Pending())
	for _, event := range lost {
		s.settle(event)
	}
	for _, event := range sent {
		if err := fake.DeliveryError(s.Send(ctx, url, event)); err != nil && first == nil {
			first = fmt.Errorf("birptest: delivering %s %s: %w", event.Type, event.ID, err)
		}
		if first != nil && ctx.Err() != nil {
			break
		}
	}
	return first
}

func (c Chaos) plan(events []Event) (sent, lost []Event) {
	random := rand.New(rand.NewPCG(c.Seed, 0)) //nolint:gosec // A seeded run must repeat.
	for _, event := range events {
		switch {
		case random.Float64() < c.Drop:
			lost = append(lost, event)
		case random.Float64() < c.Repeat:
			sent = append(sent, event, event)
		default:
			sent = append(sent, event)
		}
	}
	if c.Shuffle {
		random.Shuffle(len(sent), func(i, j int) { sent[i], sent[j] = sent[j], sent[i] })
	}
	return sent, lost
}
