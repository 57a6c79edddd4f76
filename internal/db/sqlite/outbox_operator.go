package sqlite

import (
	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/kit"
)

// openStages lets a statement pass over finished writes by their index.
const openStages = `stage IN ('review', 'waiting', 'ready', 'sending', 'retry', 'answered')`

func (outbox) Stats(s db.Session, accounts []int64) ([]store.Stats, error) {
	return db.All(s, (*store.Stats).Fields, `SELECT name, outage,
			count(*) FILTER (WHERE state IN ('pending', 'failing')), count(*) FILTER (WHERE state = 'failing'),
			count(*) FILTER (WHERE state IN ('parked', 'in doubt')), count(*) FILTER (WHERE state = 'in doubt'),
			coalesce(min(created) FILTER (WHERE state IN ('pending', 'failing')), 0)
		FROM oncekit_outbox_accounts a LEFT JOIN oncekit_outbox ON account = a.id AND `+openStages+`
		WHERE a.id IN (SELECT value FROM json_each(?1)) AND NOT erasing GROUP BY a.id`, accounts)
}

func (outbox) Lookup(s db.Session, accounts []int64, ref string) ([]store.Write, error) {
	return db.All(s, (*store.Write).Fields, `SELECT `+store.Columns+` FROM oncekit_outbox w
		WHERE +account IN (SELECT value FROM json_each(?1)) AND ref = ?2 ORDER BY +id DESC`, accounts, ref)
}

// matchingWrites is the FROM and WHERE of a filter, on the index that suits it.
func matchingWrites(f store.Filter) string {
	index := `INDEXED BY oncekit_outbox_failed WHERE (state = 'failing' OR state = 'parked' OR state = 'in doubt')`
	switch {
	case f.ID != 0:
		index = `WHERE id = ?2`
	case f.State == kit.StatePending:
		index = `INDEXED BY oncekit_outbox_stage WHERE ` + openStages
	}
	return ` FROM oncekit_outbox w ` + index + ` AND account IN (SELECT value FROM json_each(?1)) AND NOT finished AND ?2 IN (0, id)
		AND (?3 IN ('', state) OR (?3 = 'either' AND state IN ('parked', 'in doubt')))
		AND ?4 IN ('', type) AND instr(reason, ?5) AND ?6 IN ('', cause) AND created >= ?7 AND created < ?8`
}

// Find has no lock to take: a write transaction holds the only one.
func (outbox) Find(s db.Session, f store.Filter, after int64, limit int, _ bool) ([]store.Write, error) {
	return db.All(s, (*store.Write).Fields, `SELECT `+store.Columns+matchingWrites(f)+` AND id > ?9 ORDER BY id LIMIT ?10`, f.Args(after, limit)...)
}

func (outbox) Body(s db.Session, id int64) ([]byte, error) {
	return db.Value[[]byte](s, `SELECT body FROM oncekit_outbox WHERE id = ?1`, id)
}

func (outbox) Count(s db.Session, f store.Filter) (int64, error) {
	return db.Value[int64](s, `SELECT count(*)`+matchingWrites(f), f.Args()...)
}

func (outbox) Causes(s db.Session, f store.Filter, limit int) ([]store.Cause, error) {
	return db.All(s, (*store.Cause).Fields, `SELECT cause, count(*), min(created)`+matchingWrites(f)+`
		GROUP BY cause ORDER BY 2 DESC, 1 LIMIT ?9`, f.Args(limit)...)
}

func (outbox) Sweep(s db.Session, accounts []int64, before int64, limit int) (int64, error) {
	return s.Exec(`DELETE FROM oncekit_outbox WHERE id IN (SELECT id FROM oncekit_outbox
		WHERE account IN (SELECT value FROM json_each(?1)) AND stage = 'done' AND due < ?2 LIMIT ?3)`, accounts, before, limit)
}
