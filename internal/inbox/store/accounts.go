package store

import (
	"context"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/lease"
)

// Account is an account's row.
type Account struct {
	// ID is never given out twice, not even by a standby or a restored copy.
	ID int64
	// Progress is the vendor's own record of its catch-up.
	Progress string
	// Recovered is when a catch-up last succeeded, and Failure why the last one did not.
	Recovered int64
	Failure   string
	// NextCatchUp is when the next is due, and Failures how many in a row have failed.
	NextCatchUp int64
	Failures    int
	// Paused is the time until which the vendor has asked not to be called.
	Paused int64
	// Swept is when old event ids were last forgotten, and Forgotten the highest sequence among them.
	Swept, Forgotten int64
}

// AccountColumns are those of an [Account].
const AccountColumns = `id, progress, recovered, failure, next_catch_up, failures, paused, swept, forgotten`

func (a *Account) fields() []any {
	return []any{&a.ID, &a.Progress, &a.Recovered, &a.Failure, &a.NextCatchUp, &a.Failures, &a.Paused, &a.Swept, &a.Forgotten}
}

// Unlisted is the name under which a replica that follows a list of accounts declares its
// handlers for those that it has not seen yet. A new account starts with these declarations,
// which last long enough for that replica to find it.
const Unlisted = ""

// AddAccount returns the account of that name, which it creates if need be, and declares its handlers.
// It reads first, so that it waits for no lock on an account that exists.
func (s *Store) AddAccount(ctx context.Context, vendor, name string, handlers []string, now int64) (account Account, err error) {
	err = s.Atomic(ctx, func(q db.Session) error {
		for {
			var found bool
			account, found, err = db.First(q, (*Account).fields, s.sql.FindAccount, vendor, name)
			if err != nil {
				return err
			}
			if found {
				if _, err := q.Exec(s.sql.Inherit, account.ID, db.FromNow(lapseGrace)); err != nil {
					return err
				}
				return s.declare(q, []int64{account.ID}, handlers)
			}
			if _, err := q.Exec(s.sql.InsertAccount, vendor, name, now, db.FromNow(0)); err != nil {
				return err
			}
		}
	})
	return account, err
}

// AccountState is an account with the highest sequence that is stored, or 0.
type AccountState struct {
	Account
	Highest int64
}

// Accounts returns those of the accounts that are stored.
func (s *Store) Accounts(ctx context.Context, ids []int64) ([]AccountState, error) {
	type row struct {
		Account
		ref string
	}
	rows, err := db.Select(ctx, s.DB, func(r *row) []any { return append(r.fields(), &r.ref) }, s.sql.ReadAccounts, ids)
	return db.Column(rows, func(r *row) AccountState { return AccountState{r.Account, SequenceOf(r.ref)} }), err
}

// Lease is one runner's sole right to catch an account up.
type Lease struct{ Account, Runner int64 }

// TakeLease takes l, and reports false if another runner has it or the account is gone.
func (s *Store) TakeLease(ctx context.Context, l Lease) (account Account, taken bool, err error) {
	err = s.Atomic(ctx, func(q db.Session) error {
		account, taken, err = db.First(q, (*Account).fields, s.sql.TakeLease, l.Account, l.Runner, db.FromNow(0), db.FromNow(lease.Length))
		return err
	})
	return account, taken, err
}

// RenewLease extends l if it is still held.
func (s *Store) RenewLease(ctx context.Context, l Lease) error {
	return s.atomic(ctx, s.sql.RenewLease, l.Account, l.Runner, db.FromNow(lease.Length))
}

// EndLease gives l up, and records how the catch-up ended and when the next is due.
func (s *Store) EndLease(ctx context.Context, l Lease, a Account) error {
	return s.atomic(ctx, s.sql.EndLease, l.Account, l.Runner, a.Recovered, a.Failure, a.NextCatchUp, a.Failures)
}

// Pause records that the vendor has asked not to be called for an account until then.
func (s *Store) Pause(ctx context.Context, account, until int64) error {
	return s.atomic(ctx, s.sql.Pause, account, until)
}

func (s *Store) atomic(ctx context.Context, query string, args ...any) error {
	return s.atomicAll(ctx, []string{query}, args...)
}

func (s *Store) atomicAll(ctx context.Context, queries []string, args ...any) error {
	return s.Atomic(ctx, func(q db.Session) error {
		for _, query := range queries {
			if _, err := q.Exec(query, args...); err != nil {
				return err
			}
		}
		return nil
	})
}

const (
	// declaredFor is how long a handler is declared for, and renewWithin how close to the end it is renewed.
	declaredFor, renewWithin = 3 * time.Minute, 2 * time.Minute
	// lapseGrace is how long an expired declaration still counts, from when a replica first
	// notices it. After an outage of the database, its own replica thus has time to renew it.
	lapseGrace = 2 * time.Minute
)

func (s *Store) declare(q db.Session, accounts []int64, handlers []string) error {
	_, err := q.Exec(s.sql.Declare, accounts, handlers, db.FromNow(declaredFor))
	return err
}

// Declare keeps it on record that a live replica has these handlers for the accounts. It
// writes only when it must, and returns the accounts that it had to write for.
func (s *Store) Declare(ctx context.Context, accounts []int64, handlers []string) (written []int64, err error) {
	err = s.Peek(ctx, func(q db.Session) error {
		written, err = db.All(q, db.Only[int64], s.sql.Undeclared, accounts, handlers, db.FromNow(renewWithin))
		return err
	})
	if err != nil || len(written) == 0 {
		return nil, err
	}
	return written, s.Atomic(ctx, func(q db.Session) error { return s.declare(q, written, handlers) })
}

// Lapse drops the declarations that nobody has renewed.
func (s *Store) Lapse(ctx context.Context) error {
	return s.atomicAll(ctx, s.sql.Lapse, db.FromNow(0), db.FromNow(lapseGrace))
}
