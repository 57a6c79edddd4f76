package birp

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// maxWitnesses is how many held records are tried before a 404 is refused.
const maxWitnesses = 16

// ErrUntrusted is an answer of the API that would delete or undo records, and
// that a wrong path, base URL or key would also give. Nothing is changed. To go
// ahead, set [ReconcileOptions.Trust], [ReconcileOptions.TrustAPI] or [Account.TrustAPI].
var ErrUntrusted = errors.New("not trusted, so nothing was changed: check the key, base URL and paths, or set TrustAPI")

// reading is the API's answer about a record, shared by the tasks that waited for it.
type reading struct {
	// from is the record's Version before the read began.
	from  int64
	token uint32
	// record has no raw form if it is gone.
	record record
}

// Read implements [account.Reader].
func (t *task) Read(ctx context.Context, marks []byte, waiting []inbox.Task) error {
	var s state
	if err := wire.Load(marks, &s); err != nil {
		return err
	}
	trusted, witnesses := t.source.settings.TrustAPI, []string(nil)
	var newest time.Time
	if s.Hash != "" { // An adopted time is the application's word, not BIRP's.
		newest = s.UpdatedAt
	}
	for _, w := range waiting {
		w := w.(*task)
		trusted, newest = trusted || w.finding.Trusted, later(newest, w.record.updatedAt)
		witnesses = append(witnesses, w.finding.Witnesses...)
	}

	r, err := t.source.read(ctx, t.resource, t.record.id)
	deleted := (s.Gone && !s.Alive.After(s.GoneAfter)) || s.deletionAnnounced()
	switch {
	case err != nil || trusted:
	case r.raw == nil && !deleted:
		err = t.vouch(ctx, witnesses)
	default:
		err = r.checkFresh(newest)
	}
	if err != nil {
		return fmt.Errorf("read %s %q: %w", t.resource, t.record.id, err)
	}
	result := &reading{s.Version, rand.Uint32() | 1, r} //nolint:gosec // It only has to differ from the last.
	for _, w := range waiting {
		w.(*task).read = result
	}
	return nil
}

// checkFresh refuses the answer to a read if it is older than an updated_at that BIRP has sent.
func (r record) checkFresh(newest time.Time) error {
	if !r.updatedAt.IsZero() && newest.Sub(r.updatedAt) > tie {
		return fmt.Errorf("assumed that a read is as fresh as any event, but this one is older (see Account.Read): %w", ErrUntrusted)
	}
	return nil
}

// vouch returns nil if another held record of the resource reads back, which
// shows that the path and the account are right.
func (t *task) vouch(ctx context.Context, hints []string) error {
	tried := []string{t.record.id}
	readsBack := func(id string) (bool, error) {
		if slices.Contains(tried, id) {
			return false, nil
		}
		tried = append(tried, id)
		r, err := t.source.read(ctx, t.resource, id)
		return r.raw != nil, err
	}
	for _, id := range hints {
		if ok, err := readsBack(id); ok || err != nil {
			return err
		}
	}
	for id, err := range t.source.held(ctx, t.resource) {
		if err != nil {
			return handler.Transient(err)
		}
		if ok, err := readsBack(id); ok || err != nil {
			return err
		}
		if len(tried) > len(hints)+maxWitnesses {
			break
		}
	}
	return fmt.Errorf("it is not found, and no other held record reads back: %w", ErrUntrusted)
}

// read returns a record with no raw form if it is not found.
func (s *source) read(ctx context.Context, resource Resource, id string) (record, error) {
	if s.settings.Read == nil {
		// The queue does the retrying, and holds no place while it waits.
		return s.settings.Client.read(ctx, resource, id, transport.WithMaxAttempts(2))
	}
	r, err := s.readOwn(ctx, resource, id)
	if errors.Is(err, ErrNotFound) {
		return record{}, nil
	}
	return r, err
}

// readOwn reads through [Account.Read], and checks the answer as the client would.
func (s *source) readOwn(ctx context.Context, resource Resource, id string) (record, error) {
	raw, err := s.settings.Read(ctx, resource, id)
	if err != nil {
		return record{}, handler.Transient(err)
	}
	endpoint, _ := s.wire.endpoint(resource)
	return s.wire.readBack(endpoint, raw, id)
}
