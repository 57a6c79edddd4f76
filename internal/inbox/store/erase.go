package store

import (
	"context"

	"github.com/oncekit/oncekit/internal/db"
)

// Erase deletes an account and all that is stored under it. Only its id stays, in
// oncekit_erased, by which a replica tells it from one that a failover has lost.
//
// Whatever adds a row holds a lock on the account or on one of its queued rows. So once
// the account is gone, and then its queue, nothing more can appear.
func (s *Store) Erase(ctx context.Context, vendor, name string) error {
	if err := s.atomicAll(ctx, s.sql.Bury, vendor, name); err != nil {
		return err
	}
	ids, err := db.Select(ctx, s.DB, db.Only[int64], s.sql.Buried, vendor, name)
	for i := 0; err == nil && i < len(ids); i++ {
		err = s.purge(ctx, ids[i])
	}
	return err
}

func (s *Store) purge(ctx context.Context, id int64) error {
	for _, query := range s.sql.Purge {
		for more := true; more; {
			err := s.InSteps(ctx, func(q db.Session, limit int) (int64, error) { return q.Exec(query, id, limit) })
			if err == nil {
				more, err = s.exists(ctx, s.sql.Remains, id)
			}
			if err != nil {
				return err
			}
		}
	}
	return s.atomic(ctx, s.sql.Anonymise, id)
}

// Erased reports whether the account with this id was erased.
func (s *Store) Erased(ctx context.Context, id int64) (bool, error) {
	return s.exists(ctx, s.sql.IsBuried, id)
}

func (s *Store) exists(ctx context.Context, query string, args ...any) (bool, error) {
	found, err := db.Select(ctx, s.DB, db.Only[int], query, args...)
	return len(found) > 0, err
}
