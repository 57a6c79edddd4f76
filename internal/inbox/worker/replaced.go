package worker

import (
	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

// clearReplaced ends as stale the parked rows of these records that what was applied has made pointless.
func (e *engine) clearReplaced(id int64, records []string) {
	const step = 64
	a := e.WithID(id)
	if a == nil {
		return
	}
	for row, err := range db.Scan(store.Row{}, step, func(last store.Row) ([]store.Row, error) {
		return e.Store.Behind(e.working, id, records, last.ID, step)
	}) {
		if err == nil {
			err = e.clearIfPointless(&job{Row: row, account: a})
		}
		if err != nil {
			a.Log.Warn("could not clear parked events that newer ones have replaced", "error", err)
		}
		if err != nil || (e.mode == Forever && e.stopping.Err() != nil) {
			return
		}
	}
}

func (e *engine) clearIfPointless(j *job) error {
	undecodable := j.decode()
	task, ok := j.task.(account.Replaceable)
	if undecodable != nil || !ok {
		return nil // It stays parked, with its reason.
	}
	conditions, err := e.Store.Conditions(e.working, []int64{j.Account}, e.Handlers)
	if err != nil {
		return err
	}
	elsewhere := j.account.Elsewhere(conditions[j.Account].Elsewhere)
	marks, err := j.account.Marks(e.working, j.keys)
	if err != nil || !task.Pointless(account.Txn{Marks: marks, Changed: map[string]bool{}, Elsewhere: elsewhere}) {
		return err
	}
	filter := store.Filter{Accounts: []int64{j.Account}, Filter: kit.Filter{ID: j.ID, State: kit.StateParked}}
	cleared, err := e.Store.Conclude(e.working, filter, kit.StateStale, e.Now())
	if cleared > 0 {
		j.account.Log.Info("parked event cleared: something newer has replaced it", "event_id", j.EventID)
	}
	return err
}
