package outboxtest

import (
	"context"
	"database/sql"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/kit"
)

var laneTests = []func(*rig){
	laneGoesInCommitOrder, crossedLanesNeitherDeadlockNorFailToSerialize, replicasKeepLanesInOrderAndWithinTheLimit,
	writeInDoubtHoldsOnlyItsLane, refusalLetsItsLaneGoOn, frozenReplicaLosesTheAccountAndDoublesNothing,
	failoverToALaggingStandbySendsNothingTwice, longBlockedLaneHidesNoOther, replicaThatHasLostItsLeaseSendsNoMore,
}

func laneGoesInCommitOrder(r *rig) {
	r.needPostgres()
	a, b := r.plain(), r.plain()
	var want []string
	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		early, late := r.begin(level), r.begin(level)
		name := level.String()
		r.NoError(a.Queue(r.ctx, early, notice("began first "+name, "lane")))
		r.NoError(b.Queue(r.ctx, late, notice("began last "+name, "lane")))
		r.NoError(a.Queue(r.ctx, early, notice("its second "+name, "lane")))
		r.NoError(late.Commit())
		r.NoError(early.Commit())
		want = append(want, "began last "+name, "began first "+name, "its second "+name)
	}
	r.run(a)
	r.run(b)
	r.eventually(func() bool { return r.stats(a).Pending == 0 })
	r.Equal(want, r.notified())
}

func crossedLanesNeitherDeadlockNorFailToSerialize(r *rig) {
	r.needPostgres()
	o := r.plain()
	one, two := r.begin(sql.LevelSerializable), r.begin(sql.LevelSerializable)
	r.NoError(o.Queue(r.ctx, one, notice("a1", "a")))
	r.NoError(o.Queue(r.ctx, two, notice("b2", "b")))
	r.NoError(o.Queue(r.ctx, one, notice("b1", "b")))
	r.NoError(o.Queue(r.ctx, two, notice("a2", "a")))
	r.NoError(two.Commit())
	r.NoError(o.Drain(r.ctx), "an open transaction holds up no lane")
	r.Equal([]string{"a2", "b2"}, sorted(r.notified()))
	r.NoError(one.Commit())
	r.NoError(o.Drain(r.ctx))
	r.Len(r.notified(), 4)
}

func inLane(all []string, lane string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(id string) bool { return !strings.HasPrefix(id, lane) })
}

func replicasKeepLanesInOrderAndWithinTheLimit(r *rig) {
	var now, most atomic.Int64
	count := func(*http.Request) {
		defer now.Add(-1)
		if n := now.Add(1); n > most.Load() {
			most.Store(n)
		}
		time.Sleep(time.Millisecond)
	}
	r.onReply.Store(&count)
	cfg := doolae.OutboxConfig{OnResult: save, Options: doolae.OutboxOptions{Concurrency: 3, PollInterval: 5 * time.Millisecond}}
	replicas := []*doolae.Outbox{r.outbox(cfg), r.outbox(cfg)}
	r.run(replicas[0])
	r.run(replicas[1])
	lanes := ids("lane", 10)
	for i := range 10 {
		r.queue(replicas[i%2], each(lanes, func(lane string) doolae.Write { return notice(ids(lane, 10)[i], lane) })...)
	}
	r.eventually(func() bool { return len(r.results()) == 100 })

	for _, lane := range lanes {
		r.Equal(ids(lane, 10), inLane(r.notified(), lane))
		r.IsIncreasing(inLane(r.results(), lane))
	}
	r.Len(r.fake.Requests(), 100)
	r.LessOrEqual(most.Load(), int64(3))
}

func writeInDoubtHoldsOnlyItsLane(r *rig) {
	o := r.saving()
	r.leaveInDoubt(o, notice("a1", "a"), doolaetest.DropAfterCommit)
	r.queue(o, notice("a2", "a"), notice("b1", "b"))
	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{"a1", "b1"}, r.notified())

	r.changed(1)(o.Resolve(r.ctx, kit.Filter{}, true))
	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{"a1", "b1", "a2"}, r.notified())
	r.Equal([]string{"b1 sent", "a1 confirmed", "a2 sent"}, r.results())
}

func refusalLetsItsLaneGoOn(r *rig) {
	o := r.plain()
	refused := bill("a")
	refused.Lane = "lane"
	r.fake.RefuseRoom("a")
	r.queue(o, refused, notice("next", "lane"))
	r.ErrorIs(o.Drain(r.ctx), doolae.ErrNotFound)
	r.Equal([]string{"next"}, r.notified())
	r.Equal(kit.Stats{Account: home, Parked: 1}, r.stats(o))

	r.fake.AcceptRoom("a")
	r.queue(o, notice("before the retry", "lane"))
	r.NoError(o.Retry(r.ctx, r.item(o, "a").ID))
	r.NoError(o.Drain(r.ctx), "a retry has a new key, under which no refusal is stored")
	r.Equal("/v1/bills", r.fake.Requests()[3].Path, "it joins the end of its lane")
	r.Len(r.fake.Records(doolaetest.Bills), 1)
}

// lapseLeases stands in for the seconds after which a silent replica's leases end.
func (r *rig) lapseLeases(o kit.Runner) {
	r.NoError(o.Tx(r.ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE oncekit_outbox_accounts SET owner = 0, lease = 0`)
		return err
	}))
}

func frozenReplicaLosesTheAccountAndDoublesNothing(r *rig) {
	frozen, other := r.saving(), r.saving()
	held, release := r.holdReplies("/v1/messages")
	r.queue(frozen, doolae.Write{Account: home, ID: "a0", Lane: "a", Call: doolae.CreateMessage(struct{}{})}, notice("a1", "a"), notice("a2", "a"))
	stop := r.run(frozen)
	r.await(held)
	r.NoError(other.RunOnce(r.ctx))
	r.Len(r.fake.Requests(), 1, "while the lease lasts, no other replica sends")

	frozen.Remove(home)
	r.onReply.Store(nil)
	r.lapseLeases(other)
	r.NoError(other.Drain(r.ctx))
	release()
	stop()

	r.Equal([]string{"a0 sent", "a1 sent", "a2 sent"}, r.results())
	r.Len(r.fake.Records(doolaetest.Messages), 1)
	r.Equal(kit.Stats{Account: home}, r.stats(other))
}

func failoverToALaggingStandbySendsNothingTwice(r *rig) {
	o := r.saving()
	old, fresh := ids("old", 30), ids("new", 30)
	r.queue(o, notices(old[:15], "lane")...)
	r.queue(o, notices(old[15:], "")...)
	r.exec(`CREATE TABLE standby AS SELECT * FROM oncekit_outbox`)
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.StoredRateLimit, Skip: 3})
	r.settle(o)
	r.queue(o, notice("lost", ""))
	lost := r.item(o, "lost").ID

	r.clock.Advance(22 * time.Hour)
	r.exec(`DELETE FROM oncekit_outbox`, `DELETE FROM results`, `INSERT INTO oncekit_outbox SELECT * FROM standby ORDER BY id`)
	r.queue(o, notices(fresh, "")...)
	r.Greater(r.item(o, fresh[0]).ID, lost, "no id is given out again")
	r.settle(o)

	r.Equal(slices.Concat(fresh, old), sorted(r.notified()))
	r.Len(r.results(), 60)
}

// The lane is longer than one review takes.
func longBlockedLaneHidesNoOther(r *rig) {
	o := r.plain()
	r.leaveInDoubt(o, notice("head", "blocked"), doolaetest.Drop)
	r.queue(o, append(notices(ids("blocked", 1100), "blocked"), notices(ids("free", 3), "free")...)...)
	r.NoError(o.Drain(r.ctx))
	r.Equal(ids("free", 3), r.notified())
	r.EqualValues(1100, r.stats(o).Pending)
}

func replicaThatHasLostItsLeaseSendsNoMore(r *rig) {
	o := r.outbox(doolae.OutboxConfig{Options: doolae.OutboxOptions{Concurrency: 1}})
	r.queue(o, notices(ids("n", 3), "")...)
	held, release := r.holdReplies("/")
	ended := make(chan error)
	go func() { ended <- o.RunOnce(r.ctx) }()
	r.await(held)
	r.NoError(o.Tx(r.ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE oncekit_outbox_accounts SET owner = 2, lease = 2 * lease`)
		return err
	}))
	release()
	r.NoError(<-ended)
	r.Len(r.fake.Requests(), 1)
}
