package doolaetest

import (
	"crypto/sha256"
	"net/http"
	"strings"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

// The faults that act on an idempotency key. They do no work. A key that is
// already stored or in progress keeps its state, and the fault is still used up.
const (
	// Stall stops a request half-way and closes its connection. Its key stays
	// in progress until a retry takes it over, 60 seconds later.
	Stall FaultKind = fake.Stall
	// StoredRateLimit answers 429 and stores that reply, so that the key
	// replays it for 24 hours.
	StoredRateLimit FaultKind = fake.StoredRateLimit
)

const (
	keyLifetime   = 24 * time.Hour
	takeoverAfter = 60 * time.Second
	maxKeyLength  = 255
)

type scopedKey struct{ account, key string }

type keyUse struct {
	fingerprint [sha256.Size]byte
	firstUsed   time.Time
	heldUntil   time.Time
	reply       *fake.Reply // nil while the request is in progress
}

func (s *Server) handle(call *fake.Call) fake.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := call.Header.Values("Idempotency-Key")
	switch {
	case len(keys) == 0 || !takesKey(call.Method):
		return s.run(call)
	case len(keys) > 1 || !validKey(keys[0]):
		return failure(http.StatusBadRequest, "invalid_idempotency_key", "send one key of 1 to 255 printable ASCII characters")
	default:
		return s.runOnce(call, scopedKey{call.APIKey, keys[0]})
	}
}

func takesKey(method string) bool {
	return method == http.MethodPost || method == http.MethodPatch || method == http.MethodDelete
}

func validKey(key string) bool {
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	return key != "" && len(key) <= maxKeyLength && !strings.ContainsFunc(key, unprintable)
}

func (s *Server) runOnce(call *fake.Call, key scopedKey) fake.Reply {
	now, fingerprint := s.clock.Now(), call.Fingerprint()
	use := s.keys[key]
	switch {
	case use == nil || now.Sub(use.firstUsed) >= keyLifetime:
		use = &keyUse{fingerprint: fingerprint, firstUsed: now}
		s.keys[key] = use
	case use.fingerprint != fingerprint:
		return failure(http.StatusUnprocessableEntity, "idempotency_key_reused", "this key belongs to another request")
	case use.reply != nil:
		return use.reply.WithHeader("Idempotent-Replayed", "true")
	case now.Before(use.heldUntil):
		return failure(http.StatusConflict, "idempotency_in_progress", "this key's request has not finished")
	}
	use.heldUntil = now.Add(takeoverAfter)
	reply := s.run(call)
	if call.Fault.Kind != Stall {
		use.reply = &reply
	}
	return reply
}

func (s *Server) run(call *fake.Call) fake.Reply {
	switch call.Fault.Kind {
	case Stall:
		return fake.Reply{} // The connection is dropped in its place.
	case StoredRateLimit:
		return failure.RateLimited(call.Fault)
	default:
		return s.route(call)
	}
}
