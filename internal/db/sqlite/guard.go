package sqlite

import (
	"time"

	"github.com/oncekit/oncekit/internal/db"
)

// guard can only notice that a transaction has ended. SQLite has no schema or role to restore,
// and no server to end the transaction of a process that has frozen.
type guard struct{ *Dialect }

// Guard implements [db.Dialect].
func (d *Dialect) Guard(*db.Tx, time.Duration) (db.Guard, error) { return guard{d}, nil }

func (guard) BlocksCommit() bool           { return false }
func (guard) Enter(db.Session, bool) error { return nil }
func (guard) Close(db.Session) error       { return nil }

// Leave tries BEGIN, which fails inside a transaction and is the cheapest way to ask.
func (g guard) Leave(s db.Session, handlers error) (db.Ending, error) {
	_, err := s.Exec(`BEGIN`)
	switch {
	case g.Classify(err) == db.Rejected:
		return db.NotEnded, nil
	case err != nil:
		return db.NotEnded, err
	case driverError(handlers) == nil && !db.CutShort(handlers):
		return db.EndedBySQL, nil
	}
	// Some errors, and an interrupted write, make SQLite roll back by itself. That is an ordinary failure, unless a write has succeeded since.
	if wrote, _, _ := db.First(s, db.Only[bool], `SELECT changes() > 0`); wrote {
		return db.EndedBySQL, nil
	}
	return db.NotEnded, handlers
}
