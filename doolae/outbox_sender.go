package doolae

import (
	"context"
	"errors"
	"slices"

	"github.com/oncekit/oncekit/internal/outbox"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// sender implements [outbox.Sender].
type sender struct{ *Client }

func (a Account) sender() outbox.Sender {
	if a.Client == nil {
		return nil
	}
	return sender{a.Client}
}

const readingType = "POST /v1/meter-readings"

// withNaturalKey has the types of write of which DOOLAE allows no duplicate.
var withNaturalKey = []string{"POST /v1/bills", readingType, "POST /v1/properties/{id}/rooms", "POST /v1/rooms/{id}/tenant"}

func (sender) Protection(r *store.Request) outbox.Protection {
	return outbox.Protection{Key: true, Lasting: slices.Contains(withNaturalKey, r.Type)}
}

func restore(r *store.Request) transport.Request {
	req := outbox.Restore(r, "")
	req.Keyed = true
	if r.Type == readingType {
		req.SettingHints = readingHints
	}
	return req
}

func (s sender) Send(ctx context.Context, t outbox.Try) outbox.Answer {
	req := restore(&t.Request)
	if req.Route != "" {
		req.Decode = func(reply []byte) error {
			_, err := s.wire.readObject(req.Body, reply)
			return err
		}
	}
	a, key := outbox.Attempt(ctx, s.api, req, t.Key)
	switch {
	case a.Verdict != outbox.Refused || !t.Unsure:
	case t.Expired && errors.Is(a.Err, ErrExists):
		a.Verdict, a.Err, a.Reply.Existed = outbox.Sent, nil, true
	case t.Expired:
		a.Verdict = outbox.Unknowable
	case key != transport.KeyRefused: // It may be a proxy's, which knows nothing of the earlier try.
		a.Verdict = outbox.Unsettled
	}
	return a
}

func readResult(r *outbox.Result) (result Result, err error) {
	s, req := r.Sender.(sender), restore(&r.Request)
	result = Result{Account: r.Account, ID: r.ID, Existed: r.Existed, Confirmed: r.Confirmed}
	switch {
	case r.Refused:
		result.Err = r.Failure(s.api, req)
	case r.Existed:
		result.Object.ID = s.wire.Failure(r.Reply.Body).ExistingID
	case !r.Confirmed:
		result.Object, err = s.wire.readObject(req.Body, r.Reply.Body)
	}
	if err != nil && req.Route == "" {
		result.Object, err = Object{Raw: wire.Trim(r.Reply.Body)}, nil
	}
	return result, err
}
