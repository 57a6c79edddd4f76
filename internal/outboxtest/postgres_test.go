package outboxtest

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/testdb"
)

func TestQueueTakesANativePgxTransaction(t *testing.T) {
	t.Parallel()
	d := testdb.Postgres(t)
	r := newRig(t, from(d))
	o := r.outbox(doolae.OutboxConfig{Options: doolae.OutboxOptions{PollInterval: 2 * time.Second}})
	conn, err := pgx.Connect(r.ctx, d.Source)
	r.NoError(err)
	defer func() { r.NoError(conn.Close(r.ctx)) }()
	r.run(o)

	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.Serializable} {
		tx, err := conn.BeginTx(r.ctx, pgx.TxOptions{IsoLevel: level})
		r.NoError(err)
		r.NoError(o.Queue(r.ctx, tx, notice("undone", "lane")))
		r.NoError(tx.Rollback(r.ctx))
		r.NoError(pgx.BeginTxFunc(r.ctx, conn, pgx.TxOptions{IsoLevel: level}, func(tx pgx.Tx) error {
			r.NoError(o.Queue(r.ctx, tx, notice(string(level), "lane")))
			r.NoError(o.Queue(r.ctx, tx, notice(string(level), "lane")))
			r.ErrorIs(o.Queue(r.ctx, tx, doolae.Write{Account: home, ID: string(level), Call: bill("a").Call}), doolae.ErrIDReused)
			return nil
		}))
	}
	r.eventually(func() bool { return r.stats(o).Pending == 0 })
	r.Equal([]string{"read committed", "serializable"}, r.notified())
}

func TestSuiteHoldsWhereSerializableIsTheDefault(t *testing.T) {
	for _, test := range []func(*rig){
		replicasKeepLanesInOrderAndWithinTheLimit, onResultCanQueueACorrection, bookingHasOneLaneUnderEitherID, refusedOrDiscardedIDTakesANewRequest,
	} {
		d := testdb.Postgres(t)
		d.Source += "&default_transaction_isolation=serializable"
		test(newRig(t, from(d)))
	}
}

type queryCounter struct{ atomic.Int64 }

func (c *queryCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	c.Add(1)
	return ctx
}

func (*queryCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestQueueAndAnIdlePollAreOneStatementEach(t *testing.T) {
	t.Parallel()
	d := testdb.Postgres(t)
	r := newRig(t, from(d))
	cfg, err := pgx.ParseConfig(d.Source)
	r.NoError(err)
	var queries queryCounter
	cfg.Tracer = &queries
	pool := stdlib.OpenDB(*cfg)
	t.Cleanup(func() { r.NoError(pool.Close()) })
	o := r.outbox(doolae.OutboxConfig{DB: pool})

	r.NoError(o.Tx(r.ctx, func(ctx context.Context, tx *sql.Tx) error {
		queries.Store(0)
		err := o.Queue(ctx, tx, notice("a", "lane"))
		r.EqualValues(1, queries.Load())
		return err
	}))
	r.NoError(o.Drain(r.ctx))

	queries.Store(0)
	began := time.Now()
	stop := r.run(o)
	r.eventually(func() bool { return queries.Load() >= 3 })
	stop()
	r.LessOrEqual(queries.Load(), 1+int64(time.Since(began)/(500*time.Millisecond)))
}
