package birp

import (
	"context"
	"database/sql"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

// Adopt declares records that you already hold, by id with their updated_at
// (zero if unknown). An older event then leaves them alone, and the next
// reconcile is full and finds those that were deleted. It hands each to your
// handler once, since a change of external ids does not show in updated_at.
//
// Call it before Run. Records that the receiver already knows are left as they
// are, so it is safe to repeat, and to call in parts.
func (r *Receiver) Adopt(ctx context.Context, account string, resource Resource, held map[string]time.Time) error {
	if err := r.cfg.checkHeld(resource); err != nil {
		return fmt.Errorf("birp: adopt: %w", err)
	}
	ids := slices.Sorted(maps.Keys(held))
	for _, id := range ids {
		if err := wire.CheckID("a record's id", id); err != nil {
			return fmt.Errorf("birp: adopt: %w", err)
		}
	}
	return r.exclusively(ctx, "adopt for", account, func(ctx context.Context, s *source, catchUp *inbox.CatchUp) error {
		progress, err := loadProgress(catchUp)
		if err != nil {
			return err
		}
		for part := range slices.Chunk(ids, 500) {
			if err := s.adopt(ctx, r, resource, part, held, func() error {
				delete(progress, resource)
				return progress.save(ctx, catchUp, nil, false)
			}); err != nil {
				return err
			}
		}
		return inbox.ErrNotNeeded
	})
}

// adopt calls askForFull before it writes, so that no crash leaves records
// adopted and never compared.
func (s *source) adopt(ctx context.Context, r *Receiver, resource Resource, ids []string, held map[string]time.Time, askForFull func() error) error {
	endpoint, _ := s.wire.endpoint(resource)
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = recordKey(resource, id)
	}
	marks, err := s.account.Marks(ctx, keys)
	if err == nil && slices.ContainsFunc(keys, func(key string) bool { return len(marks[key]) == 0 }) {
		err = askForFull()
	}
	if err != nil {
		return err
	}
	return r.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		return s.account.Edit(ctx, tx, keys, func(txn inbox.Txn) error {
			for i, key := range keys {
				st, err := loadState(txn.Get(key))
				if err != nil {
					return err
				}
				if st.Version > 0 {
					continue
				}
				var updatedAt time.Time
				if !endpoint.Untimed {
					updatedAt = held[ids[i]].UTC()
				}
				st.hold(updatedAt, "")
				st.Version = 1
				if err := inbox.Save(txn, key, &st); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// held yields the ids of the records that the application holds.
func (s *source) held(ctx context.Context, resource Resource) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for mark, err := range s.account.ScanMarks(ctx, string(resource)) {
			var st struct {
				Held bool `json:"held"`
			}
			if err == nil {
				err = wire.Load(mark.Data, &st)
			}
			if (err != nil || st.Held) && !yield(strings.TrimPrefix(mark.Key, recordKey(resource, "")), err) {
				return
			}
		}
	}
}
