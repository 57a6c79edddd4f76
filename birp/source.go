package birp

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

// source is an account as the inbox sees it.
type source struct {
	cfg      *ReceiverConfig
	account  *inbox.Account
	settings Account
	wire     *Wire
	verify   Verifier
	now      func() time.Time
	memory   *listingMemory
}

func (s *source) Verify(header http.Header, body []byte) error { return s.verify(header, body) }

// Identify gives nothing for a body that it cannot read, which is then stored by
// its bytes and parked with the cause. It refuses a header that disagrees, since
// that is not signed and must not be able to park an event.
func (*source) Identify(header http.Header, body []byte) (inbox.Identity, error) {
	var id inbox.Identity
	err := wire.Skim(body, func(r *wire.Reader) {
		for name := range r.Members() {
			switch string(name) {
			case "id":
				id.ID = r.String()
			case "type":
				_ = (*wire.ID)(&id.Type).UnmarshalJSON(r.Raw()) // It is only for the operator.
			}
		}
	})
	if readable := err == nil && wire.CheckID("id", id.ID) == nil; !readable {
		return inbox.Identity{}, nil
	}
	return id, checkHeader(header, id.ID)
}

func (s *source) Decode(payload []byte, isTask bool) (inbox.Task, error) {
	if isTask {
		return s.decodeFinding(payload)
	}
	u, err := s.decodeEvent(payload)
	if err != nil && (u.heldHere() || !errors.Is(err, errUnidentified)) {
		return nil, err
	}
	return &eventTask{update: u, unordered: err}, nil
}

// decodeEvent returns an update even with an error.
func (s *source) decodeEvent(body []byte) (*update, error) {
	e, err := s.wire.parseEvent(nil, body)
	e.Account = s.account.Name
	return &update{source: s, resource: e.Resource, record: record{e.RecordID, e.UpdatedAt, e.Data}, event: &e, askedAt: -1}, err
}

func (s *source) CallsVendor() bool { return s.settings.Client != nil && !s.settings.NoCatchUp }

func (s *source) CatchUp(ctx context.Context, r *inbox.CatchUp) error {
	if !s.CallsVendor() {
		return inbox.ErrNotNeeded
	}
	return s.reconcile(ctx, r, ReconcileOptions{})
}
