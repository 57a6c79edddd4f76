package sqlite

import (
	"context"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/outbox/store"
)

func (o outbox) Due(ctx context.Context, accounts []int64, now int64, results bool) (due []store.Due, err error) {
	err = o.View(ctx, func(s db.Session) error {
		due, err = db.All(s, (*store.Due).Fields, `SELECT id, lease > ?4 FROM oncekit_outbox_accounts a
			WHERE id IN (SELECT value FROM json_each(?1)) AND NOT erasing AND EXISTS (
				SELECT 1 FROM oncekit_outbox WHERE account = a.id AND due <= ?2 AND stage IN ('review', 'sending',
					iif(?3, 'answered', ''), iif(a.retry_at <= ?2, 'ready', ''), iif(a.retry_at <= ?2, 'retry', '')))`,
			accounts, now, results, Now())
		return err
	})
	return due, err
}

func (outbox) Hasten(s db.Session, accounts []int64, writes bool) error {
	err := s.Do(`UPDATE oncekit_outbox_accounts SET retry_at = 0 WHERE id IN (SELECT value FROM json_each(?1)) AND retry_at > 0`, accounts)
	if err != nil || !writes {
		return err
	}
	return s.Do(`UPDATE oncekit_outbox SET due = 0
		WHERE account IN (SELECT value FROM json_each(?1)) AND stage IN ('sending', 'retry', 'answered') AND due > 0`, accounts)
}

const saveWrite = `UPDATE oncekit_outbox SET
		stage = ?3, state = ?4, due = ?5, sent_at = ?6, refusals = ?7, successors = ?8, attempts = ?9, faults = ?10,
		failing_since = ?11, reason = ?12, cause = ?13, refused = ?14, finished = ?15,
		place = CASE WHEN ?3 = 'review' AND ?4 = 'pending' THEN (SELECT max(id) + 1 FROM oncekit_outbox) WHEN ?3 NOT IN ('review', 'done') THEN place END,
		path = iif(?15, '', path), body = iif(?15, x'', body), reply = iif(?15, x'', iif(length(?16), ?16, reply))
	WHERE id = ?1 AND stage = ?2`

func (outbox) Save(s db.Session, changes []store.Change) (saved int64, err error) {
	for i := range changes {
		c := &changes[i]
		changed, err := s.Exec(saveWrite, c.ID, string(c.From), string(c.Stage), string(c.State), c.Due, c.SentAt, c.Refusals, c.Successors,
			c.Attempts, c.Faults, c.FailingSince, c.Reason, c.Cause, c.Refused, c.Finished, c.Reply)
		if err != nil {
			return 0, err
		}
		saved += changed
	}
	return saved, nil
}

// Unfinished is an update, which a driver runs in less time than a query, and which usually finds no row.
func (outbox) Unfinished(s db.Session, id int64) (bool, error) {
	return s.Changed(`UPDATE oncekit_outbox SET finished = 0 WHERE id = ?1 AND finished = 0`, id)
}

func (outbox) Lease(s db.Session, account, owner int64, length time.Duration, take bool) (store.Lease, bool, error) {
	return db.First(s, (*store.Lease).Fields, `UPDATE oncekit_outbox_accounts SET owner = ?2, lease = ?5 + ?3
		WHERE id = ?1 AND NOT erasing AND iif(?4, lease <= ?5, owner = ?2)
		RETURNING failures, exposed, retry_at, outage, ?5`, account, owner, length.Microseconds(), take, Now())
}

func (outbox) Release(s db.Session, account int64) error {
	return s.Do(`UPDATE oncekit_outbox_accounts SET owner = 0, lease = 0 WHERE id = ?1`, account)
}

func (outbox) SetBreaker(s db.Session, account int64, b store.Breaker) error {
	return s.Do(`UPDATE oncekit_outbox_accounts SET failures = ?2, exposed = ?3, retry_at = ?4, outage = ?5 WHERE id = ?1`,
		account, b.Failures, b.Exposed, b.RetryAt, b.Reason)
}

func (outbox) Remember(s db.Session, account int64, n store.Name) error {
	return s.Do(`REPLACE INTO oncekit_outbox_names (account, name, value) VALUES (?1, ?2, ?3)`, account, n.Name, n.Value)
}

// Review and Next add 0 to their limit, as SQLite prepares a statement anew for each bare one.
func (outbox) Review(s db.Session, account int64, limit int) ([]string, error) {
	return db.All(s, db.Only[string], `UPDATE oncekit_outbox SET stage = iif(finished, 'done', 'waiting'), due = finished
		WHERE id IN (SELECT id FROM oncekit_outbox WHERE account = ?1 AND stage = 'review' ORDER BY due, id LIMIT ?2 + 0)
		RETURNING lane`, account, limit)
}

func (outbox) Promote(s db.Session, account int64, lanes []string) (int64, error) {
	return s.Exec(`UPDATE oncekit_outbox SET stage = 'ready', place = 0 WHERE +place > 0 AND id IN (
		SELECT (SELECT id FROM oncekit_outbox WHERE lane = l.value AND account = ?1 AND place IS NOT NULL ORDER BY place, id LIMIT 1)
		FROM json_each(?2) l)`, account, lanes)
}

const selectWhole = `SELECT ` + store.WholeColumns + `, iif(w.subject = '', '',
	coalesce((SELECT value FROM oncekit_outbox_names n WHERE n.account = w.account AND n.name = w.subject), ''))
	FROM oncekit_outbox w `

// Next has no use for after: a row that has moved on leaves nothing in the index to pass over.
func (outbox) Next(s db.Session, account int64, stage store.Stage, now, _ int64, except []int64, limit int) ([]store.Write, error) {
	return db.All(s, (*store.Write).WholeFields, selectWhole+`WHERE account = ?1 AND stage = ?2 AND due <= ?3
		AND id NOT IN (SELECT value FROM json_each(?4)) ORDER BY due, id LIMIT ?5 + 0`, account, string(stage), now, except, limit)
}

func (outbox) NextProbe(s db.Session, account, now int64, exposed bool) ([]store.Write, error) {
	return db.All(s, (*store.Write).WholeFields, selectWhole+`WHERE account = ?1 AND stage = 'retry' AND due <= ?2 AND (sent_at OR NOT ?3)
		ORDER BY attempts, id LIMIT 1`, account, now, exposed)
}

func (outbox) SentSince(s db.Session, account, since int64) (bool, error) {
	return db.Value[bool](s, `SELECT 1 FROM oncekit_outbox WHERE account = ?1 AND stage = 'retry' AND sent_at > ?2 LIMIT 1`, account, since)
}

func (outbox) Intend(s db.Session, ids []int64, now int64) error {
	return s.Do(`UPDATE oncekit_outbox SET stage = 'sending', due = 0, sent_at = iif(sent_at, sent_at, ?2)
		WHERE id IN (SELECT value FROM json_each(?1))`, ids, now)
}
