package store

import (
	"context"
	"errors"
	"math"
	"strings"
)

// Never is the due time of a parked row.
const (
	Never = math.MaxInt64
	never = "9223372036854775807"
)

// The first letter of a Ref says what follows it.
const (
	// ClashRefs is an event whose sequence belongs to another.
	ClashRefs = "c"
	// HashRefs is the hash of a body that has no readable id.
	HashRefs = "h"
	// IDRefs is an event id.
	IDRefs = "i"
	// SequenceRefs is a sequence, padded so that it sorts.
	SequenceRefs = "s"
	// TaskRefs is work that the SDK made itself, which is not deduplicated.
	TaskRefs = "t"
)

// Entry is an event or task to queue.
type Entry struct {
	Account int64
	// Ref is what makes two entries the same.
	Ref     string
	EventID string
	Payload []byte
	// Reason parks the entry on arrival.
	Reason string
}

// Accept queues the entries that are new, and returns once that is committed.
// It also returns those that it parked as clashes.
func (s *Store) Accept(ctx context.Context, entries []Entry, now int64) (clashes []Entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err = s.accept(ctx, s.db, func(q session) error {
		clashes, err = enqueue(q, entries, now)
		return err
	})
	return clashes, err
}

func enqueue(s session, entries []Entry, now int64) (parked []Entry, err error) {
	for len(entries) > 0 {
		distinct, rest := splitRepeats(entries)
		clashes, err := s.dialect.insert(s, distinct, now)
		if err != nil {
			return nil, err
		}
		for _, e := range clashes {
			e.Ref = ClashRefs + e.Ref + e.EventID
			e.Reason = "its sequence belongs to another event: two integrations share this account's name, or one was reset"
			rest, parked = append(rest, e), append(parked, e)
		}
		entries = rest
	}
	return parked, nil
}

// splitRepeats drops plain repeats, and leaves for a later statement an entry
// that has the Ref of an earlier one under another event id.
func splitRepeats(entries []Entry) (distinct, rest []Entry) {
	if len(entries) == 1 {
		return entries, nil
	}
	first := make(map[MarkKey]string, len(entries))
	for _, e := range entries {
		key := MarkKey{e.Account, e.Ref}
		if id, repeated := first[key]; !repeated {
			first[key], distinct = e.EventID, append(distinct, e)
		} else if id != e.EventID {
			rest = append(rest, e)
		}
	}
	return distinct, rest
}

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
	err = s.InTx(ctx, func(tx *Tx) error {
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

// Finish is the inbox's part of a transaction in which handlers ran.
type Finish struct {
	Owner, Now int64
	Marks      map[MarkKey][]byte
	// Done rows are over. Staged rows go on to their After handler.
	Done, Staged []*Row
}

// seenSlack is how stale a finished event's time may be. It saves the update
// for events that finish promptly; Sweep allows for it.
const seenSlack = 3600e6

const finishRows = `DELETE FROM oncekit_queue WHERE id = ANY($1) AND owner = $2 AND stage = $3`

// Finish writes f. It fails with [ErrNotOwner] unless every row is still the
// owner's, which is what makes a change commit once.
func (tx *Tx) Finish(f Finish) error {
	if err := tx.dialect.own(tx); err != nil {
		return err
	}
	if len(f.Marks) > 0 {
		if err := tx.dialect.saveMarks(tx.session, f.Marks); err != nil {
			return err
		}
	}
	if len(f.Staged) > 0 {
		changed, err := tx.exec(`UPDATE oncekit_queue SET stage = 1, attempts = 0, waits = 0, crashes = 0, reason = ''
			WHERE id = ANY($1) AND owner = $2 AND stage = 0`, idsOf(f.Staged), f.Owner)
		if err := owned(changed, err, len(f.Staged)); err != nil {
			return err
		}
	}
	return tx.remove(f.Owner, 0, f.Done, f.Now)
}

// FinishAfter ends a row whose After handler has run.
func (s *Store) FinishAfter(ctx context.Context, owner int64, row *Row, now int64) error {
	return s.write(ctx, func(tx *Tx) error { return tx.remove(owner, 1, []*Row{row}, now) })
}

func (tx *Tx) remove(owner int64, stage int, rows []*Row, now int64) error {
	if len(rows) == 0 {
		return nil
	}
	changed, err := tx.exec(finishRows, idsOf(rows), owner, stage)
	if err := owned(changed, err, len(rows)); err != nil {
		return err
	}
	return tx.touch(rows, now)
}

// touch restarts the retention of rows that have waited long. It upserts so that
// each row is found by its whole key, whatever the planner thinks.
func (tx *Tx) touch(rows []*Row, now int64) error {
	late := map[int64][]string{}
	for _, row := range rows {
		if now-row.Received > seenSlack && !strings.HasPrefix(row.Ref, TaskRefs) {
			late[row.Account] = append(late[row.Account], row.Ref)
		}
	}
	for account, refs := range late {
		_, err := tx.exec(`INSERT INTO oncekit_seen (account, ref, event_id, at)
			SELECT CAST($1 AS bigint), value, '', CAST($2 AS bigint) FROM unnest($3::text[]) AS value WHERE true
			ON CONFLICT (account, ref) DO UPDATE SET at = excluded.at`, account, now, refs)
		if err != nil {
			return err
		}
	}
	return nil
}

func idsOf(rows []*Row) []int64 {
	ids := make([]int64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	return ids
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
