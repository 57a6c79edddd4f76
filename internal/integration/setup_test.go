package integration

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/internal/testdb"
)

func open(t *testing.T, db *sql.DB, options doorloom.ReceiverOptions) error {
	t.Helper()
	_, err := doorloom.NewReceiver(t.Context(), doorloom.ReceiverConfig{
		DB: db, Options: options, After: func(context.Context, doorloom.Event) error { return nil },
	})
	return err
}

func TestReplicasThatStartTogetherCreateTheTablesOnce(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		var replicas sync.WaitGroup
		for range 8 {
			db := w.pool()
			replicas.Go(func() { assert.NoError(t, open(t, db, doorloom.ReceiverOptions{})) })
		}
		replicas.Wait()
		require.Equal(t, []string{"2"}, w.column(`SELECT version FROM oncekit_schema`))
	})
}

func TestTablesCanBeLeftToTheUsersOwnTool(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		options, name := doorloom.ReceiverOptions{SkipMigrations: true}, "sqlite"
		if w.d.IsPostgres() {
			name = "postgres"
		}
		require.ErrorContains(t, open(t, w.pool(), options), fmt.Sprintf("Schema(%q, 0)", name))
		script, err := birp.Schema(name, 0)
		require.NoError(t, err)
		for statement := range strings.SplitSeq(strings.TrimSpace(script), ";") { // as the simplest tools split it
			if statement != "" {
				w.exec(statement)
			}
		}
		b := w.bookings(doorloom.ReceiverConfig{Options: options})
		b.deliver(booking(1, 1, 1))
		w.drain(b)
		require.Equal(t, []string{"e1"}, w.effects())
	})
	_, err := doorloom.Schema("mysql", 0)
	require.ErrorContains(t, err, "unsupported")
	_, err = doorloom.Schema("sqlite", 99)
	require.ErrorContains(t, err, "version 99")
}

func TestSchemaNewerThanTheCodeIsRefused(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		require.NoError(t, open(t, w.pool(), doorloom.ReceiverOptions{}))
		w.exec(`UPDATE oncekit_schema SET version = 99`)
		require.ErrorContains(t, open(t, w.pool(), doorloom.ReceiverOptions{}), "upgrade oncekit")
	})
}

// otherDatabase connects, and understands no statement.
type otherDatabase struct{ driver.Conn }

func (otherDatabase) Open(string) (driver.Conn, error)    { return otherDatabase{}, nil }
func (otherDatabase) Prepare(string) (driver.Stmt, error) { return nil, errors.New("syntax error") }
func (otherDatabase) Close() error                        { return nil }

func TestUnusableDatabasesAreRefusedByName(t *testing.T) {
	other, down := sql.OpenDB(&switchable{driver: otherDatabase{}}), &switchable{}
	down.down.Store(true)
	for cause, db := range map[string]*sql.DB{
		"unsupported database": other,
		"cannot reach":         sql.OpenDB(down),
		"in-memory":            testdb.Database{Driver: "sqlite", Source: ":memory:"}.Open(t),
		"cannot open":          testdb.Database{Driver: "sqlite", Source: t.TempDir() + "/no/such/folder.db"}.Open(t),
	} {
		require.ErrorContains(t, open(t, db, doorloom.ReceiverOptions{}), cause)
		require.NoError(t, db.Close())
	}
	require.ErrorContains(t, open(t, nil, doorloom.ReceiverOptions{}), "DB is required")
}

func TestRetentionUnderSevenDaysIsRefused(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		require.ErrorContains(t, open(t, w.pool(), doorloom.ReceiverOptions{Retention: 7*day - time.Second}), "7 days")
		require.NoError(t, open(t, w.pool(), doorloom.ReceiverOptions{Retention: 7 * day}))
	})
}

func TestUnsafeConfigurationsAreRefused(t *testing.T) {
	w := newWorld(t, testdb.SQLite(t))
	b, s := w.bookings(doorloom.ReceiverConfig{}), newShop(w).replica(birp.ReceiverConfig{}, nil)
	anything := func(http.Header, []byte) error { return nil }
	for cause, account := range map[string]doorloom.Account{
		"secret 2 is empty":    {Name: "x", Secrets: []string{secret, ""}, NoCatchUp: true},
		"secret is required":   {Name: "x", NoCatchUp: true},
		"not both":             {Name: "x", Secrets: []string{secret}, Verifier: anything, NoCatchUp: true},
		"Client is required":   {Name: "x", Secrets: []string{secret}},
		"Name is missing":      {Secrets: []string{secret}, NoCatchUp: true},
		"no event could arriv": {Name: "x", NoWebhook: true, NoCatchUp: true},
	} {
		_, err := b.Add(t.Context(), account)
		require.ErrorContains(t, err, cause)
	}
	_, err := s.Add(t.Context(), birp.Account{Name: "x", Secrets: []string{secret}})
	require.ErrorContains(t, err, "Client or Read is required")
	_, err = s.Add(t.Context(), birp.Account{Name: "x", Client: s.client, Secrets: []string{" "}})
	require.ErrorContains(t, err, "is empty")

	_, err = doorloom.NewReceiver(t.Context(), doorloom.ReceiverConfig{DB: w.db})
	require.ErrorContains(t, err, "no handler")
	_, err = birp.NewReceiver(t.Context(), birp.ReceiverConfig{DB: w.db, Records: map[birp.Resource]birp.RecordHandlers{birp.Product: birp.HandleRecords(saveRecord, nil)}})
	require.ErrorContains(t, err, "both handlers")
	require.ErrorContains(t, open(t, w.db, doorloom.ReceiverOptions{Workers: -1}), "negative")
}

func TestPrintedAccountsAndReceiversShowNoSecret(t *testing.T) {
	w := newWorld(t, testdb.SQLite(t))
	b, s := w.bookings(doorloom.ReceiverConfig{}), newShop(w).replica(birp.ReceiverConfig{}, nil)
	accounts := []any{doorloom.Account{Name: "a", Secrets: []string{secret}}, &birp.Account{Name: "a", Secrets: []string{secret}, Client: s.client}}
	for _, account := range accounts {
		encoded, err := json.Marshal(account)
		require.NoError(t, err)
		w.logger().Info(string(encoded), "account", account)
		slog.New(slog.NewJSONHandler(w.logs, nil)).Info("", "account", account)
	}
	for _, printed := range append(accounts, b.Receiver, s.Receiver) {
		w.logger().Info(fmt.Sprintf("%v %+[1]v %#[1]v %[1]s", printed))
	}
	require.Contains(t, w.logs.String(), "Name:a")
	require.NotContains(t, w.logs.String(), secret)
	require.NotContains(t, w.logs.String(), s.vendor.APIKey)
}

func TestLogsAndReasonsShowNoGuestDetail(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		const guest = "9876543210"
		b := w.bookings(doorloom.ReceiverConfig{OnBooking: func(context.Context, *sql.Tx, doorloom.BookingChanged) error { panic("broken") }})
		for n, data := range []string{
			`"guest":{"mobile":"` + guest + `"}`, `"guest":{"mobile":[` + guest + `]}`, `"guest":"` + guest + `"`,
			`"check_in":"` + guest + `"`, `"pricing":{"total":"x` + guest + `"}`, `"notes":"` + guest,
		} {
			b.deliver(fmt.Sprintf(`{"id":"e%d","sequence":%[1]d,"type":"booking.changed","data":{"id":1,%s}}`, n+1, data))
		}
		err := w.tryDrain(b)
		require.ErrorContains(t, err, "/data/guest/mobile")
		shown := fmt.Sprint(err, w.logs, w.column(`SELECT reason FROM oncekit_queue`))
		require.NotContains(t, shown, guest)
		require.NotContains(t, shown, secret)
	})
}
