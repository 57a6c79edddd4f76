package outboxtest

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/kit"
)

var queueTests = []func(*rig){
	onlyACommittedWriteIsSent, refusalByQueueLeavesTheTransactionUsable, repeatedIDDoesNothing,
	refusedOrDiscardedIDTakesANewRequest, repeatThatTheSnapshotCannotSeeSpoilsNothing, everyCallSendsWhatTheClientWould,
	lostDatabaseResendsUnderTheSameKey, finishedWriteKeepsNoBody, textStaysText, correctionFollowsTheDiscardOfItsParkedOriginal,
}

func onlyACommittedWriteIsSent(r *rig) {
	o := r.saving()
	undone := r.begin(sql.LevelDefault)
	r.NoError(o.Queue(r.ctx, undone, notice("undone", "a")))
	r.NoError(undone.Rollback())
	kept := r.begin(sql.LevelDefault)
	r.NoError(o.Queue(r.ctx, kept, notice("kept", "a")))
	r.NoError(kept.Commit())

	r.NoError(o.Drain(r.ctx))
	r.NoError(o.Drain(r.ctx))

	r.Equal([]string{"kept"}, r.notified())
	r.Len(r.fake.Requests(), 1)
	r.Equal([]string{"kept sent"}, r.results())
	r.Equal(kit.Stats{Account: home}, r.stats(o))
}

func refusalByQueueLeavesTheTransactionUsable(r *rig) {
	o := r.plain()
	with := func(call doolae.Call) doolae.Write { return doolae.Write{Account: home, ID: "x", Call: call} }
	tx := r.begin(sql.LevelDefault)
	r.NoError(o.Queue(r.ctx, tx, notice("first", "")))
	for _, c := range []struct {
		write doolae.Write
		is    error
		text  string
	}{
		{doolae.Write{Account: "nobody", ID: "x", Call: notice("x", "").Call}, doolae.ErrUnknownAccount, `"nobody"`},
		{with(doolae.CreateBill(doolae.BillParams{RoomID: "room_1"})), doolae.ErrInvalidRequest, "Month"},
		{with(doolae.CreateTenant("", struct{}{})), doolae.ErrInvalidRequest, "room id"},
		{with(doolae.CreateMessage(map[string]string{"text": strings.Repeat("x", 1<<20)})), doolae.ErrTooLarge, "1048576"},
		{with(doolae.Do(http.MethodGet, "/v1/bills", nil)), doolae.ErrInvalidRequest, "GET"},
		{with(doolae.Do(http.MethodDelete, "/v1/bills/\x00", nil)), doolae.ErrInvalidRequest, "path"},
		{with(doolae.Call{}), doolae.ErrInvalidRequest, "Call"},
		{notice("", ""), doolae.ErrInvalidRequest, "ID is empty"},
		{notice("a\x00b", ""), doolae.ErrInvalidRequest, "control character"},
		{notice("x", strings.Repeat("l", 513)), doolae.ErrInvalidRequest, "lane is longer than 512"},
		{doolae.Write{Account: home, ID: "first", Call: notice("other", "").Call}, doolae.ErrIDReused, `"first"`},
	} {
		err := o.Queue(r.ctx, tx, c.write)
		r.ErrorIs(err, c.is)
		r.ErrorContains(err, c.text)
	}
	r.ErrorContains(o.Queue(r.ctx, r.db, notice("x", "")), "not a transaction")
	r.NoError(o.Queue(r.ctx, tx, notice("last", "")))
	r.NoError(tx.Commit())

	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{"first", "last"}, sorted(r.notified()))
}

func repeatedIDDoesNothing(r *rig) {
	o := r.saving()
	r.queue(o, notice("a", "lane"), notice("a", "lane"))
	for range 2 {
		r.NoError(o.RunOnce(r.ctx))
		r.clock.Advance(14 * 24 * time.Hour)
		r.queue(o, notice("a", "lane"))
		r.ErrorIs(queueAll(r.ctx, o, doolae.Write{Account: home, ID: "a", Call: notice("b", "").Call}), doolae.ErrIDReused)
	}
	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{"a sent"}, r.results())

	r.clock.Advance(3 * 24 * time.Hour)
	r.NoError(o.RunOnce(r.ctx))
	r.Empty(r.column(`SELECT ref FROM oncekit_outbox`), "the retention has passed")
}

func refusedOrDiscardedIDTakesANewRequest(r *rig) {
	o := r.plain()
	forRoom := func(room string) doolae.Write {
		return doolae.Write{Account: home, ID: "bill", Lane: "l", Call: bill(room).Call}
	}
	r.fake.RefuseRoom("a")
	r.fake.RefuseRoom("b")
	r.queue(o, forRoom("a"))
	r.ErrorIs(o.Drain(r.ctx), doolae.ErrNotFound)
	r.queue(o, forRoom("a"))
	r.NoError(o.Drain(r.ctx), "the same request does nothing")

	r.queue(o, forRoom("b"))
	r.ErrorIs(o.Drain(r.ctx), doolae.ErrNotFound, "it has a key of its own")
	r.changed(1)(o.DiscardAll(r.ctx, kit.Filter{}))
	r.queue(o, forRoom("c"))
	r.NoError(o.Drain(r.ctx))

	items, err := o.Lookup(r.ctx, home, "bill")
	r.NoError(err)
	r.Len(items, 3)
	r.Equal([]kit.State{kit.StateSent, kit.StateDiscarded, kit.StateRefused}, []kit.State{items[0].State, items[1].State, items[2].State})
	r.Len(r.fake.Records(doolaetest.Bills), 1)
}

func repeatThatTheSnapshotCannotSeeSpoilsNothing(r *rig) {
	r.needPostgres()
	o := r.plain()
	var want []string
	for _, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelSerializable} {
		seen, unseen, own := "seen "+level.String(), "unseen "+level.String(), "own "+level.String()
		r.queue(o, notice(seen, ""))
		tx := r.begin(level)
		r.NoError(note(r.ctx, tx, own, "began"))
		r.queue(o, notice(unseen, ""))
		r.NoError(o.Drain(r.ctx))

		r.NoError(o.Queue(r.ctx, tx, notice(seen, "")))
		r.NoError(o.Queue(r.ctx, tx, notice(unseen, "")))
		r.ErrorIs(o.Queue(r.ctx, tx, doolae.Write{Account: home, ID: unseen, Call: bill("a").Call}), doolae.ErrIDReused)
		r.NoError(o.Queue(r.ctx, tx, notice(own, "lane")))
		r.NoError(tx.Commit())
		want = append(want, seen, unseen, own)
	}
	r.NoError(o.Drain(r.ctx))
	r.ElementsMatch(want, r.notified())
}

func everyCallSendsWhatTheClientWould(r *rig) {
	objects := make(chan doolae.Object, 9)
	o := r.outbox(doolae.OutboxConfig{OnResult: func(_ context.Context, _ *sql.Tx, result doolae.Result) error {
		objects <- result.Object
		return result.Err
	}})
	fields, month := map[string]string{"number": "1", "b": "<ข>"}, doolae.MonthOf(r.clock.Now())
	billed, reading := doolae.BillParams{RoomID: "r", Month: month, Extra: fields}, doolae.MeterReadingParams{RoomID: "r", Month: month, Extra: fields}
	for i, call := range []doolae.Call{
		doolae.CreateBill(billed), doolae.CreateMeterReading(reading), doolae.CreateProperty(fields), doolae.CreateRoom("p/1", fields),
		doolae.CreateTenant("r", fields), doolae.CreateNotification(fields), doolae.CreateMessage(fields),
	} {
		r.queue(o, doolae.Write{Account: home, ID: ids("", 7)[i], Lane: "all", Call: call})
	}
	r.NoError(o.Drain(r.ctx))
	c := r.client(otherKey)
	failure := func(_ doolae.Object, err error) error { return err }
	r.NoError(errors.Join(
		failure(c.Bills.Create(r.ctx, billed)), failure(c.MeterReadings.Create(r.ctx, reading)), failure(c.Properties.Create(r.ctx, fields)),
		failure(c.Rooms.Create(r.ctx, "p/1", fields)), failure(c.Tenants.Create(r.ctx, "r", fields)),
		failure(c.Notifications.Create(r.ctx, fields)), failure(c.Messages.Create(r.ctx, fields))))
	requests := r.fake.Requests()
	r.Len(requests, 14)
	for i, queued := range requests[:7] {
		r.Equal(requests[7+i].Path+string(requests[7+i].Body), queued.Path+string(queued.Body))
		r.NotEmpty((<-objects).ID)
	}

	made := r.fake.Records(doolaetest.Bills)[0].ID
	r.queue(o, doolae.Write{Account: home, ID: "patch", Lane: "all", Call: doolae.Do(http.MethodPatch, "/v1/bills/"+made, fields)},
		doolae.Write{Account: home, ID: "delete", Lane: "all", Call: doolae.Do(http.MethodDelete, "/v1/bills/"+made, nil)})
	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{made, ""}, []string{(<-objects).ID, (<-objects).ID})
	r.Len(r.fake.Records(doolaetest.Bills), 1)
}

func lostDatabaseResendsUnderTheSameKey(r *rig) {
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.StoredRateLimit})
	for range 2 {
		o := r.plain()
		r.queue(o, notice("a", ""))
		r.settle(o)
		r.Equal(kit.StateSent, r.item(o, "a").State)
		r.exec(`DELETE FROM oncekit_outbox`, `DELETE FROM oncekit_outbox_accounts`)
	}
	r.Equal([]string{"a"}, r.notified())
	r.Equal("2dd7951d-782c-5afb-b1f9-b3b4795ca491", r.fake.Requests()[0].Header.Get("Idempotency-Key"), "keys are the same in every release")
}

func finishedWriteKeepsNoBody(r *rig) {
	o := r.saving()
	r.fake.RefuseRoom("b")
	r.queue(o, bill("a"), bill("b"), notice("c", "lane"))
	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{"0", "0", "0"}, r.column(`SELECT length(body) + length(reply) + length(path) FROM oncekit_outbox`))
}

func textStaysText(r *rig) {
	o := r.saving()
	odd := []string{`'); DROP TABLE results; --`, `{"a",\b}`, "ห้อง ๑", " padded ", "NULL", "007", "$1 ?1 %_"}
	for _, id := range odd {
		r.queue(o, notice(id, id), notice(id+"2", id))
	}
	r.NoError(o.Drain(r.ctx))
	r.Len(r.results(), 2*len(odd))
	for _, id := range odd {
		r.Equal(kit.StateSent, r.item(o, id).State)
	}
	r.changed(0)(o.Count(r.ctx, kit.Filter{Reason: "\x00\xff%", Type: "'"}))
}

func correctionFollowsTheDiscardOfItsParkedOriginal(r *rig) {
	o := r.outbox(doolae.OutboxConfig{OnResult: func(_ context.Context, _ *sql.Tx, result doolae.Result) error {
		if result.Err != nil {
			return doolae.Park(result.Err)
		}
		return nil
	}})
	r.queue(o, bill("a"))
	r.NoError(o.Drain(r.ctx))
	r.queue(o, doolae.Write{Account: home, ID: "second", Lane: "a", Call: bill("a").Call})
	r.Error(o.Drain(r.ctx))
	parked := r.item(o, "second")
	r.queue(o, notice("second", "a"))
	r.NoError(o.Drain(r.ctx))
	r.Empty(r.notified())

	r.NoError(o.Discard(r.ctx, parked.ID))
	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{"second"}, r.notified())
}
