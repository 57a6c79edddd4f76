//go:build unix

package crash

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
)

// auditBookings records each committed write of a booking, because an upsert that
// was applied twice would otherwise leave no trace.
func auditBookings(t require.TestingT, d testdb.Database, db *sql.DB) {
	const record = `INSERT INTO booking_writes VALUES (NEW.id, NEW.revision);`
	triggers := `
		CREATE TRIGGER audit_insert AFTER INSERT ON bookings BEGIN ` + record + ` END;
		CREATE TRIGGER audit_update AFTER UPDATE ON bookings BEGIN ` + record + ` END;`
	if d.IsPostgres() {
		triggers = `
			CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN ` + record + ` RETURN NULL; END';
			CREATE TRIGGER audit AFTER INSERT OR UPDATE ON bookings FOR EACH ROW EXECUTE FUNCTION audit();`
	}
	// All or nothing, since the caller tries again when the mirror has SQLite's lock.
	tx, err := db.Begin()
	require.NoError(t, err)
	defer func() { _ = tx.Rollback() }()
	_, err = tx.Exec(`CREATE TABLE booking_writes (id bigint, revision bigint);` + triggers)
	require.NoError(t, err)
	require.NoError(t, tx.Commit())
}

// table counts how often each row occurs.
type table map[string]int

func (rows table) add(format string, args ...any) { rows[fmt.Sprintf(format, args...)]++ }

// compare checks that a query of one column gives each row as often as want has it.
func compare(t *testing.T, db *sql.DB, name, query string, want table) {
	t.Helper()
	rows, err := db.Query(query)
	require.NoError(t, err)
	defer func() { _ = rows.Close() }()
	excess := table{}
	for row, n := range want {
		excess[row] = -n
	}
	for rows.Next() {
		var row string
		require.NoError(t, rows.Scan(&row))
		if excess[row]++; excess[row] == 0 {
			delete(excess, row)
		}
	}
	require.NoError(t, rows.Err())
	assert.NotEmpty(t, want, "%s: the load made none", name)
	assert.Empty(t, excess, "%s: a row below 0 is lost, and one above is doubled or wrong", name)
	t.Logf("%s: %d rows expected, %d differ", name, len(want), len(excess))
}

// verify compares the mirror's tables with the fakes.
func verify(t *testing.T, db *sql.DB, v *vendors) {
	availability, rates, restrictions, bookings := table{}, table{}, table{}, table{}
	for _, p := range v.doorloom.Properties() {
		for night, units := range v.doorloom.Availability(p.ID) {
			availability.add("%d %s %d", p.ID, night, units)
		}
		for night, price := range v.doorloom.Rates(p.ID) {
			rates.add("%d %s %s", p.ID, night, price)
		}
		for night, r := range v.doorloom.Restrictions(p.ID) {
			restrictions.add("%d %s %d", p.ID, night, r.MinNights)
		}
	}
	for _, b := range v.doorloom.Bookings() {
		bookings.add("%d %d", b.ID, b.Revision)
	}
	records, steps, events := table{}, table{}, table{}
	for _, resource := range []string{"product", "category", "order", "stock_level"} {
		for id, data := range v.birp.Records(resource) {
			records.add("%s %s %s", resource, id, data)
		}
	}
	for _, e := range v.doorloom.Events() {
		if e.Status != doorloomtest.StatusSuperseded { // Those are never sent.
			events.add("%s", e.ID)
		}
	}
	for _, e := range v.birp.Events() {
		if events.add("%s", e.ID); e.Type == "order.confirmed" {
			steps.add("%s %s", e.ID, e.Type)
		}
	}

	var reason string
	err := db.QueryRow(`SELECT reason FROM oncekit_queue`).Scan(&reason)
	assert.ErrorIs(t, err, sql.ErrNoRows, "an event is left in the queue: %s", reason) //nolint:testifylint // The tables show what it cost.

	const night = `SELECT property_id || ' ' || night || ' ' || `
	compare(t, db, "events stored", `SELECT event_id FROM oncekit_seen`, events)
	compare(t, db, "availability", night+`available_units FROM availability`, availability)
	compare(t, db, "rates", night+`base_price FROM rates`, rates)
	compare(t, db, "restrictions", night+`min_nights FROM restrictions`, restrictions)
	compare(t, db, "bookings", `SELECT id || ' ' || revision FROM bookings`, bookings)
	compare(t, db, "writes of each booking's last revision", `SELECT id || ' ' || revision FROM booking_writes JOIN bookings USING (id, revision)`, bookings)
	compare(t, db, "records", `SELECT resource || ' ' || id || ' ' || data FROM records`, records)
	compare(t, db, "steps", `SELECT event_id || ' ' || type FROM steps`, steps)
}
