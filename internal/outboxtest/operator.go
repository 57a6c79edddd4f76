package outboxtest

import (
	"context"
	"database/sql"
	"strconv"
	"sync"
	"time"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/kit"
)

var operatorTests = []func(*rig){
	writesLookUpOnAnyReplica, filtersSelectListAndGroup, noRetryReleasesAWriteInDoubt, bulkRetryGoesPastAPage,
	eraseLeavesNoRowWhileAnotherReplicaWorks, eraseWaitsForATransactionThatHasQueued,
	accountThatARestoreLostGoesOnWorking, erasedAccountIsNotRestored,
}

func writesLookUpOnAnyReplica(r *rig) {
	o, other := r.saving(), r.plain()
	r.fake.RefuseRoom("refused")
	queued := r.clock.Now()
	r.queue(o, bill("sent"), bill("refused"))
	r.Equal(kit.StatePending, r.item(other, "sent").State)
	r.clock.Advance(time.Hour)
	r.Equal(kit.Stats{Account: home, Pending: 2, OldestPending: time.Hour}, r.stats(other))
	r.NoError(o.Drain(r.ctx))
	r.clock.Advance(29 * 24 * time.Hour)
	r.NoError(o.RunOnce(r.ctx))

	created := time.UnixMicro(queued.UnixMicro())
	r.Equal(kit.Item{
		ID: kit.NoID, Account: home, Ref: "sent", Type: "POST /v1/bills", State: kit.StateSent, CreatedAt: created, FinishedAt: created.Add(time.Hour),
	}, r.item(other, "sent"))
	r.Equal(kit.StateRefused, r.item(other, "refused").State)
	r.Contains(r.item(other, "refused").Reason, "404")
	for _, query := range [][2]string{{"", "unknown"}, {"nobody", "sent"}, {"", ""}} {
		items, err := other.Lookup(r.ctx, query[0], query[1])
		r.NoError(err)
		r.Empty(items)
	}
	r.Equal("doolae outbox", o.Name())
}

func filtersSelectListAndGroup(r *rig) {
	o := r.plain()
	rooms := ids("room", 5)
	for _, room := range rooms {
		r.fake.RefuseRoom(room)
		r.queue(o, bill(room))
		r.clock.Advance(time.Minute)
	}
	r.queue(o, doolae.Write{Account: home, ID: "tenant", Call: doolae.CreateTenant(rooms[0], struct{}{})})
	r.Error(o.Drain(r.ctx))
	r.queue(o, notice("later", ""))
	second := r.item(o, rooms[1])

	for want, f := range map[int]kit.Filter{
		6: {Reason: "404"}, 5: {Type: "POST /v1/bills"}, 0: {Account: "nobody"}, 1: {State: kit.StatePending},
		2: {Since: second.CreatedAt, Until: second.CreatedAt.Add(2 * time.Minute)},
	} {
		r.changed(want)(o.Count(r.ctx, f))
		items, err := o.List(r.ctx, f, 0, 10)
		r.NoError(err)
		r.Len(items, want)
	}
	items, err := o.List(r.ctx, kit.Filter{}, second.ID, 2)
	r.NoError(err)
	r.Equal([]kit.Item{r.item(o, rooms[2]), r.item(o, rooms[3])}, items)
	_, err = o.List(r.ctx, kit.Filter{}, 0, 1001)
	r.ErrorContains(err, "limit")
	items, err = o.List(r.ctx, kit.Filter{ID: second.ID}, 0, 1)
	r.NoError(err)
	r.Contains(string(items[0].Body), rooms[1])

	causes, err := o.Causes(r.ctx, kit.Filter{})
	r.NoError(err)
	r.Len(causes, 2)
	r.changed(5)(o.DiscardAll(r.ctx, kit.Filter{Cause: causes[0].Text}))
	_, err = o.DiscardAll(r.ctx, kit.Filter{State: kit.StatePending})
	r.ErrorContains(err, "only what is parked")
	for _, state := range []kit.State{kit.StateSent, "in_doubt", "either"} {
		_, err = o.Count(r.ctx, kit.Filter{State: state})
		r.ErrorContains(err, "cannot select the state")
		_, err = o.DiscardAll(r.ctx, kit.Filter{State: state})
		r.ErrorContains(err, "cannot select the state")
	}
	r.changed(1)(o.Count(r.ctx, kit.Filter{State: kit.StatePending}))
	r.Equal(kit.StateDiscarded, r.item(o, rooms[0]).State)
	r.EqualValues(1, r.stats(o).Parked)
}

func noRetryReleasesAWriteInDoubt(r *rig) {
	o := r.plain()
	for _, id := range []string{"unsent", "dropped"} {
		r.leaveInDoubt(o, notice(id, id), doolaetest.ServerError)
	}
	unsent := r.item(o, "unsent").ID
	r.ErrorIs(o.Retry(r.ctx, unsent), kit.ErrInDoubt)
	for _, f := range []kit.Filter{{ID: unsent}, {State: kit.StateInDoubt}} {
		_, err := o.RetryAll(r.ctx, f)
		r.ErrorIs(err, kit.ErrInDoubt)
	}
	r.changed(0)(o.RetryAll(r.ctx, kit.Filter{}))
	r.ErrorIs(o.Discard(r.ctx, 0), kit.ErrNotParked)
	r.NoError(o.Drain(r.ctx))
	r.Equal(kit.Stats{Account: home, Parked: 2, InDoubt: 2}, r.stats(o))

	r.changed(1)(o.Resolve(r.ctx, kit.Filter{ID: unsent}, false))
	r.ErrorIs(o.Retry(r.ctx, unsent), kit.ErrNotParked)
	r.queue(o, notice("behind", "dropped"))
	for parked, err := range o.Parked(r.ctx) {
		r.NoError(err)
		r.True(parked.InDoubt)
		r.Contains(string(parked.Body), "dropped")
		r.NoError(o.Discard(r.ctx, parked.ID))
	}
	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{"behind", "unsent"}, sorted(r.notified()))
}

func bulkRetryGoesPastAPage(r *rig) {
	const many = 1100
	o := r.plain()
	r.queue(o, notices(ids("n", many), "")...)
	r.exec(`UPDATE oncekit_outbox SET stage = 'waiting', state = 'parked', refused = true`)
	r.changed(many)(o.RetryAll(r.ctx, kit.Filter{}))
	r.EqualValues(many, r.stats(o).Pending)

	r.refusing.Store(true)
	r.NoError(o.RunOnce(r.ctx))
	r.refusing.Store(false)
	r.changed(int(r.stats(o).Failing))(o.RetryAll(r.ctx, kit.Filter{State: kit.StateFailing}))
	r.NoError(o.RunOnce(r.ctx))
	r.Len(r.notified(), many, "retrying what fails ends the wait for a probe")
}

func (r *rig) rowsOfAccounts() []string {
	return r.column(`SELECT coalesce((SELECT name FROM oncekit_outbox_accounts WHERE id = account), 'orphan') FROM oncekit_outbox
		UNION SELECT 'name' FROM oncekit_outbox_names UNION SELECT name FROM oncekit_outbox_accounts`)
}

func eraseLeavesNoRowWhileAnotherReplicaWorks(r *rig) {
	busy, eraser := r.saving(), r.open(doolae.OutboxConfig{})
	r.NoError(busy.Add(r.ctx, doolae.Account{Name: "other", Client: r.client(otherKey)}))
	r.queue(busy, doolae.Write{Account: "other", ID: "kept", Call: bill("a").Call})
	r.exec(`INSERT INTO oncekit_outbox_names SELECT id, 'booking/1', '1' FROM oncekit_outbox_accounts WHERE name = 'home'`)
	stop := r.run(busy)
	var queueing sync.WaitGroup
	refusals := make([]error, 3)
	for w := range refusals {
		queueing.Go(func() {
			for i := 0; refusals[w] == nil; i++ {
				refusals[w] = queueAll(r.ctx, busy, notice(strconv.Itoa(3*i+w), strconv.Itoa(i%5)))
			}
		})
	}
	r.eventually(func() bool { return len(r.results()) > 10 })
	r.NoError(eraser.Erase(r.ctx, home))
	r.Equal([]string{"other"}, r.rowsOfAccounts())
	queueing.Wait()
	stop()

	for _, err := range refusals {
		r.ErrorIs(err, doolae.ErrUnknownAccount)
	}
	r.Equal([]string{"other"}, r.rowsOfAccounts())
	r.Equal("other", r.stats(busy).Account)
	again := r.plain()
	r.queue(again, notice("anew", ""))
	r.NoError(again.Drain(r.ctx))
	r.Contains(r.notified(), "anew")
}

func eraseWaitsForATransactionThatHasQueued(r *rig) {
	r.needPostgres()
	o, eraser := r.plain(), r.plain()
	open, older := r.begin(sql.LevelDefault), r.begin(sql.LevelRepeatableRead)
	r.NoError(o.Queue(r.ctx, open, notice("open", "lane")))
	r.NoError(note(r.ctx, older, "older", "began"))
	impatient, cancel := context.WithTimeout(r.ctx, 200*time.Millisecond)
	defer cancel()
	r.Error(eraser.Erase(impatient, home))

	r.NoError(open.Commit())
	r.NoError(eraser.Erase(r.ctx, home))
	r.ErrorIs(o.Queue(r.ctx, older, notice("older", "")), doolae.ErrUnknownAccount)
	r.NoError(older.Commit())
	r.Empty(r.rowsOfAccounts())
}

func accountThatARestoreLostGoesOnWorking(r *rig) {
	web, worker := r.plain(), r.plain()
	restore := func() { r.exec(`DELETE FROM oncekit_outbox`, `DELETE FROM oncekit_outbox_accounts`) }
	restore()
	r.queue(web, notice("a", ""))
	r.NoError(worker.RunOnce(r.ctx))
	r.Equal([]string{"a"}, r.notified())

	restore()
	r.NoError(worker.RunOnce(r.ctx))
	r.Equal(kit.Stats{Account: home}, r.stats(worker))

	restore()
	r.queue(r.plain(), notice("b", "")) // A new replica adds it under another id.
	r.queue(web, notice("c", ""))
	r.NoError(worker.RunOnce(r.ctx))
	r.Equal([]string{"a", "b", "c"}, sorted(r.notified()))
}

func erasedAccountIsNotRestored(r *rig) {
	var older *sql.Tx
	eraser := r.open(doolae.OutboxConfig{})
	if r.database.Postgres { // Its snapshot shows neither the account nor its erasure.
		older = r.begin(sql.LevelRepeatableRead)
		r.NoError(note(r.ctx, older, "older", "began"))
	}
	o := r.plain()
	r.NoError(eraser.Erase(r.ctx, home))
	if older != nil {
		r.ErrorIs(o.Queue(r.ctx, older, notice("a", "")), doolae.ErrUnknownAccount)
		r.NoError(older.Commit())
	}
	for range 2 {
		r.ErrorIs(queueAll(r.ctx, o, notice("a", "")), doolae.ErrUnknownAccount)
		r.NoError(o.RunOnce(r.ctx))
	}
	r.Empty(r.rowsOfAccounts())
}
