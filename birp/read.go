package birp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/transport"
)

// maxWitnesses is how many held records are tried before a 404 is refused.
const maxWitnesses = 16

// ErrUntrusted is an answer of the API that would delete or undo records, and
// that a wrong path, base URL or key would also give. Nothing is changed. To go
// ahead, set [ReconcileOptions.Trust], [ReconcileOptions.TrustAPI] or [Account.TrustAPI].
var ErrUntrusted = errors.New("not trusted, so nothing was changed: check the key, base URL and paths; in a receiver, TrustAPI overrides this")

// singleAttempt leaves the retrying to the queue, which holds no place while it waits.
var singleAttempt = []CallOption{transport.WithSingleAttempt(nil)}

// reading is the API's answer about a record, shared by the tasks that waited for it.
type reading struct {
	// version and stamp are the record's before the read began, and after is the latest occurred_at known then.
	version int64
	stamp   uint32
	after   time.Time
	token   uint32
	// record has no raw form if it is gone.
	record record
}

// Read implements [account.Reader].
func (u *update) Read(ctx context.Context, marks []byte, waiting []inbox.Task) error {
	s, err := loadState(marks)
	if err != nil {
		return err
	}
	trusted, hinted, witnesses := u.source.settings.TrustAPI, false, []string(nil)
	var newest time.Time
	if s.Hash != "" { // An adopted time is the application's word, not BIRP's.
		newest = s.UpdatedAt
	}
	for _, task := range waiting {
		w := updateOf(task)
		trusted, hinted = trusted || w.finding.Trusted, hinted || mayBeDeletion(w.event)
		newest, witnesses = later(newest, w.record.updatedAt), append(witnesses, w.finding.Witnesses...)
	}

	r, err := u.source.read(ctx, u.resource, u.record.id, singleAttempt...)
	deleted := (s.Gone && !s.Alive.After(s.GoneAfter)) || s.deletionAnnounced()
	switch {
	case err != nil || trusted:
	case r.raw == nil && !deleted:
		err = u.vouch(ctx, witnesses, hinted)
	default:
		err = r.checkFresh(newest)
	}
	if err != nil {
		return fmt.Errorf("read %s %q: %w", u.resource, u.record.id, err)
	}
	result := &reading{version: s.Version, stamp: s.Stamp, after: later(s.Occurred, s.Deleted), token: newToken(), record: r}
	for _, task := range waiting {
		updateOf(task).read = result
	}
	return nil
}

func updateOf(task inbox.Task) *update {
	if t, ok := task.(*eventTask); ok {
		return t.update
	}
	return task.(*update)
}

// checkFresh refuses the answer to a read if it is older than an updated_at that BIRP has sent.
func (r record) checkFresh(newest time.Time) error {
	if !r.updatedAt.IsZero() && newest.Sub(r.updatedAt) > tie {
		return fmt.Errorf("assumed that a read is as fresh as any event, but this one is older (see Account.Read): %w", ErrUntrusted)
	}
	return nil
}

// vouch returns nil if another held record of the resource reads back, which
// shows that the path and the account are right. If there is none to try, it is
// enough that a signed event has hinted at a deletion.
func (u *update) vouch(ctx context.Context, hints []string, hinted bool) error {
	tried := []string{u.record.id}
	readsBack := func(id string) (bool, error) {
		if slices.Contains(tried, id) {
			return false, nil
		}
		tried = append(tried, id)
		r, err := u.source.read(ctx, u.resource, id, singleAttempt...)
		return r.raw != nil, err
	}
	for _, id := range hints {
		if ok, err := readsBack(id); ok || err != nil {
			return err
		}
	}
	for id, err := range u.source.held(ctx, u.resource) {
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
	if hinted && len(tried) == 1 {
		return nil
	}
	return fmt.Errorf("it is not found, and no other held record reads back: %w", ErrUntrusted)
}

// read returns a record with no raw form if it is not found.
func (s *source) read(ctx context.Context, resource Resource, id string, opts ...CallOption) (record, error) {
	if s.settings.Read == nil {
		return s.settings.Client.read(ctx, resource, id, opts...)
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
