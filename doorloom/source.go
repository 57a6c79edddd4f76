package doorloom

import (
	"net/http"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

// source is an account as the inbox sees it.
type source struct {
	cfg     *ReceiverConfig
	account *inbox.Account
	// client is nil if the account is not caught up.
	client     *Client
	wire       *Wire
	verify     Verifier
	typed      map[string]namedHandler
	startAfter int64
}

func (s *source) Verify(header http.Header, body []byte) error { return s.verify(header, body) }

func (s *source) Identify(_ http.Header, body []byte) (inbox.Identity, error) {
	id := identify(body)
	id.Ignore = id.Ignore || (id.Sequence > 0 && id.Sequence <= s.startAfter)
	return id, nil
}

// identify gives nothing for a body that it cannot read, which is then stored
// by its bytes and parked with the cause.
func identify(body []byte) inbox.Identity {
	var id inbox.Identity
	err := wire.Skim(body, func(r *wire.Reader) {
		for name := range r.Members() {
			switch string(name) {
			case "id":
				id.ID = r.String()
			case "sequence":
				id.Sequence = r.Int64().Or(0)
			case "type":
				id.Type = r.Keyword()
			}
		}
	})
	if err != nil || checkIdentity(id.ID, id.Sequence, id.Type) != nil {
		return inbox.Identity{}
	}
	id.Ignore = id.Sequence == 0
	return id
}

func (s *source) CallsVendor() bool { return s.client != nil }

// Decode takes a task for an event that a rebuild queued.
func (s *source) Decode(payload []byte, isTask bool) (inbox.Task, error) {
	event, err := s.wire.parseEvent(payload, s.account.Name)
	if err != nil {
		return nil, err
	}
	return s.newTask(event, isTask), nil
}
