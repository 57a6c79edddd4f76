package sqlite

import (
	"context"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/outbox/store"
)

// outbox implements [store.Store]. This file has its accounts and its intake.
type outbox struct{ *Dialect }

// Outbox returns the outbox's operations. It asks for insertWrite to be prepared, since a
// process that only queues may begin no transaction of its own after its first write.
func (d *Dialect) Outbox() store.Store {
	d.statements.get(insertWrite)
	return outbox{d}
}

func (outbox) Now(db.Session) (int64, error) { return Now(), nil }

func (outbox) AddAccount(s db.Session, id int64, vendor, name string) error {
	return s.Do(`INSERT INTO oncekit_outbox_accounts (id, vendor, name) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING`, id, vendor, name)
}

func (outbox) FindAccounts(s db.Session, vendor string, names []string) ([]store.Account, error) {
	return db.All(s, (*store.Account).Fields,
		`SELECT id, name, erasing FROM oncekit_outbox_accounts WHERE vendor = ?1 AND name IN (SELECT value FROM json_each(?2))`, vendor, names)
}

func (outbox) StartErasing(s db.Session, account int64) error {
	if err := s.Do(`UPDATE oncekit_outbox_accounts SET erasing = 1 WHERE id = ?1`, account); err != nil {
		return err
	}
	return s.Do(`INSERT INTO oncekit_erased (id, vendor, name) VALUES (-?1, '', '') ON CONFLICT DO NOTHING`, account)
}

func (outbox) Erased(s db.Session, account int64) (bool, error) {
	return db.Value[bool](s, `SELECT 1 FROM oncekit_erased WHERE id = -?1`, account)
}

func (outbox) EraseSome(s db.Session, account int64, limit int) (int64, error) {
	writes, err := s.Exec(`DELETE FROM oncekit_outbox WHERE id IN (SELECT id FROM oncekit_outbox WHERE account = ?1 LIMIT ?2)`, account, limit)
	if err != nil {
		return 0, err
	}
	names, err := s.Exec(`DELETE FROM oncekit_outbox_names
		WHERE account = ?1 AND name IN (SELECT name FROM oncekit_outbox_names WHERE account = ?1 LIMIT ?2)`, account, limit)
	return writes + names, err
}

func (outbox) DeleteAccount(s db.Session, account int64) error {
	return s.Do(`DELETE FROM oncekit_outbox_accounts WHERE id = ?1`, account)
}

// lockWait bounds the wait for the write lock in a transaction that the SDK did not begin.
// One that has read, and has since been overtaken, can never have it.
const lockWait = 2 * time.Second

func (o outbox) TryInsert(s db.Session, e *store.Entry) (inserted bool, err error) {
	inserted, err = o.Insert(s, e)
	if o.Classify(err) != db.Contended {
		return inserted, err
	}
	ctx, cancel := context.WithTimeout(s.Ctx, lockWait)
	defer cancel()
	err = o.whileBusy(ctx, func() error {
		inserted, err = o.Insert(s, e)
		return err
	})
	return inserted, err
}

// Protect has nothing to do, as a statement that fails undoes only itself.
func (outbox) Protect(_ db.Session, fn func() error) error { return fn() }

// nextWriteID is in commit order, as writers take turns. It begins at the time, ?14, so that a
// restored copy never gives one out again.
const nextWriteID = `max(coalesce((SELECT max(id) FROM oncekit_outbox), 0) + 1, ?14)`

// insertWrite ignores a write whose Ref is taken, and one whose account is gone and so NULL.
const insertWrite = `INSERT OR IGNORE INTO oncekit_outbox
		(account, ref, lane, trace, type, path, if_match, subject, body, digest, refusals, wants_result, created, id, stage, place)
	VALUES ((SELECT id FROM oncekit_outbox_accounts WHERE id = ?1 AND NOT erasing), ?2, ?3, ?4, ?5, ?6, ?7, ?8, coalesce(?9, x''),
		?10, ?11, ?12, ?13, ` + nextWriteID + `, iif(?3 = '', 'ready', 'review'), iif(?3 = '', NULL, ` + nextWriteID + `))`

func (outbox) Insert(s db.Session, e *store.Entry) (bool, error) {
	return s.Changed(insertWrite, append(e.Args(), Now())...)
}

func (outbox) Current(s db.Session, account int64, ref string) (store.Write, bool, error) {
	return db.First(s, (*store.Write).Fields, `SELECT `+store.Columns+` FROM oncekit_outbox w
		WHERE account = ?1 AND ref = ?2 AND replaced = 0 AND (SELECT NOT erasing FROM oncekit_outbox_accounts WHERE id = ?1)`, account, ref)
}

func (outbox) Replace(s db.Session, id, now int64) (bool, error) {
	replaced, err := s.Changed(`UPDATE oncekit_outbox SET replaced = id WHERE id = ?1 AND replaced = 0 AND (refused OR state = 'discarded')`, id)
	if !replaced {
		return false, err
	}
	return true, s.Do(`UPDATE oncekit_outbox SET state = 'refused', finished = ?2, path = '', body = x'',
		stage = iif(stage = 'review', stage, 'done'), due = iif(stage = 'review', 0, ?2)
		WHERE id = ?1 AND state = 'parked' AND length(reply) = 0`, id, now)
}

// Recall takes the write lock first, which a transaction that has read cannot wait for.
func (o outbox) Recall(s db.Session, account int64, name string) (string, error) {
	ctx, cancel := context.WithTimeout(s.Ctx, lockWait)
	defer cancel()
	if err := o.whileBusy(ctx, func() error { return s.Do(`DELETE FROM oncekit_outbox_names WHERE 0`) }); err != nil {
		return "", err
	}
	return db.Value[string](s, `SELECT value FROM oncekit_outbox_names WHERE account = ?1 AND name = ?2`, account, name)
}
