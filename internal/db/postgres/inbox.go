package postgres

import (
	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/lease"
)

// inbox implements [store.Dialect].
type inbox struct{}

// Inbox returns the inbox's SQL.
func (*Dialect) Inbox() store.Dialect { return inbox{} }

func (inbox) Statements() *store.Statements { return &inboxStatements }

// insertLive follows a definition of live, the accounts that exist, which it has locked against
// erasure. The no-op update makes a clash, and only a clash, return the known event id.
// The result has the place and the fate of each entry that was not queued.
const insertLive = `, batch AS (
  SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::int[], $8::bytea[])
  WITH ORDINALITY AS b (account, ref, event_id, type, trace, reason, stage, payload, place)
), seen AS (
  INSERT INTO $schema.oncekit_seen AS s
  SELECT account, ref, event_id, $9 FROM batch WHERE ref < 't' COLLATE "C" AND account IN (TABLE live) ORDER BY account, ref COLLATE "C"
  ON CONFLICT (account, ref) DO UPDATE SET at = s.at WHERE s.event_id <> excluded.event_id AND '' NOT IN (s.event_id, excluded.event_id)
  RETURNING account, ref, event_id
), fated AS (
  SELECT *, CASE WHEN account NOT IN (TABLE live) THEN 3 WHEN ref >= 't' COLLATE "C" OR (account, ref, event_id) IN (TABLE seen) THEN 0
    WHEN (account, ref) IN (SELECT account, ref FROM seen) THEN 2 ELSE 1 END AS fate FROM batch
), queued AS (
  INSERT INTO $schema.oncekit_queue (account, ref, event_id, type, trace, reason, stage, payload, received, state, due)
  SELECT account, ref, event_id, type, trace, reason, stage, payload, $9,
    CASE reason WHEN '' THEN 0 ELSE 4 END, CASE reason WHEN '' THEN $9 ELSE 9223372036854775807 END FROM fated WHERE fate = 0
)
SELECT place, fate FROM fated WHERE fate <> 0`

const (
	insert = `WITH live AS (SELECT id FROM $schema.oncekit_accounts WHERE id = ANY($1::bigint[]) FOR KEY SHARE)` + insertLive
	// insertWithProgress is one statement, so a process that freezes holds no lock that a delivery needs.
	// It gives place 0 if the progress was not saved.
	insertWithProgress = `WITH live AS (UPDATE $schema.oncekit_accounts SET progress = $13 WHERE id = $10 AND runner = $11 AND progress = $12 RETURNING id)` +
		insertLive + ` UNION ALL SELECT 0, 3 WHERE NOT EXISTS (TABLE live)`
	// insertNew serves the usual case, one new event, in about a quarter less time than insert.
	insertNew = `WITH seen AS (
  INSERT INTO $schema.oncekit_seen SELECT id, $2, $3, $4 FROM $schema.oncekit_accounts WHERE id = $1 FOR KEY SHARE ON CONFLICT DO NOTHING RETURNING 1
)
INSERT INTO $schema.oncekit_queue (account, ref, event_id, received, due, type, trace, payload) SELECT $1, $2, $3, $4, $4, $5, $6, $7 FROM seen`
)

func (inbox) Insert(s db.Session, entries []store.Entry, now int64, progress *store.Progress) ([]store.Fate, error) {
	fates := make([]store.Fate, len(entries))
	if len(entries) == 1 && progress == nil && entries[0].Reason == "" && !store.IsTask(entries[0].Ref) {
		e := &entries[0]
		if queued, err := s.Exec(insertNew, e.Account, e.Ref, e.EventID, now, e.Type, e.Trace, e.Payload); queued > 0 || err != nil {
			return fates, err
		}
	}
	query, args := insert, []any{
		db.Column(entries, func(e *store.Entry) int64 { return e.Account }),
		db.Column(entries, func(e *store.Entry) string { return e.Ref }),
		db.Column(entries, func(e *store.Entry) string { return e.EventID }),
		db.Column(entries, func(e *store.Entry) string { return e.Type }),
		db.Column(entries, func(e *store.Entry) string { return e.Trace }),
		db.Column(entries, func(e *store.Entry) string { return e.Reason }),
		db.Column(entries, func(e *store.Entry) int64 { return int64(e.Stage) }),
		db.Column(entries, func(e *store.Entry) []byte { return e.Payload }),
		now,
	}
	if progress != nil {
		query, args = insertWithProgress, append(args, progress.Account, progress.Runner, progress.Old, progress.New)
	}
	others, err := db.All(s, func(r *[2]int64) []any { return []any{&r[0], &r[1]} }, query, args...)
	for _, other := range others {
		if other[0] == 0 {
			return nil, db.ErrNotOwner
		}
		fates[other[0]-1] = store.Fate(other[1])
	}
	return fates, err
}

// A claim that a crash of the server loses is made again, so unless it notes that an After
// has begun, it need not wait for the disk.
const claim = `
WITH picked AS (
  SELECT q.id, sum(q.size) OVER (ROWS UNBOUNDED PRECEDING) - q.size AS before
  FROM unnest($2::bigint[], $3::int[], $4::bigint[], $5::bigint[]) AS w (account, state, floor, most), LATERAL (
    SELECT id, octet_length(payload) AS size FROM $schema.oncekit_queue q
    WHERE account = w.account AND state = w.state AND due >= w.floor AND (needs = '' OR needs = ANY($6::text[]) OR due < $7)
    AND (state = 0 OR record = '' OR (
      SELECT 1 FROM $schema.oncekit_queue WHERE account = q.account AND record = q.record AND record <> '' AND stage = 1
      AND (state + 0 = 2 OR (state + 0 = 1 AND id + 0 < q.id)) LIMIT 1) IS NULL)
    ORDER BY due LIMIT w.most FOR UPDATE SKIP LOCKED
  ) q
)
UPDATE $schema.oncekit_queue SET owner = $1, state = 2, due = (SELECT ` + Now + ` + $8),
  began = CASE WHEN stage = 1 AND began = 0 AND needs = ANY($6::text[]) THEN $9 ELSE began END
WHERE id = ANY(ARRAY(SELECT id FROM picked WHERE before < $10))
  AND (SELECT 1 = ANY($3::int[]) OR set_config('synchronous_commit', 'off', true) = 'off')
RETURNING ` + store.RowColumns

func (inbox) Claim(s db.Session, c store.Claim) ([]store.Row, error) {
	return db.All(s, (*store.Row).Fields, claim, c.Owner,
		db.Column(c.Wants, func(w *store.Want) int64 { return w.Account }),
		db.Column(c.Wants, func(w *store.Want) int64 { return int64(w.State) }),
		db.Column(c.Wants, func(w *store.Want) int64 { return w.Floor }),
		db.Column(c.Wants, func(w *store.Want) int64 { return int64(w.Limit) }),
		c.Handlers, c.Recheck, db.FromNow(lease.Length), c.Now, int64(c.Bytes))
}
