package postgres

import (
	"context"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/outbox/store"
)

func (o outbox) Due(ctx context.Context, accounts []int64, now int64, results bool) (due []store.Due, err error) {
	err = o.Commit(ctx, db.ForBookkeeping, func(s db.Session) error {
		due, err = db.All(s, (*store.Due).Fields, `SELECT account, lease > `+Now+` FROM $schema.oncekit_outbox_due($1, $2, $3)`, accounts, now, results)
		return err
	})
	return due, err
}

func (outbox) Hasten(s db.Session, accounts []int64, writes bool) error {
	return s.Do(`WITH probes AS (UPDATE $schema.oncekit_outbox_accounts SET retry_at = 0 WHERE id = ANY($1) AND retry_at > 0)
		UPDATE $schema.oncekit_outbox SET due = 0 WHERE id = ANY(ARRAY(SELECT id FROM $schema.oncekit_outbox
			WHERE $2 AND account = ANY($1) AND stage IN ('sending', 'retry', 'answered') AND due > 0 FOR UPDATE SKIP LOCKED))`, accounts, writes)
}

const saveWrites = `UPDATE $schema.oncekit_outbox w SET
		stage = c.stage, state = c.state, due = c.due, sent_at = c.sent_at, refusals = c.refusals, successors = c.successors,
		attempts = c.attempts, faults = c.faults, failing_since = c.failing_since, reason = c.reason, cause = c.cause,
		refused = c.refused = 1, finished = c.finished,
		place = CASE WHEN c.stage = 'review' AND c.state = 'pending' THEN nextval($17::text::regclass) WHEN c.stage NOT IN ('review', 'done') THEN w.place END,
		path = CASE c.finished WHEN 0 THEN w.path ELSE '' END,
		body = CASE c.finished WHEN 0 THEN w.body ELSE '' END,
		reply = CASE WHEN c.finished <> 0 THEN '' WHEN c.reply <> '' THEN c.reply ELSE w.reply END
	FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[],
		$9::bigint[], $10::bigint[], $11::bigint[], $12::text[], $13::text[], $14::bigint[], $15::bigint[], $16::bytea[])
		c (id, was, stage, state, due, sent_at, refusals, successors, attempts, faults, failing_since, reason, cause, refused, finished, reply)
	WHERE w.id = c.id AND w.id = ANY($1) AND w.stage IS NOT DISTINCT FROM c.was`

func (o outbox) Save(s db.Session, changes []store.Change) (int64, error) {
	type change = store.Change
	number := func(field func(*change) int64) []int64 { return db.Column(changes, field) }
	text := func(field func(*change) string) []string { return db.Column(changes, field) }
	return s.Exec(saveWrites,
		number(func(c *change) int64 { return c.ID }),
		text(func(c *change) string { return string(c.From) }),
		text(func(c *change) string { return string(c.Stage) }),
		text(func(c *change) string { return string(c.State) }),
		number(func(c *change) int64 { return c.Due }),
		number(func(c *change) int64 { return c.SentAt }),
		number(func(c *change) int64 { return c.Refusals }),
		number(func(c *change) int64 { return c.Successors }),
		number(func(c *change) int64 { return c.Attempts }),
		number(func(c *change) int64 { return c.Faults }),
		number(func(c *change) int64 { return c.FailingSince }),
		text(func(c *change) string { return c.Reason }),
		text(func(c *change) string { return c.Cause }),
		number(func(c *change) int64 {
			if c.Refused {
				return 1
			}
			return 0
		}),
		number(func(c *change) int64 { return c.Finished }),
		db.Column(changes, func(c *change) []byte { return c.Reply }),
		o.places())
}

func (outbox) Unfinished(s db.Session, id int64) (bool, error) {
	return s.Changed(`SELECT FROM $schema.oncekit_outbox WHERE id = $1 AND finished = 0`, id)
}

func (outbox) Lease(s db.Session, account, owner int64, length time.Duration, take bool) (store.Lease, bool, error) {
	held := `id = $1 AND owner = $2 AND NOT erasing`
	if take {
		held = `id = (SELECT id FROM $schema.oncekit_outbox_accounts WHERE id = $1 AND lease <= ` + Now + ` AND NOT erasing FOR NO KEY UPDATE SKIP LOCKED)`
	}
	return db.First(s, (*store.Lease).Fields, `UPDATE $schema.oncekit_outbox_accounts SET owner = $2, lease = `+Now+` + $3
		WHERE `+held+` RETURNING failures, exposed, retry_at, outage, lease - $3`, account, owner, length.Microseconds())
}

func (outbox) Release(s db.Session, account int64) error {
	return s.Do(`UPDATE $schema.oncekit_outbox_accounts SET owner = 0, lease = 0 WHERE id = $1`, account)
}

func (outbox) SetBreaker(s db.Session, account int64, b store.Breaker) error {
	return s.Do(`UPDATE $schema.oncekit_outbox_accounts SET failures = $2, exposed = $3, retry_at = $4, outage = $5 WHERE id = $1`,
		account, b.Failures, b.Exposed, b.RetryAt, b.Reason)
}

func (outbox) Remember(s db.Session, account int64, n store.Name) error {
	return s.Do(`INSERT INTO $schema.oncekit_outbox_names (account, name, value) VALUES ($1, $2, $3)
		ON CONFLICT (account, name) DO UPDATE SET value = excluded.value`, account, n.Name, n.Value)
}

func (outbox) Review(s db.Session, account int64, limit int) ([]string, error) {
	return db.All(s, db.Only[string], `UPDATE $schema.oncekit_outbox SET stage = CASE finished WHEN 0 THEN 'waiting' ELSE 'done' END, due = finished
		WHERE id = ANY(ARRAY(SELECT id FROM $schema.oncekit_outbox WHERE account = $1 AND stage = 'review'
			ORDER BY due, id LIMIT $2 FOR UPDATE SKIP LOCKED))
		RETURNING lane`, account, limit)
}

func (outbox) Promote(s db.Session, account int64, lanes []string) (int64, error) {
	return s.Exec(`UPDATE $schema.oncekit_outbox SET stage = 'ready', place = 0 WHERE id = ANY(ARRAY(
		SELECT first.id FROM unnest($2::text[]) l, LATERAL (SELECT id, place FROM $schema.oncekit_outbox
			WHERE lane = l AND account = $1 AND place IS NOT NULL ORDER BY place LIMIT 1) first
		WHERE first.place > 0))`, account, lanes)
}

const selectWhole = `SELECT ` + store.WholeColumns + `, CASE w.subject WHEN '' THEN '' ELSE
	coalesce((SELECT value FROM $schema.oncekit_outbox_names n WHERE n.account = w.account AND n.name = w.subject), '') END
	FROM $schema.oncekit_outbox w `

func (outbox) Next(s db.Session, account int64, stage store.Stage, now, after int64, except []int64, limit int) ([]store.Write, error) {
	return db.All(s, (*store.Write).WholeFields, selectWhole+`WHERE account = $1 AND stage = $2 AND (due, id) > (0, $4) AND due <= $3
		AND id <> ALL(coalesce($5::bigint[], '{}')) ORDER BY due, id LIMIT $6 FOR UPDATE SKIP LOCKED`, account, string(stage), now, after, except, limit)
}

func (outbox) NextProbe(s db.Session, account, now int64, exposed bool) ([]store.Write, error) {
	return db.All(s, (*store.Write).WholeFields, selectWhole+`WHERE account = $1 AND stage = 'retry' AND due <= $2 AND (sent_at <> 0 OR NOT $3)
		ORDER BY attempts, id LIMIT 1 FOR UPDATE SKIP LOCKED`, account, now, exposed)
}

func (outbox) SentSince(s db.Session, account, since int64) (bool, error) {
	return db.Value[bool](s, `SELECT true FROM $schema.oncekit_outbox WHERE account = $1 AND stage = 'retry' AND sent_at > $2 LIMIT 1`, account, since)
}

func (outbox) Intend(s db.Session, ids []int64, now int64) error {
	return s.Do(`UPDATE $schema.oncekit_outbox SET stage = 'sending', due = 0, sent_at = CASE sent_at WHEN 0 THEN $2 ELSE sent_at END
		WHERE id = ANY($1)`, ids, now)
}
