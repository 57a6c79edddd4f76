package outboxtest

import (
	"context"
	"database/sql"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/kit"
)

var outageTests = []func(*rig){
	twoDaysOfRefusedConnectionsNeedNobody, twoDaysOfBadGatewaysLeaveFewInDoubt, billsNeedNobodyAfterTwoDaysOfBadGateways,
	successorKeyIsRememberedAndHasItsOwnDay, oneAccountsOutageDelaysNoOther, retryAfterHoldsTheAccountOnEveryReplica,
	revokedKeyFailsNothing, writeThatAlwaysFailsHoldsUpNoOther, keyInProgressIsWaitedOut, keyIsTrustedFor23Hours,
	keyThatAnotherRequestUsedNeedsAPerson, existsIsASuccessOnlyAfterTheKeyHasExpired, replicasThatDieInAnOutageLeaveFewInDoubt,
	proxysPageRefusesNothing, fewWritesThatAlwaysFailDelayAnotherByASecond,
}

// endure lets two days go by, with a replica that starts afresh every four hours.
func (r *rig) endure() {
	for range 12 {
		o := r.outbox(doolae.OutboxConfig{DB: r.db})
		for range 8 {
			r.NoError(o.RunOnce(r.ctx))
			r.clock.Advance(30 * time.Minute)
		}
	}
}

func twoDaysOfRefusedConnectionsNeedNobody(r *rig) {
	o := r.plain()
	r.refusing.Store(true)
	r.queue(o, append(notices(ids("n", 1000), ""), each(ids("room", 50), bill)...)...)
	r.endure()
	r.Contains(r.stats(o).Outage, "refused")
	r.refusing.Store(false)

	r.NoError(o.RunOnce(r.ctx))
	r.Equal(ids("n", 1000), sorted(r.notified()))
	r.Len(r.fake.Records(doolaetest.Bills), 50)
	r.Equal(kit.Stats{Account: home}, r.stats(o))
}

func twoDaysOfBadGatewaysLeaveFewInDoubt(r *rig) {
	o := r.plain()
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerErrorAfterCommit, Skip: 100, Times: -1})
	r.queue(o, notices(ids("n", 1000), "")...)
	r.endure()
	r.fake.ClearFaults()
	r.settle(o)

	r.Equal(ids("n", 1000), sorted(r.notified()))
	stats := r.stats(o)
	r.Zero(stats.Pending)
	r.Positive(stats.InDoubt)
	r.LessOrEqual(stats.InDoubt, int64(16))
	r.t.Log("in doubt:", stats.InDoubt)
}

func billsNeedNobodyAfterTwoDaysOfBadGateways(r *rig) {
	o := r.saving()
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerErrorAfterCommit, Times: 20}, doolaetest.Fault{Kind: doolaetest.ServerError, Times: -1})
	r.queue(o, each(ids("room", 200), bill)...)
	r.endure()
	r.fake.ClearFaults()
	r.NoError(o.Drain(r.ctx))

	r.Len(r.fake.Records(doolaetest.Bills), 200)
	r.Len(r.results(), 200)
	r.Equal([]string{"existed", "sent"}, r.column(`SELECT DISTINCT outcome FROM results ORDER BY 1`))
	r.Equal(kit.Stats{Account: home}, r.stats(o))
}

func successorKeyIsRememberedAndHasItsOwnDay(r *rig) {
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerError}, doolaetest.Fault{Kind: doolaetest.StoredRateLimit})
	o := r.plain()
	r.queue(o, notice("a", ""))
	r.Error(o.Drain(r.ctx))
	r.ErrorIs(o.Drain(r.ctx), doolae.ErrRateLimited)
	r.clock.Advance(20 * time.Hour)
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.DropAfterCommit, Skip: 1})
	r.Error(o.Drain(r.ctx))
	r.Equal([]string{"a"}, r.notified())

	r.clock.Advance(20 * time.Hour) // The first key has expired, and would run the write again.
	r.NoError(r.plain().Drain(r.ctx))
	r.Equal([]string{"a"}, r.notified())
	r.Equal(kit.StateSent, r.item(o, "a").State)
}

func oneAccountsOutageDelaysNoOther(r *rig) {
	o := r.saving()
	r.NoError(o.Add(r.ctx, doolae.Account{Name: "hanging", Client: r.client(otherKey)}))
	r.NoError(o.Add(r.ctx, doolae.Account{Name: "revoked", Client: r.client("wrong-key")}))
	held, release := r.holdReplies("/v1/messages")
	for _, account := range []string{"hanging", "revoked"} {
		r.queue(o, each(ids("m", 40), func(id string) doolae.Write {
			return doolae.Write{Account: account, ID: id, Call: doolae.CreateMessage(struct{}{})}
		})...)
	}
	r.run(o)
	defer release()
	r.await(held)

	r.queue(o, notices(ids("n", 40), "lane")...)
	r.eventually(func() bool { return len(r.results()) >= 40 })
	r.Equal(ids("n", 40), r.notified())
	r.Len(r.results(), 40)
}

func retryAfterHoldsTheAccountOnEveryReplica(r *rig) {
	o := r.plain()
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.RateLimit, RetryAfter: time.Hour})
	r.queue(o, notice("first", ""))
	r.NoError(o.RunOnce(r.ctx))
	r.queue(o, notices(ids("n", 20), "")...)
	r.clock.Advance(59 * time.Minute)
	r.NoError(r.plain().RunOnce(r.ctx))
	r.Len(r.fake.Requests(), 1)

	r.clock.Advance(2 * time.Minute)
	r.NoError(r.plain().RunOnce(r.ctx))
	r.Len(r.notified(), 21)
}

func revokedKeyFailsNothing(r *rig) {
	o := r.saving()
	r.NoError(o.Add(r.ctx, doolae.Account{Name: home, Client: r.client("revoked-key")}))
	r.queue(o, notices(ids("n", 30), "")...)
	for range 5 {
		r.ErrorContains(o.Drain(r.ctx), "401")
		r.clock.Advance(24 * time.Hour)
	}
	r.Less(len(r.fake.Requests()), 15, "one write probes")
	r.NotContains(r.stats(o).Outage, "revoked-key")

	r.NoError(o.Add(r.ctx, doolae.Account{Name: home, Client: r.client(r.fake.APIKey)}))
	r.NoError(o.Drain(r.ctx))
	r.Equal(ids("n", 30), sorted(r.notified()))
}

func writeThatAlwaysFailsHoldsUpNoOther(r *rig) {
	o := r.plain()
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerError, Status: http.StatusInternalServerError, Path: "/v1/bills", Times: -1})
	r.queue(o, bill("poison"))
	for _, id := range ids("n", 5) {
		for range 5 {
			r.clock.Advance(time.Minute)
			r.NoError(o.RunOnce(r.ctx))
		}
		r.queue(o, notice(id, ""))
		r.NoError(o.RunOnce(r.ctx))
		r.Contains(r.notified(), id)
	}
	r.Equal(kit.StateFailing, r.item(o, "poison").State)
}

func keyInProgressIsWaitedOut(r *rig) {
	o := r.plain()
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.Stall})
	r.queue(o, notice("a", ""))
	r.Error(o.Drain(r.ctx))
	r.ErrorIs(o.Drain(r.ctx), doolae.ErrInProgress)
	r.Empty(r.stats(o).Outage)
	r.clock.Advance(61 * time.Second)
	r.NoError(o.RunOnce(r.ctx))
	r.Equal([]string{"a"}, r.notified())
}

func keyIsTrustedFor23Hours(r *rig) {
	o := r.plain()
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerErrorAfterCommit, Times: 2})
	r.queue(o, notice("a", ""))
	r.Error(o.Drain(r.ctx))
	r.clock.Advance(23*time.Hour - time.Minute)
	r.ErrorContains(o.Drain(r.ctx), "failing")
	r.clock.Advance(time.Minute) // A retry does not renew the key.
	r.ErrorContains(o.Drain(r.ctx), "in doubt")
	r.Len(r.fake.Requests(), 2)
}

func keyThatAnotherRequestUsedNeedsAPerson(r *rig) {
	o := r.plain()
	r.queue(o, notice("a", ""))
	r.NoError(o.Drain(r.ctx))
	r.exec(`DELETE FROM oncekit_outbox`)
	r.queue(o, doolae.Write{Account: home, ID: "a", Call: notice("b", "").Call})
	r.ErrorIs(o.Drain(r.ctx), doolae.ErrKeyReused)

	r.changed(1)(o.Resolve(r.ctx, kit.Filter{}, false))
	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{"a", "b"}, r.notified())
}

func existsIsASuccessOnlyAfterTheKeyHasExpired(r *rig) {
	var results []doolae.Result
	o := r.outbox(doolae.OutboxConfig{OnResult: func(_ context.Context, _ *sql.Tx, result doolae.Result) error {
		results = append(results, result)
		return nil
	}})
	reading := doolae.CreateMeterReading(doolae.MeterReadingParams{RoomID: "a", Month: doolae.MonthOf(r.clock.Now())})
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.DropAfterCommit})
	r.queue(o, doolae.Write{Account: home, ID: "ours", Lane: "a", Call: reading}, doolae.Write{Account: home, ID: "second", Lane: "a", Call: reading})
	r.Error(o.Drain(r.ctx))
	r.clock.Advance(25 * time.Hour)
	r.NoError(o.Drain(r.ctx))

	made := r.fake.Records(doolaetest.MeterReadings)
	r.Len(made, 1)
	r.Len(results, 2)
	r.Equal(doolae.Result{Account: home, ID: "ours", Object: doolae.Object{ID: made[0].ID}, Existed: true}, results[0])
	r.ErrorIs(results[1].Err, doolae.ErrResourceExists)
	r.ErrorIs(results[1].Err, doolae.ErrNoWork)
	r.False(results[1].Existed)
}

// Each replica dies before it can record that DOOLAE is failing.
func replicasThatDieInAnOutageLeaveFewInDoubt(r *rig) {
	o := r.plain()
	r.queue(o, notices(ids("n", 100), "")...)
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerErrorAfterCommit, Times: -1})
	for range 6 {
		pool := r.database.Open(r.t)
		die := func(*http.Request) { _ = pool.Close() }
		r.onReply.Store(&die)
		_ = r.outbox(doolae.OutboxConfig{DB: pool}).RunOnce(r.ctx)
		r.lapseLeases(o)
		r.clock.Advance(24 * time.Hour)
	}
	r.onReply.Store(nil)
	r.fake.ClearFaults()
	r.settle(o)

	r.Equal(ids("n", 100), sorted(r.notified()))
	r.LessOrEqual(r.stats(o).InDoubt, int64(16))
}

func proxysPageRefusesNothing(r *rig) {
	o := r.saving()
	r.queue(o, notices(ids("n", 20), "")...)
	for _, status := range []int{http.StatusNotFound, http.StatusBadRequest} {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "<html>default backend</html>", status)
		}))
		r.t.Cleanup(proxy.Close)
		client, err := doolae.NewClient(doolae.Config{APIKey: r.fake.APIKey, BaseURL: proxy.URL, Clock: r.clock})
		r.NoError(err)
		r.NoError(o.Add(r.ctx, doolae.Account{Name: home, Client: client}))
		r.Error(o.Drain(r.ctx))
		r.Contains(r.stats(o).Outage, strconv.Itoa(status))
		r.Empty(r.results())
	}
	r.NoError(r.saving().Drain(r.ctx))
	r.Equal(ids("n", 20), sorted(r.notified()))
}

func fewWritesThatAlwaysFailDelayAnotherByASecond(r *rig) {
	o := r.plain()
	for _, status := range []int{http.StatusInternalServerError, http.StatusForbidden} {
		name := strconv.Itoa(status)
		r.fake.ClearFaults()
		r.fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerError, Status: status, Path: "/v1/messages", Times: -1})
		aSecondPasses := func() {
			r.clock.Advance(time.Second)
			r.NoError(o.RunOnce(r.ctx))
		}
		for _, id := range ids(name, 10) {
			r.queue(o, doolae.Write{Account: home, ID: id, Call: doolae.CreateMessage(struct{}{})})
			aSecondPasses()
		}
		for range 15 {
			aSecondPasses()
		}
		r.queue(o, notice(name, ""))
		aSecondPasses()
		r.Contains(r.notified(), name)
		r.changed(10)(o.DiscardAll(r.ctx, kit.Filter{State: kit.StateFailing}))
	}
}
