package store

import (
	"context"
	"database/sql"
	"strings"
	"time"
)

// The id of a parked or claimed event must never come to mean another, so it is
// at least the real time. AUTOINCREMENT would cost each commit another page.
const (
	sqliteSee   = `INSERT INTO oncekit_seen (account, ref, event_id, at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING`
	sqliteQueue = `INSERT INTO oncekit_queue (id, account, ref, event_id, reason, payload, received, due)
		VALUES (max(?, coalesce((SELECT max(id) + 1 FROM oncekit_queue), 0)), ?, ?, ?, ?, ?, ?, ?)`
)

func (*sqlite) insert(s session, entries []Entry, now int64) (clashes []Entry, err error) {
	for _, e := range entries {
		fresh, due := int64(1), now
		if !strings.HasPrefix(e.Ref, TaskRefs) {
			if fresh, err = s.exec(sqliteSee, e.Account, e.Ref, e.EventID, now); err != nil {
				return nil, err
			}
		}
		if e.Reason != "" {
			due = Never
		}
		var others []int
		if fresh == 1 {
			_, err = s.exec(sqliteQueue, time.Now().UnixMicro(), e.Account, e.Ref, e.EventID, e.Reason, e.Payload, now, due)
		} else {
			others, err = scanAll(s, only[int], `SELECT 1 FROM oncekit_seen WHERE account = ? AND ref = ? AND event_id <> ?`, e.Account, e.Ref, e.EventID)
		}
		if err != nil {
			return nil, err
		}
		if len(others) > 0 {
			clashes = append(clashes, e)
		}
	}
	return clashes, nil
}

func (d *sqlite) due(ctx context.Context, db *sql.DB, accounts []int64, now int64) (due []int64, err error) {
	err = d.read(ctx, db, func(s session) error {
		due, err = scanAll(s, only[int64],
			`SELECT value FROM json_each($1) WHERE (SELECT min(due) FROM oncekit_queue WHERE account = value) <= $2`, accounts, now)
		return err
	})
	return due, err
}

const (
	sqlitePick  = `SELECT ` + rowColumns + `, ` + claimedCrashes + ` FROM oncekit_queue WHERE account = $2 AND due <= $3 ORDER BY due`
	sqliteClaim = `UPDATE oncekit_queue SET owner = $1, due = $2, crashes = ` + claimedCrashes + ` WHERE id = ANY($3)`
)

// claim has no use for floors, since SQLite leaves no dead rows to step over.
func (*sqlite) claim(tx *Tx, c Claim) (rows []Row, err error) {
	var ids []int64
	for _, w := range c.Wants {
		if c.Bytes <= 0 {
			break
		}
		err := scanWhile(tx.session, (*Row).fields, func(row Row) bool {
			rows, ids = append(rows, row), append(ids, row.ID)
			w.Limit, c.Bytes = w.Limit-1, c.Bytes-len(row.Payload)
			return w.Limit > 0 && c.Bytes > 0
		}, sqlitePick, c.Owner, w.Account, c.Now)
		if err != nil {
			return nil, err
		}
	}
	if len(ids) > 0 {
		_, err = tx.exec(sqliteClaim, c.Owner, c.Until, ids)
	}
	return rows, err
}

// lockMarks only reads, as the transaction holds the one write lock.
func (*sqlite) lockMarks(s session, keys []MarkKey) (map[MarkKey][]byte, error) {
	byAccount := map[int64][]string{}
	for _, k := range keys {
		byAccount[k.Account] = append(byAccount[k.Account], k.Key)
	}
	marks := make(map[MarkKey][]byte, len(keys))
	for account, names := range byAccount {
		if err := scanMarks(s, marks, readMarks, account, names); err != nil {
			return nil, err
		}
	}
	return marks, nil
}

const sqliteSaveMark = `INSERT INTO oncekit_marks (account, key, data) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET data = excluded.data`

func (*sqlite) saveMarks(s session, marks map[MarkKey][]byte) error {
	for k, data := range marks {
		if _, err := s.exec(sqliteSaveMark, k.Account, k.Key, data); err != nil {
			return err
		}
	}
	return nil
}
