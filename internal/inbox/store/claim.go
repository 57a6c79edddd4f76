package store

import (
	"context"
	"errors"
)

// Row is a queued entry that has been claimed.
type Row struct {
	ID, Account, Received int64
	// Stage is 1 once the change is committed and only the After handler is left.
	Stage int
	// Attempts counts failures of its own, and Waits those of the database or a vendor.
	Attempts, Waits int
	// Crashes is 1 if a process died holding it, plus the times one died running it alone.
	Crashes      int
	Ref, EventID string
	Payload      []byte
}

// rowColumns are followed by the crashes, which a claim by owner $1 sets to claimedCrashes.
const (
	rowColumns     = `id, account, received, stage, attempts, waits, ref, event_id, payload`
	claimedCrashes = `CASE WHEN owner IN (0, $1) OR crashes > 0 THEN crashes ELSE 1 END`
)

func (r *Row) fields() []any {
	return []any{&r.ID, &r.Account, &r.Received, &r.Stage, &r.Attempts, &r.Waits, &r.Ref, &r.EventID, &r.Payload, &r.Crashes}
}

// Claim asks for due rows, which become Owner's and are due again at Until.
type Claim struct {
	Wants             []Want
	Owner, Now, Until int64
	// Bytes ends the claim once the payloads add up to it.
	Bytes int
}

// Want is one account's share of a [Claim].
type Want struct {
	Account int64
	// Floor lets the claim pass over rows that were due before it.
	Floor int64
	Limit int
}

// Due returns those of the accounts that have a due row.
func (s *Store) Due(ctx context.Context, accounts []int64, now int64) ([]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return s.due(ctx, s.db, accounts, now)
}

// Claim takes due rows.
func (s *Store) Claim(ctx context.Context, c Claim) (rows []Row, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err = inTx(ctx, s.db, s.dialect, forBookkeeping, func(tx *Tx) error {
		rows, err = s.claim(tx, c)
		return err
	})
	return rows, err
}

// Renew extends the claim on rows. It passes over those that are being finished.
func (s *Store) Renew(ctx context.Context, owner int64, ids []int64, until int64) error {
	_, err := s.change(ctx, `UPDATE oncekit_queue SET due = $1 WHERE id IN (
		SELECT id FROM oncekit_queue WHERE id = ANY($2) AND owner = $3 FOR UPDATE SKIP LOCKED)`, until, ids, owner)
	return err
}

// Release gives up the claim on rows, at no cost to them.
func (s *Store) Release(ctx context.Context, owner int64, ids []int64, now int64) error {
	_, err := s.change(ctx, `UPDATE oncekit_queue SET owner = 0, due = $1 WHERE id = ANY($2) AND owner = $3`, now, ids, owner)
	return err
}

// ErrNotOwner means that another process has taken over, or finished, a claim.
var ErrNotOwner = errors.New("another process has taken over")

func owned(changed int64, err error, want int) error {
	if err == nil && changed != int64(want) {
		return ErrNotOwner
	}
	return err
}

// SetCrashes writes a row's count of crashes, if it is still at that stage.
func (s *Store) SetCrashes(ctx context.Context, owner int64, row *Row, crashes int) error {
	changed, err := s.change(ctx, `UPDATE oncekit_queue SET crashes = $1 WHERE id = $2 AND owner = $3 AND stage = $4`,
		crashes, row.ID, owner, row.Stage)
	return owned(changed, err, 1)
}

// Defer gives up the claim on a row that failed, until due.
func (s *Store) Defer(ctx context.Context, owner int64, row *Row, due int64, reason string) error {
	changed, err := s.change(ctx, `UPDATE oncekit_queue SET owner = 0, crashes = 0, due = $1, attempts = $2, waits = $3, reason = $4
		WHERE id = $5 AND owner = $6`, due, row.Attempts, row.Waits, reason, row.ID, owner)
	return owned(changed, err, 1)
}

// Pin keeps a row the owner's until tx ends, even if its claim cannot be renewed
// meanwhile. Where transactions take turns, tx does that by itself.
func (tx *Tx) Pin(owner, id int64) error {
	if !tx.dialect.Parallel() {
		return nil
	}
	pinned, err := tx.exec(`SELECT 1 FROM oncekit_queue WHERE id = $1 AND owner = $2 FOR UPDATE`, id, owner)
	return owned(pinned, err, 1)
}

// Hasten makes the accounts' waiting rows due now.
func (s *Store) Hasten(ctx context.Context, accounts []int64, now int64) error {
	_, err := s.change(ctx, `UPDATE oncekit_queue SET due = $1 WHERE account = ANY($2) AND due > $1 AND due < `+never+` AND owner = 0`, now, accounts)
	return err
}

// Busy reports whether any row of the accounts is due or claimed.
func (s *Store) Busy(ctx context.Context, accounts []int64, now int64) (bool, error) {
	found, err := collect(ctx, s, only[int], `SELECT 1 FROM oncekit_queue
		WHERE account = ANY($1) AND due < `+never+` AND (due <= $2 OR owner <> 0) LIMIT 1`, accounts, now)
	return len(found) > 0, err
}
