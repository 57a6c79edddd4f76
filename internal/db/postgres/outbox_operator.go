package postgres

import (
	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/kit"
)

// openStages lets a statement pass over finished writes by their index.
const openStages = `stage IN ('review', 'waiting', 'ready', 'sending', 'retry', 'answered')`

func (outbox) Stats(s db.Session, accounts []int64) ([]store.Stats, error) {
	return db.All(s, (*store.Stats).Fields, `SELECT name, outage, counts.* FROM $schema.oncekit_outbox_accounts a, LATERAL (
		SELECT count(*) FILTER (WHERE state IN ('pending', 'failing')), count(*) FILTER (WHERE state = 'failing'),
			count(*) FILTER (WHERE state IN ('parked', 'in doubt')), count(*) FILTER (WHERE state = 'in doubt'),
			coalesce(min(created) FILTER (WHERE state IN ('pending', 'failing')), 0)
		FROM $schema.oncekit_outbox WHERE account = a.id AND `+openStages+`) counts
		WHERE a.id = ANY($1) AND NOT erasing`, accounts)
}

func (outbox) Lookup(s db.Session, accounts []int64, ref string) ([]store.Write, error) {
	return db.All(s, (*store.Write).Fields, `SELECT `+store.Columns+` FROM $schema.oncekit_outbox w
		WHERE ref = $2 AND account + 0 = ANY($1::bigint[]) ORDER BY id + 0 DESC`, accounts, ref)
}

// matchingWrites is the FROM and WHERE of a filter, with the condition that picks its index.
func matchingWrites(f store.Filter) string {
	index := `state IN ('failing', 'parked', 'in doubt') AND account + 0 = ANY($1::bigint[])`
	switch {
	case f.ID != 0:
		index = `id = $2 AND account + 0 = ANY($1::bigint[])`
	case f.State == kit.StatePending:
		index = `account = ANY($1::bigint[]) AND ` + openStages
	}
	return ` FROM $schema.oncekit_outbox w WHERE ` + index + ` AND finished = 0 AND $2::bigint IN (0, id)
		AND ($3::text IN ('', state) OR ($3 = 'either' AND state IN ('parked', 'in doubt')))
		AND $4::text IN ('', type) AND strpos(reason, $5) > 0 AND $6::text IN ('', cause) AND created >= $7 AND created < $8`
}

func (outbox) Find(s db.Session, f store.Filter, after int64, limit int, lock bool) ([]store.Write, error) {
	page := ` AND id > $9 ORDER BY id LIMIT $10`
	if f.State == kit.StatePending { // Walking the primary key would pass every finished write.
		page = ` AND id + 0 > $9 ORDER BY id + 0 LIMIT $10`
	}
	if lock {
		page += ` FOR UPDATE`
	}
	return db.All(s, (*store.Write).Fields, `SELECT `+store.Columns+matchingWrites(f)+page, f.Args(after, limit)...)
}

func (outbox) Body(s db.Session, id int64) ([]byte, error) {
	return db.Value[[]byte](s, `SELECT body FROM $schema.oncekit_outbox WHERE id = $1`, id)
}

func (outbox) Count(s db.Session, f store.Filter) (int64, error) {
	return db.Value[int64](s, `SELECT count(*)`+matchingWrites(f), f.Args()...)
}

func (outbox) Causes(s db.Session, f store.Filter, limit int) ([]store.Cause, error) {
	return db.All(s, (*store.Cause).Fields, `SELECT cause, count(*), min(created)`+matchingWrites(f)+`
		GROUP BY cause ORDER BY 2 DESC, 1 LIMIT $9`, f.Args(limit)...)
}

func (outbox) Sweep(s db.Session, accounts []int64, before int64, limit int) (int64, error) {
	return s.Exec(`DELETE FROM $schema.oncekit_outbox WHERE id = ANY(ARRAY(SELECT id FROM $schema.oncekit_outbox
		WHERE account = ANY($1) AND stage = 'done' AND due < $2 LIMIT $3 FOR UPDATE SKIP LOCKED))`, accounts, before, limit)
}
