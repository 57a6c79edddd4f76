package store

import (
	"context"
	"strings"
)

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
