package sqlite

import (
	"slices"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

func (inbox) LockMarks(s db.Session, account int64, keys []string) (store.Locked, error) {
	marks, err := store.ScanMarks(s, `SELECT m.key, data FROM json_each(?2) k CROSS JOIN oncekit_marks m ON account = ?1 AND m.key = k.value`, account, keys)
	return store.Locked{Marks: marks}, err
}

// AwaitMarks writes first, since the caller's transaction may not have the write lock yet.
func (i inbox) AwaitMarks(s db.Session, account int64, keys []string) (map[string][]byte, error) {
	found, err := s.Exec(`UPDATE oncekit_accounts SET swept = swept WHERE id = ?1`, account)
	if err != nil {
		return nil, err
	}
	if found == 0 {
		return nil, store.ErrNoAccount
	}
	locked, err := i.LockMarks(s, account, keys)
	return locked.Marks, err
}

// writer runs statements until one fails.
type writer struct {
	db.Session
	err error
}

func (w *writer) exec(query string, args ...any) (changed int64) {
	if w.err == nil {
		changed, w.err = w.Exec(query, args...)
	}
	return changed
}

// own runs a statement that must change its row.
func (w *writer) own(query string, args ...any) {
	changed := w.exec(query, args...)
	w.err = db.Owned(changed, w.err, 1)
}

const keepOutcome = `INSERT OR IGNORE INTO oncekit_outcomes SELECT account, event_id, ref, type, ?2, attempts, reason, received, ?3
	FROM oncekit_queue WHERE id = ?1 AND ref < 't'`

func (inbox) Record(s db.Session, r store.Record) error {
	w := writer{Session: s}
	for _, m := range slices.Concat(r.Changed, r.Created) {
		w.exec(inboxStatements.SaveMarks, r.Account, m.Key, m.Data)
	}
	for _, done := range r.Done {
		w.exec(keepOutcome, done.ID, string(done.Outcome), r.Now)
		w.own(`DELETE FROM oncekit_queue WHERE id = ?1 AND owner = ?2 AND stage <> 1`, done.ID, r.Owner)
	}
	for _, staged := range r.Staged {
		w.exec(keepOutcome, staged.ID, string(kit.StateApplied), r.Now)
		w.own(`UPDATE oncekit_queue SET stage = 1, state = 1, owner = 0, due = ?3, attempts = 0, outages = 0, crashes = 0, failing_since = 0,
			reason = '', cause = '', record = '', needs = ?4, note = coalesce(?5, x'') WHERE id = ?1 AND owner = ?2 AND stage = 0`,
			staged.ID, r.Owner, r.Now, staged.Needs, staged.Note)
	}
	for _, id := range r.Kept {
		w.own(`UPDATE oncekit_queue SET owner = owner WHERE id = ?1 AND owner = ?2 AND stage <> 1`, id, r.Owner)
	}
	for _, t := range r.Tasks {
		if t.Record != "" {
			w.exec(`DELETE FROM oncekit_queue INDEXED BY oncekit_queue_record
				WHERE account = ?1 AND record = ?2 AND record <> '' AND stage = 1 AND state <> 2`, r.Account, t.Record)
		}
		w.exec(`INSERT INTO oncekit_queue (id, account, received, due, ref, event_id, state, stage, needs, type, trace, record, payload)
			VALUES (`+newRowID+`, ?2, ?3, ?3, 't', ?10, ?4, ?4, ?5, ?6, ?7, ?8, ?9)`,
			leastID(), r.Account, r.Now, int64(t.Stage), t.Needs, t.Type, t.Trace, t.Record, t.Payload, t.EventID)
	}
	return w.err
}
