package main

import (
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
)

func TestDoorloomTablesHoldExactValuesAndNulls(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d testdb.Database) {
		f := setup(t, d)
		delete(f.env, "DOORLOOM_API_KEY")
		s := f.start()
		s.logged("DOORLOOM_API_KEY is not set")
		property, err := f.doorloom.AddProperty("lakeside", 1)
		require.NoError(t, err)
		booking, err := f.doorloom.Book(property.ID, "2026-10-31", "2026-11-02")
		require.NoError(t, err)
		events := f.doorloom.Take()
		_, err = f.doorloom.ChangeBooking(booking.ID, "2026-10-31", "2026-11-01")
		require.NoError(t, errors.Join(err,
			f.doorloom.SetRates(property.ID, "2026-10-01", "2026-10-01", "9007199254740993.01"),
			f.doorloom.SetRestrictions(property.ID, "2026-10-01", "2026-10-01", doorloomtest.Restriction{MinNights: 3})))
		events = append(append(events, f.doorloom.Take()...), doorloomtest.Event{Body: []byte(`{
			"id": "no-count", "sequence": 99, "type": "availability.changed", "property": {"doorloom_id": 1},
			"window": {"from": "2026-12-01", "to": "2026-12-01"}, "data": {"dates": [{"date": "2026-12-01"}]}}`)})

		for _, event := range slices.Backward(slices.Repeat(events, 2)) {
			status, err := f.doorloom.Send(t.Context(), s.url("/doorloom"), event)
			require.NoError(t, err)
			require.Equal(t, http.StatusOK, status)
		}

		require.Zero(t, s.settle().Parked)
		f.expect(`SELECT property_id || ' ' || night || ' ' || coalesce(CAST(available_units AS text), 'NULL') FROM availability`,
			"1 2026-10-31 0", "1 2026-11-01 1", "1 2026-12-01 NULL")
		f.expect(`SELECT property_id || ' ' || night || ' ' || base_price FROM rates`, "1 2026-10-01 9007199254740993.01")
		f.expect(`SELECT property_id || ' ' || night || ' ' || min_nights FROM restrictions WHERE max_nights IS NULL`, "1 2026-10-01 3")
		f.expect(`SELECT id || ' ' || revision || ' ' || status || ' ' || check_out FROM bookings`, "1 2 confirmed 2026-11-01")
		require.Empty(t, f.doorloom.Requests())
	})
}

func TestMissedLastEventIsCaughtUp(t *testing.T) {
	f := setup(t, testdb.SQLite(t))
	f.start("-doorloom-interval", "50ms").url("")
	property, err := f.doorloom.AddProperty("lakeside", 1)
	require.NoError(t, err)
	for _, price := range []string{"100", "200.5"} {
		require.NoError(t, f.doorloom.SetRates(property.ID, "2026-10-01", "2026-10-01", price))
		f.doorloom.Flush()
		f.expect(`SELECT base_price FROM rates`, price)
	}
}

func TestBIRPRecordsAndStepsApplyOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d testdb.Database) {
		f := setup(t, d)
		s := f.start()
		require.NoError(t, errors.Join(
			f.birp.Put("product", "9007199254740993", map[string]int64{"id": 9007199254740993}),
			f.birp.Put("category", "it's; ชา", map[string]string{"name": "a\x00b"}),
			f.birp.Put("stock_level", "s1", map[string]int{"quantity": 4}),
			f.birp.Put("order", "o1", nil), f.birp.Put("order", "o2", nil), f.birp.Step("order", "o1", "confirmed"),
			f.birp.Put("customer", "c1", nil)))
		f.birp.Flush()
		require.NoError(t, f.birp.Delete("order", "o2"))
		require.NoError(t, f.birp.DeliverWith(t.Context(), s.url("/birp"), birptest.Chaos{Repeat: 1, Shuffle: true}))

		var want []string
		for _, resource := range []string{"product", "category", "stock_level", "order"} {
			for id, data := range f.birp.Records(resource) {
				want = append(want, resource+" "+id+" "+string(data))
			}
		}
		require.Zero(t, s.settle().Parked)
		f.expect(`SELECT resource || ' ' || id || ' ' || data FROM records`, want...)
		f.expect(`SELECT event_id || ' ' || type FROM steps`, f.birp.Events()[5].ID+" order.confirmed")
		s.logged(`not mirrored.* type=customer.created`)
	})
}

func TestReconcileFindsMissedDeletionsAndDistrustsAnEmptyListing(t *testing.T) {
	f := setup(t, testdb.SQLite(t))
	const ids = `SELECT id FROM records`
	require.NoError(t, errors.Join(f.birp.Put("product", "p1", nil), f.birp.Put("product", "p2", nil)))
	s := f.start("-reconcile")
	s.logged("full reconcile finished")
	f.expect(ids, "p1", "p2")
	s.stop()

	require.NoError(t, f.birp.Delete("product", "p1"))
	s = f.start("-reconcile")
	f.expect(ids, "p2")
	s.stop()

	require.NoError(t, f.birp.Delete("product", "p2"))
	s = f.start("-reconcile")
	s.logged("full reconcile failed")
	s.settle()
	f.expect(ids, "p2")
	s.stop()

	f.start("-trust-api")
	f.expect(ids)
}

func TestRetryParkedAppliesWhatCanBeAndParksTheRestAgain(t *testing.T) {
	f := setup(t, testdb.SQLite(t))
	delete(f.env, "DOORLOOM_API_KEY")
	s := f.start()
	for _, body := range []string{
		`{"id": "first", "sequence": 1, "type": "booking.changed", "data": {"id": 1, "revision": 1}}`,
		`{"id": "same-sequence", "sequence": 1, "type": "booking.changed", "data": {"id": 2, "revision": 1}}`,
		`{"id": "no-booking", "sequence": 2, "type": "booking.changed"}`,
	} {
		status, err := f.doorloom.Send(t.Context(), s.url("/doorloom"), doorloomtest.Event{Body: []byte(body)})
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, status)
	}
	require.EqualValues(t, 2, s.settle().Parked)
	s.stop()

	s = f.start("-retry-parked")
	require.EqualValues(t, 1, s.settle().Parked)
	f.expect(`SELECT id FROM bookings`, "1", "2")
}

func TestReplicasStartTogether(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d testdb.Database) {
		d.Source = strings.Replace(d.Source, "postgres://", "postgresql://", 1)
		f := setup(t, d)
		for _, s := range []*service{f.start(), f.start(), f.start(), f.start()} {
			require.Len(t, s.health(t).Accounts, 2)
		}
	})
}

func TestHealthCountsTroubleOfTheVendorsThatAreOn(t *testing.T) {
	f := setup(t, testdb.SQLite(t))
	delete(f.env, "DOORLOOM_WEBHOOK_SECRET")
	s := f.start()
	send := func(path string, body string) int {
		status, err := f.birp.Send(t.Context(), s.url(path), birptest.Event{Body: []byte(body)})
		require.NoError(t, err)
		return status
	}
	require.Equal(t, http.StatusNotFound, send("/doorloom", `{}`))
	require.Equal(t, http.StatusOK, send("/birp", `{"id": "unreadable", "type": "product.updated"}`))
	status, err := f.doorloom.Send(t.Context(), s.url("/birp"), f.doorloom.Ping())
	require.NoError(t, err)
	require.Equal(t, http.StatusUnauthorized, status)

	h := s.settle()
	require.EqualValues(t, 1, h.Parked)
	require.EqualValues(t, 1, h.SignatureFailures)
	require.Len(t, h.Accounts, 1)
	require.Equal(t, "birp", h.Accounts[0].Account)
	require.Empty(t, f.doorloom.Requests())
}

func TestHealthIs503WithoutTheDatabase(t *testing.T) {
	db, log := testdb.SQLite(t).Open(t), slog.New(slog.DiscardHandler)
	v, err := newDoorloom(t.Context(), config{doorloom: vendorConfig{secret: "s"}}, db, log)
	require.NoError(t, err)
	require.NoError(t, db.Close())

	answer := httptest.NewRecorder()
	healthHandler([]vendor{v}, log)(answer, httptest.NewRequest(http.MethodGet, "/healthz", nil))
	require.Equal(t, http.StatusServiceUnavailable, answer.Code)
}

func TestBadSettingsStopTheStartAndShowNoCredential(t *testing.T) {
	f := setup(t, testdb.SQLite(t))
	whole, notPostgres := f.env, f.birp.URL[len("http://"):]
	for _, c := range []struct {
		want        string
		unset, args []string
	}{
		{"no vendor is on", []string{"DOORLOOM_WEBHOOK_SECRET", "BIRP_WEBHOOK_SECRET"}, nil},
		{"BIRP_BASE_URL", []string{"BIRP_BASE_URL"}, nil},
		{"BIRP_API_KEY", []string{"BIRP_API_KEY"}, nil},
		{"usage", nil, []string{"hunter2"}},
		{"CONSOLE_PASSWORD", nil, []string{"-console", "127.0.0.1:0"}},
		{"must be positive", nil, []string{"-birp-interval", "0"}},
		{"in-memory", nil, []string{"-db", ":memory:"}},
		{"-db must be", nil, []string{"-db", "mysql://app:hunter2@" + notPostgres}},
		{"-db must be", nil, []string{"-db", "dbname=app password=hunter2"}},
		{"not a valid PostgreSQL URL", nil, []string{"-db", "postgres://" + notPostgres + "/app?password=hunter2&sslmode=maybe"}},
		{"not a valid PostgreSQL URL", nil, []string{"-db", "postgres://" + notPostgres + "/hunter2@host/app"}},
		{"cannot reach the database", nil, []string{"-db", "postgres://app:hunter2@" + notPostgres + "/app?sslmode=disable&connect_timeout=1"}},
	} {
		f.env = maps.Clone(whole)
		for _, name := range c.unset {
			delete(f.env, name)
		}
		err := f.run(t.Context(), slog.New(slog.DiscardHandler), c.args...)
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
