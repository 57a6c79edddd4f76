package outboxtest

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/kit"
)

var resultTests = []func(*rig){
	failingOnResultSendsNothingAgainAndParksAfterThreeDays, maxAttemptsAndParkAreObeyed, onResultThatEndsItsTransactionDoublesNothing,
	accountsNeverShareATransaction, resultIsLeftForAReplicaThatHasOnResult, onResultCanQueueACorrection,
	hangingOnResultDelaysNoOtherLane, resultThatAnotherReplicaHasEndedIsNotRunAgain,
}

// failingFor returns an OnResult that saves, and then runs fail for one ID.
func failingFor(id string, fail func(context.Context, *sql.Tx) error) doolae.OutboxConfig {
	return doolae.OutboxConfig{OnResult: func(ctx context.Context, tx *sql.Tx, result doolae.Result) error {
		if err := save(ctx, tx, result); err != nil || result.ID != id {
			return err
		}
		return fail(ctx, tx)
	}}
}

func failingOnResultSendsNothingAgainAndParksAfterThreeDays(r *rig) {
	o := r.outbox(failingFor("n0005", func(context.Context, *sql.Tx) error { panic("a bug") }))
	r.queue(o, append(notices(ids("n", 5), ""), notice("n0005", "lane"), notice("n0006", "lane"))...)
	for range 3 {
		r.ErrorContains(o.Drain(r.ctx), "a bug")
		r.Equal(kit.StateFailing, r.item(o, "n0005").State)
		r.clock.Advance(24 * time.Hour)
	}
	r.ErrorContains(o.Drain(r.ctx), "parked")
	parked := r.item(o, "n0005")
	r.True(parked.Committed)
	r.Equal(4, parked.Attempts)
	r.Len(r.results(), 5)

	mended := r.saving()
	r.NoError(mended.Retry(r.ctx, parked.ID))
	r.NoError(mended.Drain(r.ctx))
	r.Equal([]string{"n0005 sent", "n0006 sent"}, r.results()[5:])
	r.Len(r.fake.Requests(), 7)
}

func maxAttemptsAndParkAreObeyed(r *rig) {
	o := r.outbox(doolae.OutboxConfig{
		Options: doolae.OutboxOptions{MaxAttempts: 2},
		OnResult: func(_ context.Context, _ *sql.Tx, result doolae.Result) error {
			if result.ID == "hopeless" {
				return doolae.Park(errors.New("no"))
			}
			return errors.New("not yet")
		},
	})
	r.fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerError, Times: 3})
	r.queue(o, notice("a", ""))
	for range 4 {
		r.ErrorContains(o.Drain(r.ctx), "failing", "failures to send do not count")
	}
	r.ErrorContains(o.Drain(r.ctx), "parked")
	r.queue(o, notice("hopeless", ""))
	r.ErrorContains(o.Drain(r.ctx), "parked")
	r.Equal(kit.Stats{Account: home, Parked: 2}, r.stats(o))
}

func onResultThatEndsItsTransactionDoublesNothing(r *rig) {
	statement := func(query string) func(context.Context, *sql.Tx) error {
		return func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, query)
			return err
		}
	}
	var want []string
	for way, end := range map[string]func(context.Context, *sql.Tx) error{
		"Commit":   func(_ context.Context, tx *sql.Tx) error { return tx.Commit() },
		"Rollback": func(_ context.Context, tx *sql.Tx) error { return tx.Rollback() },
		"COMMIT":   statement("COMMIT"),
		"ROLLBACK": statement("ROLLBACK"),
	} {
		batch := ids(way, 6)
		queuer := r.saving()
		r.queue(queuer, notices(batch, "")...)
		r.NoError(r.plain().Drain(r.ctx)) // The results gather, and so share a transaction.
		_ = r.outbox(failingFor(batch[3], end)).Drain(r.ctx)
		r.LessOrEqual(r.stats(queuer).Parked, int64(1), "no neighbour is parked after %s", way)

		_, err := queuer.RetryAll(r.ctx, kit.Filter{})
		r.NoError(err)
		_, err = queuer.Resolve(r.ctx, kit.Filter{}, false)
		r.NoError(err)
		r.NoError(queuer.Drain(r.ctx))
		want = append(want, batch...)
	}
	r.ElementsMatch(want, r.column(`SELECT id FROM results`))
	r.Len(r.fake.Requests(), len(want))
}

func accountsNeverShareATransaction(r *rig) {
	var (
		owners sync.Map
		shared atomic.Bool
	)
	o := r.outbox(doolae.OutboxConfig{OnResult: func(ctx context.Context, tx *sql.Tx, result doolae.Result) error {
		if owner, _ := owners.LoadOrStore(tx, result.Account); owner != result.Account {
			shared.Store(true)
		}
		if err := save(ctx, tx, result); err != nil || !r.database.Postgres {
			return err
		}
		_, err := tx.ExecContext(ctx, `SET LOCAL search_path = elsewhere`)
		return err
	}})
	r.NoError(o.Add(r.ctx, doolae.Account{Name: "other", Client: r.client(otherKey)}))
	for _, w := range notices(ids("n", 20), "") {
		r.queue(o, w, doolae.Write{Account: "other", ID: w.ID, Call: w.Call})
	}
	r.NoError(o.Drain(r.ctx))
	r.Len(r.results(), 40)
	r.False(shared.Load())
}

func resultIsLeftForAReplicaThatHasOnResult(r *rig) {
	newer, older := r.saving(), r.plain()
	r.queue(newer, notice("a", ""))
	r.NoError(older.Drain(r.ctx))
	r.Contains(r.item(older, "a").Reason, "OnResult")
	r.NoError(newer.RunOnce(r.ctx))
	r.Equal([]string{"a sent"}, r.results())
	r.Len(r.fake.Requests(), 1)
}

func onResultCanQueueACorrection(r *rig) {
	var o *doolae.Outbox
	o = r.outbox(doolae.OutboxConfig{OnResult: func(ctx context.Context, tx *sql.Tx, result doolae.Result) error {
		if !errors.Is(result.Err, doolae.ErrNotFound) {
			return save(ctx, tx, result)
		}
		return o.Queue(ctx, tx, doolae.Write{Account: home, ID: result.ID, Lane: "lane", Call: bill("right").Call})
	}})
	r.fake.RefuseRoom("wrong")
	r.queue(o, bill("wrong"))
	r.NoError(o.Drain(r.ctx))
	r.Equal([]string{"wrong sent"}, r.results())
	r.Len(r.fake.Records(doolaetest.Bills), 1)
}

func hangingOnResultDelaysNoOtherLane(r *rig) {
	r.needPostgres()
	entered, open := make(chan struct{}, 1), make(chan struct{})
	o := r.outbox(failingFor("slow", func(context.Context, *sql.Tx) error {
		entered <- struct{}{}
		<-open
		return nil
	}))
	r.run(o)
	defer close(open)
	r.queue(o, notice("slow", "a"))
	r.await(entered)
	r.queue(o, notices(ids("n", 5), "b")...)
	r.eventually(func() bool { return len(r.results()) == 5 })
}

func resultThatAnotherReplicaHasEndedIsNotRunAgain(r *rig) {
	failing := r.outbox(doolae.OutboxConfig{OnResult: func(context.Context, *sql.Tx, doolae.Result) error { return errors.New("not yet") }})
	for _, id := range []string{"first", "second"} { // Once they have failed, each has a transaction of its own.
		r.queue(failing, notice(id, ""))
		r.Error(failing.Drain(r.ctx))
	}
	cfg := failingFor("first", func(ctx context.Context, tx *sql.Tx) error { // By now this replica has read both.
		_, err := tx.ExecContext(ctx, `UPDATE oncekit_outbox SET stage = 'done', state = 'sent', finished = 1 WHERE ref = 'second'`)
		return err
	})
	cfg.DB = r.database.Open(r.t)
	cfg.DB.SetMaxOpenConns(2) // It leaves room for one OnResult at a time.
	r.NoError(r.outbox(cfg).Drain(r.ctx))
	r.Equal([]string{"first sent"}, r.results())
}
