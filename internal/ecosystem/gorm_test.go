package ecosystem

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	gormsqlite "gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/kit"
)

func gormIn(ctx context.Context, orm *gorm.DB, tx *sql.Tx) *gorm.DB {
	session := orm.Session(&gorm.Session{Context: ctx, NewDB: true})
	session.Statement.ConnPool = tx
	return session
}

// eachGORM opens GORM as its own manual does, and gives the pool beneath it.
func eachGORM(t *testing.T, test func(t *testing.T, orm *gorm.DB, db *sql.DB)) {
	for name, dialector := range map[string]func(testing.TB) gorm.Dialector{
		"postgres": func(t testing.TB) gorm.Dialector { return postgres.Open(postgresSchema(t)) },
		"sqlite":   func(t testing.TB) gorm.Dialector { return gormsqlite.Open(sqliteFile(t)) },
	} {
		for _, prepare := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/PrepareStmt=", prepare), func(t *testing.T) {
				orm, err := gorm.Open(dialector(t), &gorm.Config{Logger: logger.Discard, PrepareStmt: prepare})
				require.NoError(t, err)
				db, err := orm.DB()
				require.NoError(t, err)
				defer func() { require.NoError(t, db.Close()) }()
				test(t, orm, db)
			})
		}
	}
}

func TestRecipeForGORM(t *testing.T) {
	eachGORM(t, func(t *testing.T, orm *gorm.DB, db *sql.DB) {
		recipe{db, func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			return gormIn(ctx, orm, tx).Save(&Stay{ID: e.Booking.ID, Status: e.Booking.Status}).Error
		}, func(ctx context.Context, outbox *doolae.Outbox, stay Stay, write doolae.Write) error {
			return outbox.Tx(ctx, func(ctx context.Context, tx *sql.Tx) error {
				if err := gormIn(ctx, orm, tx).Save(&stay).Error; err != nil {
					return err
				}
				return outbox.Queue(ctx, tx, write)
			})
		}}.check(t)
	})
}

func TestQueueInsideGORMsOwnTransaction(t *testing.T) {
	eachGORM(t, func(t *testing.T, orm *gorm.DB, db *sql.DB) {
		ctx := t.Context()
		outbox, vendor := newOutbox(t, doolae.OutboxConfig{DB: db})
		for id, outcome := range map[string]error{"committed": nil, "rolled back": assert.AnError} {
			err := orm.Transaction(func(tx *gorm.DB) error {
				conn := kit.Tx(tx.Statement.ConnPool)
				if prepared, ok := conn.(*gorm.PreparedStmtTX); ok {
					conn = prepared.Tx
				}
				require.NoError(t, outbox.Queue(ctx, conn, notice(id)))
				return outcome
			})
			require.Equal(t, outcome, err)
		}
		require.Error(t, outbox.Queue(ctx, orm.Statement.ConnPool, notice("outside a transaction")))
		require.NoError(t, outbox.Drain(ctx))
		require.Equal(t, []string{"committed"}, notified(t, vendor))
	})
}

func TestGORMKeepsDatesAndPricesExactly(t *testing.T) {
	type Rate struct {
		Night doorloom.Date `gorm:"primaryKey"`
		Price doorloom.Price
		Extra doorloom.Opt[doorloom.Price]
		Units doorloom.Opt[int]
		Month doolae.Month
		Long  doorloom.Price `gorm:"type:text"`
	}
	eachGORM(t, func(t *testing.T, orm *gorm.DB, _ *sql.DB) {
		night, err := doorloom.ParseDate("2026-10-31")
		require.NoError(t, err)
		long, err := doorloom.ParsePrice("9007199254740993.01")
		require.NoError(t, err)
		price := long
		if orm.Name() == "sqlite" {
			price = doorloom.Paise(9999999999999_01) // Its numeric keeps 15 digits.
		}
		require.NoError(t, orm.AutoMigrate(&Rate{}))
		want := Rate{Night: night, Price: price, Extra: doorloom.Some(doorloom.Paise(10)), Month: doolae.MonthOf(night.In(time.UTC)), Long: long}
		require.NoError(t, orm.Create(&want).Error)
		require.NoError(t, orm.AutoMigrate(&Rate{}))

		var got Rate
		require.NoError(t, orm.First(&got, "night = ?", night).Error)
		require.Equal(t, want, got)
		columns, err := orm.Migrator().ColumnTypes(&Rate{})
		require.NoError(t, err)
		require.Equal(t, "date", strings.ToLower(columns[0].DatabaseTypeName()))
	})
}
