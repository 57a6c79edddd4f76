package store

import "context"

// Account is an account's row.
type Account struct {
	ID int64
	// Progress is the vendor's own record of its catch-up.
	Progress string
	// Recovered is when a catch-up last succeeded, and Failure why the last one did not.
	Recovered int64
	Failure   string
	// Swept is when old event ids were last forgotten, and Forgotten the highest sequence among them.
	Swept, Forgotten int64
}

const accountColumns = `id, progress, recovered, failure, swept, forgotten`

func (a *Account) fields() []any {
	return []any{&a.ID, &a.Progress, &a.Recovered, &a.Failure, &a.Swept, &a.Forgotten}
}

// updateAccount runs a statement that returns at most one account.
func (s *Store) updateAccount(ctx context.Context, query string, args ...any) (account Account, found bool, err error) {
	err = s.write(ctx, func(tx *Tx) error {
		return scanWhile(tx.session, (*Account).fields, func(a Account) bool {
			account, found = a, true
			return true
		}, query+` RETURNING `+accountColumns, args...)
	})
	return account, found, err
}

// AddAccount returns the account of that name, which it creates if need be.
func (s *Store) AddAccount(ctx context.Context, vendor, name string, now int64) (Account, error) {
	account, _, err := s.updateAccount(ctx, `INSERT INTO oncekit_accounts (vendor, name, swept) VALUES ($1, $2, $3)
		ON CONFLICT (vendor, name) DO UPDATE SET name = excluded.name`, vendor, name, now)
	return account, err
}

// Lease is one runner's sole right to catch an account up.
type Lease struct{ Account, Runner int64 }

// TakeLease takes or extends l, and reports false if another runner has it.
func (s *Store) TakeLease(ctx context.Context, l Lease, now, until int64) (Account, bool, error) {
	return s.updateAccount(ctx, `UPDATE oncekit_accounts SET runner = $1, lease = $2
		WHERE id = $3 AND (runner IN (0, $1) OR lease < $4)`, l.Runner, until, l.Account, now)
}

// RenewLease extends l if it is still held.
func (s *Store) RenewLease(ctx context.Context, l Lease, until int64) error {
	changed, err := s.change(ctx, `UPDATE oncekit_accounts SET lease = $1 WHERE id = $2 AND runner = $3`, until, l.Account, l.Runner)
	return owned(changed, err, 1)
}

// EndLease gives l up, and records how the catch-up ended.
func (s *Store) EndLease(ctx context.Context, l Lease, recovered int64, failure string) error {
	_, err := s.change(ctx, `UPDATE oncekit_accounts SET runner = 0, recovered = $1, failure = $2 WHERE id = $3 AND runner = $4`,
		recovered, failure, l.Account, l.Runner)
	return err
}

// Advance queues entries and saves progress in one transaction, if l is still
// held. It returns the entries that it parked as clashes.
func (s *Store) Advance(ctx context.Context, l Lease, entries []Entry, progress string, now int64) (clashes []Entry, err error) {
	err = s.write(ctx, func(tx *Tx) error {
		changed, err := tx.exec(`UPDATE oncekit_accounts SET progress = $1 WHERE id = $2 AND runner = $3`, progress, l.Account, l.Runner)
		if err = owned(changed, err, 1); err == nil {
			clashes, err = enqueue(tx.session, entries, now)
		}
		return err
	})
	return clashes, err
}

// Tally is an account with the counts of its queue.
type Tally struct {
	Account
	Pending, Parked int64
	// Oldest is when the oldest pending row was received, or 0.
	Oldest int64
	// Highest is the highest sequence stored, or 0.
	Highest int64
}

// Tallies counts the accounts' queues.
func (s *Store) Tallies(ctx context.Context, accounts []int64) ([]Tally, error) {
	return collect(ctx, s, func(t *Tally) []any { return append(t.fields(), &t.Pending, &t.Parked, &t.Oldest, &t.Highest) },
		`SELECT `+accountColumns+`,
			(SELECT count(*) FROM oncekit_queue WHERE account = a.id AND due < `+never+`),
			(SELECT count(*) FROM oncekit_queue WHERE account = a.id AND due = `+never+`),
			(SELECT coalesce(min(received), 0) FROM oncekit_queue WHERE account = a.id AND due < `+never+`),
			coalesce((SELECT `+refSequence+` FROM oncekit_seen WHERE account = a.id AND ref > '`+SequenceRefs+`' ORDER BY ref DESC LIMIT 1), 0)
		FROM oncekit_accounts a WHERE id = ANY($1)`, accounts)
}
