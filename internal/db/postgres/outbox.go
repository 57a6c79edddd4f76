package postgres

import (
	"context"
	"errors"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/outbox/store"
)

// outbox implements [store.Store]. This file has its accounts and its intake.
type outbox struct{ *Dialect }

// Outbox returns the outbox's operations.
func (d *Dialect) Outbox() store.Store { return outbox{d} }

func (outbox) Now(s db.Session) (int64, error) { return db.Value[int64](s, `SELECT `+Now) }

func (outbox) AddAccount(s db.Session, id int64, vendor, name string) error {
	return s.Do(`INSERT INTO $schema.oncekit_outbox_accounts (id, vendor, name) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, id, vendor, name)
}

func (outbox) FindAccounts(s db.Session, vendor string, names []string) ([]store.Account, error) {
	return db.All(s, (*store.Account).Fields,
		`SELECT id, name, erasing FROM $schema.oncekit_outbox_accounts WHERE vendor = $1 AND name = ANY($2::text[])`, vendor, names)
}

func (outbox) StartErasing(s db.Session, account int64) error {
	return s.Do(`WITH marked AS (UPDATE $schema.oncekit_outbox_accounts SET erasing = true WHERE id = $1)
		INSERT INTO $schema.oncekit_erased (id, vendor, name) VALUES (-$1::bigint, '', '') ON CONFLICT DO NOTHING`, account)
}

func (outbox) Erased(s db.Session, account int64) (bool, error) {
	return db.Value[bool](s, `SELECT true FROM $schema.oncekit_erased WHERE id = -$1::bigint`, account)
}

func (outbox) EraseSome(s db.Session, account int64, limit int) (int64, error) {
	return db.Value[int64](s, `WITH
		writes AS (DELETE FROM $schema.oncekit_outbox WHERE id = ANY(ARRAY(
			SELECT id FROM $schema.oncekit_outbox WHERE account = $1 ORDER BY stage, due, id LIMIT $2)) RETURNING 1),
		names AS (DELETE FROM $schema.oncekit_outbox_names WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM $schema.oncekit_outbox_names WHERE account = $1 LIMIT $2)) RETURNING 1)
		SELECT (SELECT count(*) FROM writes) + (SELECT count(*) FROM names)`, account, limit)
}

func (outbox) DeleteAccount(s db.Session, account int64) error {
	return s.Do(`DELETE FROM $schema.oncekit_outbox_accounts WHERE id = $1`, account)
}

// insertWrite locks the account as a foreign key would, so that DeleteAccount waits for it.
// Above read committed, a conflict with a row that the snapshot lacks is an error, so there
// it runs only if $14 says that a savepoint protects the transaction.
const insertWrite = `INSERT INTO $schema.oncekit_outbox
		(account, ref, lane, trace, type, path, if_match, subject, body, digest, refusals, wants_result, created, stage, place)
	SELECT id, $2::text, $3::text, $4::text, $5::text, $6::text, $7::text, $8::text, coalesce($9::bytea, ''), $10::bytea,
		$11::integer, $12::boolean, $13::bigint,
		CASE WHEN $3 = '' THEN 'ready' ELSE 'review' END, CASE WHEN $3 <> '' THEN nextval($15::text::regclass) END
	FROM $schema.oncekit_outbox_accounts
	WHERE id = $1 AND NOT erasing AND ($14::boolean OR current_setting('transaction_isolation') = 'read committed')
	FOR KEY SHARE
	ON CONFLICT (ref, account, replaced) DO NOTHING`

// places names the sequence of places in lanes.
func (o outbox) places() string { return o.schema + ".oncekit_outbox_places" }

func (o outbox) TryInsert(s db.Session, e *store.Entry) (bool, error) {
	return s.Changed(insertWrite, append(e.Args(), false, o.places())...)
}

func (o outbox) Insert(s db.Session, e *store.Entry) (bool, error) {
	return s.Changed(insertWrite, append(e.Args(), true, o.places())...)
}

func (outbox) Protect(s db.Session, fn func() error) error {
	if err := s.Do(`SAVEPOINT oncekit_queue`); err != nil {
		return err
	}
	err := fn()
	var cancel context.CancelFunc
	s.Ctx, cancel = context.WithTimeout(context.WithoutCancel(s.Ctx), db.Timeout)
	defer cancel()
	if err != nil {
		err = errors.Join(err, s.Do(`ROLLBACK TO oncekit_queue`))
	}
	return errors.Join(err, s.Do(`RELEASE oncekit_queue`))
}

func (outbox) Current(s db.Session, account int64, ref string) (store.Write, bool, error) {
	return db.First(s, (*store.Write).Fields, `SELECT `+store.Columns+` FROM $schema.oncekit_outbox w
		WHERE ref = $2 AND account = $1 AND replaced = 0 AND (SELECT NOT erasing FROM $schema.oncekit_outbox_accounts WHERE id = $1)`, account, ref)
}

func (outbox) Replace(s db.Session, id, now int64) (bool, error) {
	replaced, err := s.Changed(`UPDATE $schema.oncekit_outbox SET replaced = id WHERE id = $1 AND replaced = 0 AND (refused OR state = 'discarded')`, id)
	if !replaced {
		return false, err
	}
	return true, s.Do(`UPDATE $schema.oncekit_outbox SET state = 'refused', finished = $2, path = '', body = '',
		stage = CASE stage WHEN 'review' THEN stage ELSE 'done' END, due = CASE stage WHEN 'review' THEN 0 ELSE $2::bigint END
		WHERE id = $1 AND state = 'parked' AND reply = ''`, id, now)
}

func (outbox) Recall(s db.Session, account int64, name string) (string, error) {
	return db.Value[string](s, `SELECT value FROM $schema.oncekit_outbox_names WHERE account = $1 AND name = $2`, account, name)
}
