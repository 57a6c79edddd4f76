package store

import "context"

// Failed is a row that has failed at least once.
type Failed struct {
	Row
	Reason string
}

// Parked returns up to limit parked rows of the accounts with ids above after, in order.
func (s *Store) Parked(ctx context.Context, accounts []int64, after int64, limit int) ([]Failed, error) {
	return collect(ctx, s, func(f *Failed) []any { return append(f.fields(), &f.Reason) },
		`SELECT `+rowColumns+`, crashes, reason FROM oncekit_queue
		WHERE account = ANY($1) AND due = `+never+` AND id > $2 ORDER BY id LIMIT $3`, accounts, after, limit)
}

// FailedTasks returns the ID and Ref of an account's tasks that have failed.
func (s *Store) FailedTasks(ctx context.Context, account int64) ([]Row, error) {
	return collect(ctx, s, func(r *Row) []any { return []any{&r.ID, &r.Ref} },
		`SELECT id, ref FROM oncekit_queue WHERE account = $1 AND ref > '`+TaskRefs+`' AND reason <> ''`, account)
}

// Unpark makes parked rows of the accounts due, with no failure counted, and returns their number.
func (s *Store) Unpark(ctx context.Context, accounts, ids []int64, now int64) (int64, error) {
	return s.change(ctx, `UPDATE oncekit_queue SET due = $1, attempts = 0, waits = 0
		WHERE id = ANY($2) AND account + 0 = ANY($3) AND due = `+never, now, ids, accounts)
}

// Discard ends a parked row of the accounts, and reports whether there was one.
func (s *Store) Discard(ctx context.Context, accounts []int64, id, now int64) (found bool, err error) {
	err = s.write(ctx, func(tx *Tx) error {
		rows, err := scanAll(tx.session, func(r *Row) []any { return []any{&r.Account, &r.Ref, &r.Received} },
			`DELETE FROM oncekit_queue WHERE id = $1 AND account + 0 = ANY($2) AND due = `+never+` RETURNING account, ref, received`, id, accounts)
		if found = len(rows) > 0; !found || err != nil {
			return err
		}
		return tx.touch([]*Row{&rows[0]}, now)
	})
	return found, err
}
