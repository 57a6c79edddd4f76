package store

import (
	"context"

	"github.com/oncekit/oncekit/internal/db"
)

// Mark is one piece of ordering state, which is opaque here. Empty state is the same as none.
type Mark struct {
	Key  string
	Data []byte
}

// Fields returns the places to scan key and data into.
func (m *Mark) Fields() []any { return []any{&m.Key, &m.Data} }

// Locked is the answer of [Store.LockMarks].
type Locked struct {
	// Marks has those that exist and are now locked.
	Marks map[string][]byte
	// Busy has those that another transaction has locked.
	Busy map[string]bool
}

// LockMarks reads marks, which no other transaction can then change. It waits for none.
func (s *Store) LockMarks(q db.Session, account int64, keys []string) (Locked, error) {
	if len(keys) == 0 {
		return Locked{Marks: map[string][]byte{}}, nil
	}
	return s.dialect.LockMarks(q, account, keys)
}

// EditMarks locks marks in the application's transaction, and saves those that edit returns.
func (s *Store) EditMarks(q db.Session, account int64, keys []string, edit func(map[string][]byte) ([]Mark, error)) error {
	marks, err := s.dialect.AwaitMarks(q, account, keys)
	if err != nil {
		return err
	}
	changed, err := edit(marks)
	for i := 0; err == nil && i < len(changed); i++ {
		_, err = q.Exec(s.sql.SaveMarks, account, changed[i].Key, changed[i].Data)
	}
	return err
}

// Marks reads marks without locking them.
func (s *Store) Marks(ctx context.Context, account int64, keys []string) (marks map[string][]byte, err error) {
	err = s.Read(ctx, func(q db.Session) error {
		marks, err = ScanMarks(q, s.sql.Marks, account, keys)
		return err
	})
	return marks, err
}

// ScanMarks runs a query that gives keys and data.
func ScanMarks(q db.Session, query string, args ...any) (map[string][]byte, error) {
	marks := map[string][]byte{}
	return marks, db.Each(q, (*Mark).Fields, func(m Mark) bool {
		marks[m.Key] = m.Data
		return true
	}, query, args...)
}

// MarksBetween reads up to limit marks whose keys lie strictly between two, in order.
func (s *Store) MarksBetween(ctx context.Context, account int64, after, before string, limit int) ([]Mark, error) {
	return db.Select(ctx, s.DB, (*Mark).Fields, s.sql.MarksBetween, account, after, before, limit)
}
