package integration

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
)

// otherSchema returns the world's own schema, and the name of a second that is dropped with it.
func (w *world) otherSchema() (home, other string) {
	home = w.column(`SELECT current_schema()`)[0]
	other = home + "_other"
	w.t.Cleanup(func() { w.exec(`DROP SCHEMA IF EXISTS ` + other + ` CASCADE`) })
	return home, other
}

func TestHandlersSchemaAndRoleReachNoOtherEvent(t *testing.T) {
	t.Parallel()
	const settings = `SELECT session_user || ' ' || current_user || ' ' || current_setting('search_path')`
	for _, change := range []string{
		"SET LOCAL search_path = TENANT, HOME",
		"SET LOCAL search_path = TENANT",
		"SET search_path = TENANT",
		"SET LOCAL ROLE TENANT; SET LOCAL search_path = TENANT",
		"SET ROLE TENANT; SET search_path = TENANT",
		"SET LOCAL SESSION AUTHORIZATION TENANT; SET LOCAL search_path = TENANT",
		"SET SESSION AUTHORIZATION TENANT; SET search_path = TENANT",
		"SET ROLE TENANT; SET search_path = TENANT; COMMIT",
		"SET ROLE TENANT; SET search_path = TENANT; COMMIT AND CHAIN",
	} {
		t.Run(change, func(t *testing.T) {
			w := onlyPostgres(t)
			home, tenant := w.otherSchema()
			named := strings.NewReplacer("TENANT", tenant, "HOME", home).Replace
			w.exec(named(`CREATE ROLE TENANT; CREATE SCHEMA TENANT AUTHORIZATION TENANT CREATE TABLE effects (what text)`))
			t.Cleanup(func() { w.exec(named(`DROP OWNED BY TENANT; DROP ROLE TENANT`)) })
			usual, pool := w.column(settings)[0], w.pool()
			pool.SetMaxOpenConns(3)
			pool.SetMaxIdleConns(3)
			set, end, _ := strings.Cut(named(change), "; COMMIT")
			b := w.bookings(doorloom.ReceiverConfig{DB: pool, OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
				var found string
				if err := tx.QueryRowContext(ctx, settings).Scan(&found); err != nil || !assert.Equal(t, usual, found) || e.Booking.ID%2 == 0 {
					return err
				}
				err := statements(set, fmt.Sprintf(`INSERT INTO effects VALUES ('%s')`, e.ID))(ctx, tx)
				if err == nil && strings.Contains(change, "COMMIT") {
					err = statements("COMMIT"+end)(ctx, tx)
				}
				return err
			}})
			b.add("b")
			want := inOrder(b.flood("a", 1, 20), b.flood("b", 1, 20))
			stop := w.run(b)
			want = inOrder(want, b.flood("a", 21, 40))
			w.awaitBacklog(b, backlog{})
			stop()
			require.Equal(t, want, inOrder(w.effects()))
			require.Equal(t, w.column(`SELECT what FROM effects WHERE what ~ '[13579]$' ORDER BY 1`), w.column(named(`SELECT what FROM TENANT.effects ORDER BY 1`)))
			for range 3 {
				conn, err := pool.Conn(t.Context())
				require.NoError(t, err)
				t.Cleanup(func() { _ = conn.Close() })
				var found string
				require.NoError(t, conn.QueryRowContext(t.Context(), settings).Scan(&found))
				require.Equal(t, usual, found, "the application's own statements share the pool")
			}
		})
	}
}

func TestAccountsNeverShareATransactionAndWithTxPerEventNoEventsDo(t *testing.T) {
	t.Parallel()
	for _, perEvent := range []bool{false, true} {
		t.Run(fmt.Sprint("TxPerEvent=", perEvent), func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				var first sync.Map
				b := w.bookings(doorloom.ReceiverConfig{
					Options: doorloom.ReceiverOptions{TxPerEvent: perEvent},
					OnBooking: func(_ context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
						account, shared := first.LoadOrStore(tx, e.Account)
						assert.Equal(t, account, e.Account)
						assert.False(t, shared && perEvent)
						return nil
					},
				})
				var want []string
				for _, account := range []string{"a", "b", "c", "d"} {
					b.add(account)
					want = inOrder(want, b.flood(account, 1, 11))
				}
				w.run(b)
				w.awaitBacklog(b, backlog{})
				require.Equal(t, want, inOrder(w.effects()))
			})
		})
	}
}

// behindAnother returns a world whose search_path begins with a schema that does not exist yet.
func behindAnother(t *testing.T) (w *world, front string) {
	w = onlyPostgres(t)
	home, front := w.otherSchema()
	w.d.Source = strings.Replace(w.d.Source, "search_path="+home, "search_path="+front+","+home, 1)
	return w, front
}

func (w *world) objectsIn(schema string) []string {
	return w.column(strings.ReplaceAll(`SELECT relname FROM pg_class WHERE relnamespace = 'S'::regnamespace
		UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'S'::regnamespace`, "'S'", "'"+schema+"'"))
}

func TestTablesAreStillFoundWhenASchemaAppearsBeforeTheirs(t *testing.T) {
	t.Parallel()
	w, front := behindAnother(t)
	b := w.bookings(doorloom.ReceiverConfig{})
	b.deliver(booking(1, 1, 1))
	w.drain(b)
	b.deliver(booking(2, 2, 1))
	w.exec(`CREATE SCHEMA ` + front)

	b = w.bookings(doorloom.ReceiverConfig{})
	b.deliver(booking(1, 1, 1), booking(3, 3, 1))
	w.run(b)
	w.awaitBacklog(b, backlog{})
	require.Equal(t, []string{"e1", "e2", "e3"}, w.effects())
	require.Empty(t, w.objectsIn(front))
}

func TestUpgradeFindsTheTablesBehindAnotherSchema(t *testing.T) {
	t.Parallel()
	for name, ownTool := range map[string]bool{"by the receiver": false, "by the user's tool": true} {
		t.Run(name, func(t *testing.T) {
			w, front := behindAnother(t)
			dump, err := os.ReadFile("testdata/v1/postgres.sql")
			require.NoError(t, err)
			w.exec(string(dump))
			w.exec(`CREATE SCHEMA ` + front)
			if ownTool {
				script, err := doorloom.Schema("postgres", 1)
				require.NoError(t, err)
				_, err = w.pool().Exec(script)
				require.NoError(t, err)
			}
			b := w.bookings(doorloom.ReceiverConfig{Options: doorloom.ReceiverOptions{SkipMigrations: ownTool}})
			b.deliver(booking(1, 1, 3), booking(7, 7, 1)) // The first is a repeat.
			w.run(b)
			eventually(t, []string{"e5", "e7"}, w.effects)
			require.Empty(t, w.objectsIn(front))
		})
	}
}

func TestHandlerHasTheApplicationsPlannerSettings(t *testing.T) {
	t.Parallel()
	const query = `SELECT concat_ws(' ', current_setting('enable_seqscan'), current_setting('enable_sort'), current_setting('jit'),
		current_setting('plan_cache_mode'), current_setting('lock_timeout'))`
	w, seen := onlyPostgres(t), make(chan string, 2)
	b := w.bookings(doorloom.ReceiverConfig{OnBooking: func(ctx context.Context, tx *sql.Tx, _ doorloom.BookingChanged) error {
		var settings string
		err := tx.QueryRowContext(ctx, query).Scan(&settings)
		seen <- settings
		return err
	}})
	b.flood("a", 1, 2)
	require.NoError(t, b.Drain(t.Context()))
	var want string
	require.NoError(t, w.pool().QueryRowContext(t.Context(), query).Scan(&want))
	require.Equal(t, []string{want, want}, []string{<-seen, <-seen})
}
