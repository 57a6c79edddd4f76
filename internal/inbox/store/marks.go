package store

import (
	"context"
	"database/sql"
)

// MarkKey names one piece of ordering state, which is opaque here. Empty state
// is the same as none.
type MarkKey struct {
	Account int64
	Key     string
}

// Mark is one piece of ordering state.
type Mark struct {
	MarkKey
	Data []byte
}

func (m *Mark) fields() []any { return []any{&m.Account, &m.Key, &m.Data} }

const readMarks = `SELECT CAST($1 AS bigint), value, (SELECT data FROM oncekit_marks WHERE account = $1 AND key = value)
	FROM unnest($2::text[]) AS value`

func scanMarks(s session, into map[MarkKey][]byte, query string, args ...any) error {
	return scanWhile(s, (*Mark).fields, func(m Mark) bool {
		into[m.MarkKey] = m.Data
		return true
	}, query, args...)
}

// LockMarks reads marks, which no other transaction can then change. No key may repeat.
func (tx *Tx) LockMarks(keys []MarkKey) (map[MarkKey][]byte, error) {
	if len(keys) == 0 {
		return map[MarkKey][]byte{}, nil
	}
	return tx.dialect.lockMarks(tx.session, keys)
}

// EditMarks locks marks in the application's transaction, and saves those that edit returns.
func (s *Store) EditMarks(ctx context.Context, tx *sql.Tx, keys []MarkKey, edit func(map[MarkKey][]byte) (map[MarkKey][]byte, error)) error {
	q := session{ctx, tx, s.dialect, map[string]*sql.Stmt{}}
	marks, err := s.lockMarks(q, keys)
	if err == nil {
		marks, err = edit(marks)
	}
	if err != nil || len(marks) == 0 {
		return err
	}
	return s.saveMarks(q, marks)
}

// Marks reads marks without locking them.
func (s *Store) Marks(ctx context.Context, account int64, keys []string) ([]Mark, error) {
	return collect(ctx, s, (*Mark).fields, readMarks, account, keys)
}

// MarksBetween reads up to limit marks whose keys lie strictly between two, in order.
func (s *Store) MarksBetween(ctx context.Context, account int64, after, before string, limit int) ([]Mark, error) {
	return collect(ctx, s, (*Mark).fields, `SELECT account, key, data FROM oncekit_marks
		WHERE account = $1 AND key > $2 AND key < $3 ORDER BY key LIMIT $4`, account, after, before, limit)
}
