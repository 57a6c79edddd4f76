package postgres

import (
	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/store"
)

// lockMarks gives no row for marks that do not exist, and no data for those that are locked.
const lockMarks = `SELECT k, m.data, m.data IS NULL FROM unnest($2::text[]) k
	LEFT JOIN LATERAL (SELECT data FROM $schema.oncekit_marks WHERE account = $1 AND key = k FOR UPDATE SKIP LOCKED) m ON true
	WHERE m.data IS NOT NULL OR (SELECT true FROM $schema.oncekit_marks WHERE account = $1 AND key = k)`

func (inbox) LockMarks(s db.Session, account int64, keys []string) (store.Locked, error) {
	type row struct {
		store.Mark
		busy bool
	}
	locked := store.Locked{Marks: make(map[string][]byte, len(keys)), Busy: map[string]bool{}}
	return locked, db.Each(s, func(r *row) []any { return append(r.Fields(), &r.busy) }, func(r row) bool {
		if r.busy {
			locked.Busy[r.Key] = true
		} else {
			locked.Marks[r.Key] = r.Data
		}
		return true
	}, lockMarks, account, keys)
}

// AwaitMarks upserts, which locks rows that do not exist yet too. The order keeps two transactions from deadlocking.
func (inbox) AwaitMarks(s db.Session, account int64, keys []string) (map[string][]byte, error) {
	marks, err := store.ScanMarks(s, `WITH live AS (SELECT id FROM $schema.oncekit_accounts WHERE id = $1 FOR KEY SHARE)
		INSERT INTO $schema.oncekit_marks AS m SELECT id, key, '' FROM live, unnest($2::text[]) key ORDER BY key COLLATE "C"
		ON CONFLICT (account, key) DO UPDATE SET data = m.data RETURNING key, data`, account, keys)
	if err == nil && len(marks) == 0 {
		err = store.ErrNoAccount
	}
	return marks, err
}

const (
	// recordDone upserts the marks that it has locked, so that each is found by its whole key.
	// Inserting the new ones is what locks those.
	recordDone = `WITH changed AS (
  INSERT INTO $schema.oncekit_marks SELECT $1, * FROM unnest($2::text[], $3::bytea[]) ON CONFLICT (account, key) DO UPDATE SET data = excluded.data
), created AS (
  INSERT INTO $schema.oncekit_marks SELECT $1, * FROM unnest($4::text[], $5::bytea[])
), done AS (
  DELETE FROM $schema.oncekit_queue WHERE id = ANY($7::bigint[]) AND owner = $6 AND stage <> 1 RETURNING id, event_id, ref, type, attempts, reason, received
), kept AS (
  INSERT INTO $schema.oncekit_outcomes
  SELECT $1, event_id, ref, type, ($8::text[])[array_position($7::bigint[], id)], attempts, reason, received, $9 FROM done WHERE ref < 't' ON CONFLICT DO NOTHING
)
SELECT FROM done`
	recordStaged = `WITH kept AS (
  INSERT INTO $schema.oncekit_outcomes SELECT account, event_id, ref, type, 'applied', attempts, reason, received, $5
  FROM $schema.oncekit_queue WHERE id = ANY($2::bigint[]) AND ref < 't' ON CONFLICT DO NOTHING
)
UPDATE $schema.oncekit_queue SET stage = 1, state = 1, owner = 0, due = $5, attempts = 0, outages = 0, crashes = 0, failing_since = 0,
  reason = '', cause = '', record = '', needs = ($3::text[])[array_position($2::bigint[], id)], note = ($4::bytea[])[array_position($2::bigint[], id)]
WHERE id = ANY($2::bigint[]) AND owner = $1 AND stage = 0`
	recordKept  = `SELECT FROM $schema.oncekit_queue WHERE id = ANY($2::bigint[]) AND owner = $1 AND stage <> 1 FOR UPDATE`
	recordTasks = `WITH replaced AS (
  DELETE FROM $schema.oncekit_queue WHERE id = ANY(ARRAY(SELECT id FROM $schema.oncekit_queue
    WHERE account = $1 AND record = ANY($7::text[]) AND record <> '' AND stage = 1 AND state + 0 <> 2 FOR UPDATE SKIP LOCKED))
)
INSERT INTO $schema.oncekit_queue (account, received, due, ref, state, stage, needs, type, trace, record, payload, event_id)
SELECT $1, $2, $2, 't', stage, * FROM unnest($3::int[], $4::text[], $5::text[], $6::text[], $7::text[], $8::bytea[], $9::text[]) AS t (stage)`
)

func markKey(m *store.Mark) string  { return m.Key }
func markData(m *store.Mark) []byte { return m.Data }

func (inbox) Record(s db.Session, r store.Record) error {
	done, err := s.Exec(recordDone, r.Account,
		db.Column(r.Changed, markKey), db.Column(r.Changed, markData), db.Column(r.Created, markKey), db.Column(r.Created, markData), r.Owner,
		db.Column(r.Done, func(d *store.Done) int64 { return d.ID }), db.Column(r.Done, func(d *store.Done) string { return string(d.Outcome) }), r.Now)
	if sqlState(err) == uniqueViolation {
		return store.ErrMarksTaken
	}
	err = db.Owned(done, err, len(r.Done))
	if err == nil && len(r.Staged) > 0 {
		done, err = s.Exec(recordStaged, r.Owner, db.Column(r.Staged, func(s *store.Staged) int64 { return s.ID }),
			db.Column(r.Staged, func(s *store.Staged) string { return s.Needs }),
			db.Column(r.Staged, func(s *store.Staged) []byte { return append([]byte{}, s.Note...) }), r.Now)
		err = db.Owned(done, err, len(r.Staged))
	}
	if err == nil && len(r.Kept) > 0 {
		done, err = s.Exec(recordKept, r.Owner, r.Kept)
		err = db.Owned(done, err, len(r.Kept))
	}
	if err == nil && len(r.Tasks) > 0 {
		_, err = s.Exec(recordTasks, r.Account, r.Now,
			db.Column(r.Tasks, func(t *store.Task) int64 { return int64(t.Stage) }),
			db.Column(r.Tasks, func(t *store.Task) string { return t.Needs }),
			db.Column(r.Tasks, func(t *store.Task) string { return t.Type }),
			db.Column(r.Tasks, func(t *store.Task) string { return t.Trace }),
			db.Column(r.Tasks, func(t *store.Task) string { return t.Record }),
			db.Column(r.Tasks, func(t *store.Task) []byte { return t.Payload }),
			db.Column(r.Tasks, func(t *store.Task) string { return t.EventID }))
	}
	return err
}
