package outboxtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/kit"
)

var runTests = []func(*rig){
	commitWakesRunWithNoPoll, runOnceObeysBackoffAndItsDeadline, stoppingLeavesNothingUnderWay, poolOfOneConnectionWorks,
	accountsComeFromTheUsersOwnList, observerFollowsAWriteAcrossARestart, runOutlastsAFailingDatabase,
}

func commitWakesRunWithNoPoll(r *rig) {
	o := r.outbox(doolae.OutboxConfig{DB: r.db, Options: doolae.OutboxOptions{PollInterval: time.Hour}})
	r.queue(o, notice("before", ""))
	r.run(o)
	for i, id := range ids("n", 2) {
		r.eventually(func() bool { return r.stats(o).Pending == 0 })
		tx := r.begin(sql.LevelDefault)
		r.NoError(o.Queue(r.ctx, tx, notice(id, "lane")))
		time.Sleep(time.Duration(i) * 300 * time.Millisecond) // longer than a commit is looked for
		r.NoError(tx.Commit())
		r.eventually(func() bool { return len(r.notified()) == i+2 })
	}
}

func runOnceObeysBackoffAndItsDeadline(r *rig) {
	o := r.plain()
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerError}, doolaetest.Fault{Kind: doolaetest.Hang})
	r.queue(o, notice("a", ""))
	r.NoError(o.RunOnce(r.ctx))
	r.NoError(o.RunOnce(r.ctx))
	r.Len(r.fake.Requests(), 1)
	r.True(r.item(o, "a").NextAt.After(r.clock.Now()))

	r.clock.Advance(time.Second)
	ctx, cancel := context.WithCancel(r.ctx)
	ended := make(chan error)
	go func() { ended <- o.RunOnce(ctx) }()
	r.eventually(func() bool { return len(r.fake.Requests()) == 2 })
	began := time.Now()
	cancel()
	r.ErrorIs(<-ended, context.Canceled)
	r.Less(time.Since(began), 20*time.Second, "it does not wait for the request's own time-out")
	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{"a"}, r.notified())
}

func stoppingLeavesNothingUnderWay(r *rig) {
	o := r.plain()
	r.queue(o, notices(ids("n", 300), "")...)
	stop := r.run(o)
	r.eventually(func() bool { return len(r.notified()) > 20 })
	stop()

	r.clock.Advance(25 * time.Hour)
	r.NoError(r.plain().RunOnce(r.ctx))
	r.Equal(ids("n", 300), sorted(r.notified()))
	r.Equal(kit.Stats{Account: home}, r.stats(o))
}

func poolOfOneConnectionWorks(r *rig) {
	pool := r.database.Open(r.t)
	pool.SetMaxOpenConns(1)
	o := r.outbox(doolae.OutboxConfig{DB: pool, OnResult: save})
	r.run(o)
	r.queue(o, append(notices(ids("a", 10), "lane"), notices(ids("b", 30), "")...)...)
	r.eventually(func() bool { return len(r.results()) == 40 })
}

func accountsComeFromTheUsersOwnList(r *rig) {
	var listed atomic.Pointer[[]doolae.Account]
	cfg := doolae.OutboxConfig{Accounts: func(context.Context) ([]doolae.Account, error) {
		if accounts := listed.Load(); accounts != nil {
			return *accounts, nil
		}
		return nil, errors.New("the table is down")
	}}
	listed.Store(&[]doolae.Account{{Name: home, Client: r.client(r.fake.APIKey)}})
	web, worker := r.open(cfg), r.open(cfg)
	r.queue(web, notice("a", "")) // On SQLite its transaction holds the write lock meanwhile.
	r.NoError(worker.RunOnce(r.ctx))
	r.Equal([]string{"a"}, r.notified())

	listed.Store(nil)
	r.queue(web, notice("b", ""))
	r.ErrorContains(worker.RunOnce(r.ctx), "the table is down")
	r.Equal([]string{"a", "b"}, r.notified(), "a list that fails removes nobody")

	r.changed(0)(worker.Count(r.ctx, kit.Filter{}))
	blind := r.open(doolae.OutboxConfig{Accounts: func(context.Context) ([]doolae.Account, error) { return nil, errors.New("the table is down") }})
	r.run(blind)
	r.Error(blind.RunOnce(r.ctx)) // Run has begun by the time that this has had its turn at the list.
	_, err := blind.Stats(r.ctx)
	r.ErrorContains(err, "the table is down", "one that has never read the list cannot say that all is well")

	listed.Store(&[]doolae.Account{})
	r.NoError(worker.Erase(r.ctx, home))
	r.ErrorIs(queueAll(r.ctx, web, notice("c", "")), doolae.ErrUnknownAccount)
	r.Empty(r.rowsOfAccounts())
}

// journal is an Observer that writes down what it is told.
type journal struct {
	mu    sync.Mutex
	lines []string
}

type traceKey struct{}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) Start(ctx context.Context, a kit.Activity) (context.Context, func(kit.Ending)) {
	return context.WithValue(ctx, traceKey{}, "in "+string(a.Step)), func(e kit.Ending) {
		j.add(fmt.Sprintf("%s %s %s %s #%d [%s]: %s", a.Step, a.Account, a.Ref, a.Type, a.Attempt, a.Trace, e.State))
	}
}

func (*journal) Trace(ctx context.Context) string {
	trace, _ := ctx.Value(traceKey{}).(string)
	return trace
}

func (j *journal) Watch(op kit.Operator) func() {
	j.add("watch " + op.Name())
	return func() { j.add("stop") }
}

func observerFollowsAWriteAcrossARestart(r *rig) {
	j := &journal{}
	cfg := doolae.OutboxConfig{Observer: j, OnResult: func(ctx context.Context, _ *sql.Tx, _ doolae.Result) error {
		j.add(j.Trace(ctx))
		return nil
	}}
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerError})
	r.queue(r.outbox(cfg), bill("a"), bill("a"))
	restarted := r.outbox(cfg)
	r.NoError(restarted.RunOnce(r.ctx))
	r.NoError(restarted.Drain(r.ctx))
	r.Equal([]string{
		"queue home a POST /v1/bills #1 []: pending", "queue home a POST /v1/bills #1 []: duplicate",
		"watch doolae outbox", "send home a POST /v1/bills #1 [in queue]: failing", "stop",
		"send home a POST /v1/bills #2 [in queue]: sent", "in result", "result home a POST /v1/bills #1 [in queue]: sent",
	}, j.lines)
}

func runOutlastsAFailingDatabase(r *rig) {
	o := r.outbox(doolae.OutboxConfig{OnResult: save, Options: doolae.OutboxOptions{PollInterval: 10 * time.Millisecond}})
	rename := func(from, to string) {
		r.eventually(func() bool {
			return o.Tx(r.ctx, func(ctx context.Context, tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, `ALTER TABLE oncekit_outbox RENAME COLUMN `+from+` TO `+to)
				return err
			}) == nil
		})
	}
	held, release := r.holdReplies("/")
	r.queue(o, notice("a", ""))
	r.run(o)
	r.await(held)
	rename("cause", "hidden")
	release()
	time.Sleep(100 * time.Millisecond)
	rename("hidden", "cause")

	r.eventually(func() bool { return len(r.results()) == 1 })
	r.Len(r.fake.Requests(), 1, "the reply was kept until it could be stored")
}
