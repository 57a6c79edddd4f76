package ecosystem

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/ecosystem/sqlc/pgxdb"
	"github.com/oncekit/oncekit/internal/ecosystem/sqlc/sqldb"
)

// Stay is a row of the table stays, for GORM and bun.
type Stay struct {
	ID     int64 `bun:",pk"`
	Status string
}

// recipe is how a library's users write a handler, and queue a write with their own change.
type recipe struct {
	db     *sql.DB
	handle func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error
	// queue saves stay and queues write, in one transaction.
	queue func(ctx context.Context, outbox *doolae.Outbox, stay Stay, write doolae.Write) error
}

// check shows that the library's statements and the SDK's commit or roll back together.
func (r recipe) check(t *testing.T) {
	ctx := t.Context()
	execute(t, r.db, createStays)
	receiver := newReceiver(t, doorloom.ReceiverConfig{DB: r.db, OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
		err := r.handle(ctx, tx, e)
		if err == nil && e.Booking.Status == "rolled back" {
			return doorloom.Park(assert.AnError)
		}
		return err
	}}, "main")
	deliver(t, receiver.Handler("main"), booking(1, 1, 1, "confirmed"))
	deliver(t, receiver.Handler("main"), booking(2, 2, 1, "rolled back"))
	deliver(t, receiver.Handler("main"), booking(3, 1, 2, "cancelled"))
	require.ErrorContains(t, receiver.Drain(ctx), assert.AnError.Error())
	require.Equal(t, []string{"1 cancelled"}, stays(t, r.db))

	outbox, vendor := newOutbox(t, doolae.OutboxConfig{DB: r.db})
	require.NoError(t, r.queue(ctx, outbox, Stay{3, "notified"}, notice("first")))
	clash := notice("other text")
	clash.ID = "first"
	require.Error(t, r.queue(ctx, outbox, Stay{4, "rolled back"}, clash))
	require.NoError(t, outbox.Drain(ctx))
	require.Equal(t, []string{"1 cancelled", "3 notified"}, stays(t, r.db))
	require.Equal(t, []string{"first"}, notified(t, vendor))
}

func savePgx(ctx context.Context, _ *sql.Tx, e doorloom.BookingChanged) error {
	return doorloom.RawConn(ctx, func(raw *stdlib.Conn) error {
		queries := pgxdb.New(raw.Conn()) // a *pgx.Conn, inside the transaction
		return queries.SaveStay(ctx, pgxdb.SaveStayParams{ID: e.Booking.ID, Status: e.Booking.Status})
	})
}

func TestRecipeForNativePgxAndItsSqlcCode(t *testing.T) {
	Each(t, []Stack{pgxpoolStack, behindPgBouncer(pgxpoolStack, "default_query_exec_mode=exec")}, func(t *testing.T, s Stack) {
		pool := openPool(t, s.Create(t))
		db := stdlib.OpenDBFromPool(pool)
		defer func() { require.NoError(t, db.Close()) }()
		recipe{db, savePgx, func(ctx context.Context, outbox *doolae.Outbox, stay Stay, write doolae.Write) error {
			return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
				if err := pgxdb.New(tx).SaveStay(ctx, pgxdb.SaveStayParams(stay)); err != nil {
					return err
				}
				return outbox.Queue(ctx, tx, write)
			})
		}}.check(t)
	})
}

func queueSQL(ctx context.Context, outbox *doolae.Outbox, stay Stay, write doolae.Write) error {
	return outbox.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if err := sqldb.New(tx).SaveStay(ctx, sqldb.SaveStayParams(stay)); err != nil {
			return err
		}
		return outbox.Queue(ctx, tx, write)
	})
}

func TestRawConnReachesPgxUnderOtelsql(t *testing.T) {
	Each(t, []Stack{pgxTraced, pgxpoolTraced}, func(t *testing.T, s Stack) {
		recipe{s.open(t, s.Create(t)), savePgx, queueSQL}.check(t)
	})
}

func TestRecipeForSqlcWithDatabaseSQL(t *testing.T) {
	Each(t, []Stack{pgxStack, pqStack}, func(t *testing.T, s Stack) {
		recipe{s.open(t, s.Create(t)), func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			return sqldb.New(tx).SaveStay(ctx, sqldb.SaveStayParams{ID: e.Booking.ID, Status: e.Booking.Status})
		}, queueSQL}.check(t)
	})
}

func TestRecipeForBun(t *testing.T) {
	Each(t, []Stack{pgxStack, pgdriverStack}, func(t *testing.T, s Stack) {
		orm := bun.NewDB(s.open(t, s.Create(t)), pgdialect.New())
		recipe{orm.DB, func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			stay := Stay{ID: e.Booking.ID, Status: e.Booking.Status}
			_, err := orm.NewInsert().Conn(tx).Model(&stay).On("CONFLICT (id) DO UPDATE").Exec(ctx)
			return err
		}, func(ctx context.Context, outbox *doolae.Outbox, stay Stay, write doolae.Write) error {
			return orm.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
				require.ErrorContains(t, outbox.Queue(ctx, tx, write), "*sql.Tx", "a bun.Tx binds no $1, and must be refused")
				if _, err := tx.NewInsert().Model(&stay).Exec(ctx); err != nil {
					return err
				}
				return outbox.Queue(ctx, tx.Tx, write)
			})
		}}.check(t)
	})
}

func TestQueueInAPgxTxThatRollsBackSendsNothing(t *testing.T) {
	ctx, source := t.Context(), postgresSchema(t)
	outbox, vendor := newOutbox(t, doolae.OutboxConfig{DB: pqStack.open(t, source)})
	tx, err := openPool(t, source).Begin(ctx)
	require.NoError(t, err)
	require.NoError(t, errors.Join(outbox.Queue(ctx, tx, notice("undone")), tx.Rollback(ctx), outbox.Drain(ctx)))
	require.Empty(t, vendor.Requests())
}

func TestRecordRevisionTakesAPgxTx(t *testing.T) {
	ctx, source := t.Context(), postgresSchema(t)
	db, pool := pgxStack.open(t, source), openPool(t, source)
	execute(t, db, createStays)
	receiver := newReceiver(t, doorloom.ReceiverConfig{DB: db, OnBooking: saveStay}, "main")
	record := func(id int64, outcome error) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			newer, err := receiver.RecordRevision(ctx, tx, "main", doorloom.Booking{ID: id, Revision: 5})
			assert.True(t, newer)
			return errors.Join(err, outcome)
		})
	}
	require.NoError(t, record(1, nil))
	require.ErrorIs(t, record(2, assert.AnError), assert.AnError)

	deliver(t, receiver.Handler("main"), booking(1, 1, 4, "older"))
	deliver(t, receiver.Handler("main"), booking(2, 2, 4, "confirmed"))
	require.NoError(t, receiver.Drain(ctx))
	require.Equal(t, []string{"2 confirmed"}, stays(t, db))
}
