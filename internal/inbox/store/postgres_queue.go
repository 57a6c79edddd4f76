package store

import (
	"context"
	"database/sql"
	"slices"
	"strings"
)

// The no-op update makes a clash, and only a clash, return the known event id.
const postgresInsert = `
WITH batch AS (
  SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::bytea[]) AS b (account, ref, event_id, reason, payload)
), seen AS (
  INSERT INTO oncekit_seen AS s (account, ref, event_id, at)
  SELECT account, ref, event_id, $6 FROM batch WHERE NOT starts_with(ref, '` + TaskRefs + `') ORDER BY account, ref COLLATE "C"
  ON CONFLICT (account, ref) DO UPDATE SET at = s.at WHERE s.event_id <> excluded.event_id
  RETURNING account, ref, event_id
), queued AS (
  INSERT INTO oncekit_queue (account, ref, event_id, reason, payload, received, due)
  SELECT account, ref, event_id, reason, payload, $6, CASE WHEN reason = '' THEN $6 ELSE ` + never + ` END FROM batch
  WHERE starts_with(ref, '` + TaskRefs + `') OR (account, ref, event_id) IN (SELECT * FROM seen)
)
SELECT account, ref FROM seen WHERE (account, ref, event_id) NOT IN (SELECT account, ref, event_id FROM batch)`

// postgresInsertNew serves the usual case, one new event, with far less to set up.
const postgresInsertNew = `
WITH seen AS (INSERT INTO oncekit_seen (account, ref, event_id, at) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1)
INSERT INTO oncekit_queue (account, ref, event_id, received, due, payload) SELECT $1, $2, $3, $4, $4, $5 FROM seen`

func (postgres) insert(s session, entries []Entry, now int64) ([]Entry, error) {
	n := len(entries)
	if e := entries[0]; n == 1 && e.Reason == "" && !strings.HasPrefix(e.Ref, TaskRefs) {
		if queued, err := s.exec(postgresInsertNew, e.Account, e.Ref, e.EventID, now, e.Payload); queued > 0 || err != nil {
			return nil, err
		}
	}
	accounts, payloads := make([]int64, n), make([][]byte, n)
	refs, ids, reasons := make([]string, n), make([]string, n), make([]string, n)
	for i, e := range entries {
		accounts[i], refs[i], ids[i], reasons[i], payloads[i] = e.Account, e.Ref, e.EventID, e.Reason, e.Payload
	}
	clashes, err := scanAll(s, func(e *Entry) []any { return []any{&e.Account, &e.Ref} },
		postgresInsert, accounts, refs, ids, reasons, payloads, now)
	for i, clash := range clashes {
		clashes[i] = entries[slices.IndexFunc(entries, func(e Entry) bool { return e.Account == clash.Account && e.Ref == clash.Ref })]
	}
	return clashes, err
}

func (d postgres) due(ctx context.Context, db *sql.DB, accounts []int64, now int64) ([]int64, error) {
	return scanAll(session{ctx: ctx, q: db, dialect: d}, only[int64], `SELECT oncekit_due($1, $2)`, accounts, now)
}

const postgresClaim = `
WITH picked AS (
  SELECT q.id, sum(q.size) OVER (ROWS UNBOUNDED PRECEDING) - q.size AS before
  FROM unnest($2::bigint[], $3::bigint[], $4::bigint[]) AS w (account, floor, most), LATERAL (
    SELECT id, octet_length(payload) AS size FROM oncekit_queue
    WHERE account = w.account AND due BETWEEN w.floor AND $5 ORDER BY due LIMIT w.most FOR UPDATE SKIP LOCKED
  ) q
)
UPDATE oncekit_queue SET owner = $1, due = $6, crashes = ` + claimedCrashes + `
WHERE id = ANY(ARRAY(SELECT id FROM picked WHERE before < $7))
RETURNING ` + rowColumns + `, crashes`

func (postgres) claim(tx *Tx, c Claim) ([]Row, error) {
	// A claim that a crash of the server loses is made again, so it need not wait for the disk.
	if _, err := tx.exec(postgresPlanning + `; SET LOCAL enable_sort = off; SET LOCAL synchronous_commit = off`); err != nil {
		return nil, err
	}
	var accounts, floors, limits []int64
	for _, w := range c.Wants {
		accounts, floors, limits = append(accounts, w.Account), append(floors, w.Floor), append(limits, int64(w.Limit))
	}
	return scanAll(tx.session, (*Row).fields, postgresClaim, c.Owner, accounts, floors, limits, c.Now, c.Until, int64(c.Bytes))
}

// lockMarks upserts, which locks rows that do not exist yet too. The order
// keeps two transactions from deadlocking.
func (postgres) lockMarks(s session, keys []MarkKey) (map[MarkKey][]byte, error) {
	accounts, names := make([]int64, len(keys)), make([]string, len(keys))
	for i, k := range keys {
		accounts[i], names[i] = k.Account, k.Key
	}
	marks := make(map[MarkKey][]byte, len(keys))
	return marks, scanMarks(s, marks, `
		INSERT INTO oncekit_marks AS m (account, key, data)
		SELECT account, key, '' FROM unnest($1::bigint[], $2::text[]) AS k (account, key) ORDER BY account, key COLLATE "C"
		ON CONFLICT (account, key) DO UPDATE SET data = m.data RETURNING account, key, data`, accounts, names)
}

func (postgres) saveMarks(s session, marks map[MarkKey][]byte) error {
	accounts, names, data := make([]int64, 0, len(marks)), make([]string, 0, len(marks)), make([][]byte, 0, len(marks))
	for k, d := range marks {
		accounts, names, data = append(accounts, k.Account), append(names, k.Key), append(data, d)
	}
	_, err := s.exec(`
		INSERT INTO oncekit_marks (account, key, data) SELECT * FROM unnest($1::bigint[], $2::text[], $3::bytea[])
		ON CONFLICT (account, key) DO UPDATE SET data = excluded.data`, accounts, names, data)
	return err
}
