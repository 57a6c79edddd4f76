package sqlite

import (
	"sync/atomic"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/lease"
)

// inbox implements [store.Dialect]. A transaction holds the one write lock, so it locks nothing else.
type inbox struct{}

// Inbox returns the inbox's SQL.
func (*Dialect) Inbox() store.Dialect { return inbox{} }

func (inbox) Statements() *store.Statements { return &inboxStatements }

// newRowID is at least ?1, a leastID, so that the id of a row that is gone, or that a
// restore has lost, never comes to mean another. AUTOINCREMENT would cost each commit another page.
const newRowID = `max(?1, coalesce((SELECT max(id) + 1 FROM oncekit_queue), 0))`

var lastID atomic.Int64

// leastID returns the real time, but never the same twice, even if the clock stands still or is set back.
func leastID() int64 {
	for {
		last := lastID.Load()
		if id := max(last+1, Now()); lastID.CompareAndSwap(last, id) {
			return id
		}
	}
}

func (inbox) Insert(s db.Session, entries []store.Entry, now int64, progress *store.Progress) ([]store.Fate, error) {
	if p := progress; p != nil {
		saved, err := s.Exec(`UPDATE oncekit_accounts SET progress = ?4 WHERE id = ?1 AND runner = ?2 AND progress = ?3`, p.Account, p.Runner, p.Old, p.New)
		if err := db.Owned(saved, err, 1); err != nil {
			return nil, err
		}
	}
	fates := make([]store.Fate, len(entries))
	for i := range entries {
		e := &entries[i]
		fate, err := see(s, e, now, progress != nil)
		if err == nil && fate == store.Queued {
			state, due := e.Place(now)
			_, err = s.Exec(`INSERT INTO oncekit_queue (id, account, ref, event_id, type, trace, reason, stage, payload, received, state, due)
				VALUES (`+newRowID+`, ?2, ?3, ?4, ?5, ?6, ?7, ?8, coalesce(?9, x''), ?10, ?11, ?12)`,
				leastID(), e.Account, e.Ref, e.EventID, e.Type, e.Trace, e.Reason, int64(e.Stage), e.Payload, now, state, due)
		}
		if err != nil {
			return nil, err
		}
		fates[i] = fate
	}
	return fates, nil
}

// see remembers an event that is new. Exists is set if the entry's account is known to.
func see(s db.Session, e *store.Entry, now int64, exists bool) (store.Fate, error) {
	switch {
	case store.IsTask(e.Ref) && exists:
		return store.Queued, nil
	case store.IsTask(e.Ref):
		return db.Value[store.Fate](s, `SELECT iif(EXISTS (SELECT 1 FROM oncekit_accounts WHERE id = ?1), 0, 3)`, e.Account)
	}
	fresh, err := s.Exec(`INSERT OR IGNORE INTO oncekit_seen VALUES ((SELECT id FROM oncekit_accounts WHERE id = ?1), ?2, ?3, ?4)`,
		e.Account, e.Ref, e.EventID, now)
	if fresh == 1 || err != nil {
		return store.Queued, err
	}
	fate, _, err := db.First(s, db.Only[store.Fate], `SELECT coalesce((
		SELECT iif(event_id IN ('', ?3) OR ?3 = '', 1, 2) FROM oncekit_accounts a, oncekit_seen WHERE a.id = ?1 AND account = ?1 AND ref = ?2), 3)`,
		e.Account, e.Ref, e.EventID)
	return fate, err
}

var (
	pick = `SELECT ` + store.RowColumns + ` FROM oncekit_queue q WHERE account = ?1 AND state = ?2 AND (needs = '' OR needs` + each("3") + `OR due < ?4)
		AND (state = 0 OR record = '' OR NOT EXISTS (SELECT 1 FROM oncekit_queue INDEXED BY oncekit_queue_record
			WHERE account = q.account AND record = q.record AND record <> '' AND stage = 1 AND (state = 2 OR (state = 1 AND id < q.id))))
		ORDER BY due`
	claim = `UPDATE oncekit_queue SET owner = ?1, state = 2, due = ?2, began = iif(stage = 1 AND began = 0 AND needs` + each("4") + `, ?5, began)
		WHERE id` + each("3")
)

// Claim has no use for floors, since SQLite leaves no dead rows to step over.
func (inbox) Claim(s db.Session, c store.Claim) (rows []store.Row, err error) {
	for _, w := range c.Wants {
		if c.Bytes <= 0 {
			break
		}
		err := db.Each(s, (*store.Row).Fields, func(row store.Row) bool {
			rows = append(rows, row)
			w.Limit--
			c.Bytes -= len(row.Payload)
			return w.Limit > 0 && c.Bytes > 0
		}, pick, w.Account, int64(w.State), c.Handlers, c.Recheck)
		if err != nil {
			return nil, err
		}
	}
	if len(rows) > 0 {
		_, err = s.Exec(claim, c.Owner, db.FromNow(lease.Length), db.Column(rows, func(r *store.Row) int64 { return r.ID }), c.Handlers, c.Now)
	}
	return rows, err
}
