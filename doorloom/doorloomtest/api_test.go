package doorloomtest_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/fake/faketest"
)

const (
	hill = `{"external_id":"hill","name":"Hill","units":[{"external_id":"h1"}]}`
	stay = `{"external_booking_id":"b-1","property":{"external_id":"lake"},"units":[{"external_unit_id":"lake-1"}],
		"check_in":"2026-10-10","check_out":"2026-10-12","guest":{"name":"Asha","mobile":"1"},
		"pricing":{"total":4999.10,"currency":"INR"},"notes":"late"}`
)

func TestMeNamesTheIntegration(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	assert.Equal(t, "test-integration", f.Do("GET", "/me", "").Body.Text("data.slug"))
	for _, path := range []string{"/unknown", "/bookings/1", "/bookings/x"} {
		assert.Equal(t, "NOT_FOUND", f.Do("GET", path, "").Body.Text("code"))
	}
}

func TestRepeatedExternalIDNamesTheExistingProperty(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	assert.JSONEq(t, `{"data":{"doorloom_id":2,"external_id":"hill","units":[{"external_unit_id":"h1","inventory_id":3}]}}`,
		string(f.Do("POST", "/properties", hill).Body))
	again := f.Do("POST", "/properties", hill).Body
	assert.Equal(t, "PROPERTY_EXTERNAL_ID_EXISTS", again.Text("code"))
	assert.Equal(t, "2", again.Text("errors.doorloom_id"))
}

func TestBulkCreateAnswers200WithFailedRowsAndTakes25AtMost(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	response := f.Do("POST", "/properties/bulk", `{"properties":[`+hill+`,{"external_id":"lake"},{}]}`)
	assert.Equal(t, http.StatusOK, response.Status)
	rows := response.Body.At("data.results")
	assert.Equal(t, []string{"created", "failed", "failed"}, rows.Each("status"))
	assert.Equal(t, []string{"", "lake", ""}, rows.Each("external_id"))
	assert.Equal(t, "hill", rows.Text("0.property.external_id"))
	assert.Equal(t, "1", rows.Text("1.error.errors.doorloom_id"))

	assert.Equal(t, 200, f.Do("POST", "/properties/bulk", `{"properties":[`+strings.Repeat("{},", 24)+`{}]}`).Status)
	assert.Equal(t, 422, f.Do("POST", "/properties/bulk", `{"properties":[`+strings.Repeat("{},", 25)+`{}]}`).Status)
}

func TestKeyedCreateRunsOnce(t *testing.T) {
	for path, body := range map[string]string{"/properties": hill, "/properties/bulk": `{"properties":[` + hill + `]}`, "/bookings": stay} {
		f := setup(t, doorloomtest.Config{})
		first := f.Do("POST", path, body, "Idempotency-Key", "k")
		assert.Less(t, first.Status, 300)
		assert.Equal(t, first.Body, f.Do("POST", path, body, "Idempotency-Key", "k").Body)
		assert.Equal(t, "IDEMPOTENCY_KEY_REUSED", f.Do("POST", path, "{}", "Idempotency-Key", "k").Body.Text("code"))
	}
}

func TestPutKeepsWhatItLeavesOut(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	f.Do("PUT", "/properties/1", `{"name":"Lake House"}`)
	assert.Equal(t, []string{"1 property.changed"}, describe(f.Take()))
	f.Do("PUT", "/properties/1", `{"units":[{"external_id":"lake-2"},{"external_id":"loft"}]}`)
	assert.Equal(t, []doorloomtest.Property{{ID: 1, ExternalID: "lake", Name: "Lake House", Units: []string{"lake-2", "loft"}}}, f.Properties())
	assert.Equal(t, []string{"true", "false", "false"}, faketest.JSON(f.Take()[1].Body).At("data.units").Each("deleted"))
}

func TestBookingTakesItsNightsAndIsEchoed(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	created := f.Do("POST", "/bookings", stay)
	assert.Equal(t, http.StatusCreated, created.Status)
	assert.JSONEq(t, `{"data":{"id":1,"revision":1}}`, string(created.Body))
	assert.Equal(t, map[string]int{"2026-10-10": 1, "2026-10-11": 1}, f.Availability(lake))

	echo := faketest.JSON(f.Events()[0].Body).At("data")
	assert.Equal(t, "partner", echo.Text("origin"))
	assert.Equal(t, "4999.10", echo.Text("pricing.total"))
	assert.Equal(t, echo, f.Do("GET", "/bookings/1", "").Body.At("data"))

	refused := f.Do("POST", "/bookings", stay)
	assert.Equal(t, http.StatusConflict, refused.Status)
	assert.Equal(t, "UNAVAILABLE", refused.Body.Text("code"))
	assert.Equal(t, []string{"2026-10-10", "2026-10-11"}, refused.Body.At("errors.availability.dates").Each("date"))
}

func TestPatchChecksTheRevisionAndChangesOnlyWhatItNames(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	f.Do("POST", "/bookings", stay)
	assert.Equal(t, "2", f.Do("PATCH", "/bookings/1", `{"notes":null,"check_out":"2026-10-11"}`, "If-Match", "1").Body.Text("data.revision"))
	assert.Equal(t, map[string]int{"2026-10-10": 1, "2026-10-11": 2}, f.Availability(lake))
	booking := f.Do("GET", "/bookings/1", "").Body
	assert.Equal(t, "null", booking.Text("data.notes"))
	assert.Equal(t, "Asha", booking.Text("data.guest.name"))

	stale := f.Do("PATCH", "/bookings/1", `{}`, "If-Match", "1")
	assert.Equal(t, http.StatusPreconditionFailed, stale.Status)
	assert.Equal(t, "2", stale.Body.Text("errors.current_revision"))
	assert.Equal(t, http.StatusUnprocessableEntity, f.Do("PATCH", "/bookings/1", `{"source":{}}`).Status)
}

func TestBookingKeepsNightsThatWereBlockedLater(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	f.Do("POST", "/bookings", stay)
	require.NoError(t, f.Block(lake, "2026-10-01", "2026-10-31", 2))
	assert.Equal(t, http.StatusOK, f.Do("PATCH", "/bookings/1", `{"notes":"x"}`).Status)
	_, err := f.ChangeBooking(1, "2026-10-10", "2026-10-13")
	require.ErrorIs(t, err, doorloomtest.ErrUnavailable)
}

func TestCancelFreesTheNightsOnce(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	f.Do("POST", "/bookings", stay)
	assert.Equal(t, "2", f.Do("POST", "/bookings/1/cancel", `{"reason":"ill"}`).Body.Text("data.revision"))
	assert.Equal(t, map[string]int{"2026-10-10": 2, "2026-10-11": 2}, f.Availability(lake))
	assert.Equal(t, "ill", faketest.JSON(f.Events()[0].Body).Text("data.cancellation_note"))
	assert.Equal(t, http.StatusConflict, f.Do("POST", "/bookings/1/cancel", "").Status)
	assert.Equal(t, "cancelled", f.Bookings()[0].Status)
}

func TestSyncQueuesTheFullStateOnceIn24Hours(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	f.Do("POST", "/bookings", stay)
	f.Take()
	assert.Equal(t, http.StatusAccepted, f.Do("POST", "/sync", "").Status)
	assert.Equal(t, []string{
		"3 property.changed",
		"4 inventory.changed",
		"5 booking.changed",
		"6 availability.changed 2026-10-10 2026-10-11",
		"7 rates.changed 2026-10-10 2026-10-11",
		"8 restrictions.changed 2026-10-10 2026-10-11",
	}, describe(f.Take()))

	f.clock.Advance(23 * time.Hour)
	assert.Equal(t, "3600", f.Do("POST", "/sync", "").Header.Get("Retry-After"))
	f.clock.Advance(time.Hour)
	assert.Equal(t, http.StatusAccepted, f.Do("POST", "/sync", "").Status)
}
