package doorloomtest_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/fake/faketest"
)

// lake is the id of the property that setup adds, with two units.
const lake = 1

type fixture struct {
	*doorloomtest.Server
	faketest.Client
	clock *doorloomtest.Clock
}

func setup(t *testing.T, config doorloomtest.Config) fixture {
	config.Clock = doorloomtest.NewClock(faketest.Start)
	server := doorloomtest.NewServer(config)
	t.Cleanup(server.Close)
	_, err := server.AddProperty("lake", 2)
	require.NoError(t, err)
	return fixture{server, faketest.Client{T: t, URL: server.URL, APIKey: server.APIKey}, config.Clock}
}

// price makes one event for each month of the range.
func (f fixture) price(from, to, price string) {
	require.NoError(f.T, f.SetRates(lake, from, to, price))
	f.Flush()
}

func describe(events []doorloomtest.Event) []string {
	var lines []string
	for _, e := range events {
		body := faketest.JSON(e.Body)
		line := body.Text("sequence") + " " + body.Text("type")
		if body.Text("window") != "null" {
			line += " " + body.Text("window.from") + " " + body.Text("window.to")
		}
		lines = append(lines, line)
	}
	return lines
}

func TestChangeAcrossMonthsIsOneEventForEach(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	_, err := f.Book(lake, "2026-12-31", "2027-01-03")
	require.NoError(t, err)
	events := f.Events()
	assert.Equal(t, []string{
		"1 booking.changed",
		"2 availability.changed 2026-12-31 2026-12-31",
		"3 availability.changed 2027-01-01 2027-01-02",
	}, describe(events))
	assert.Equal(t, "doorloom", faketest.JSON(events[0].Body).Text("data.origin"))
	body := faketest.JSON(events[2].Body)
	assert.Equal(t, events[2].ID, body.Text("id"))
	assert.JSONEq(t, `{"doorloom_id":1,"external_id":"lake"}`, string(body.At("property")))
	assert.Equal(t, []string{"1", "1"}, body.At("data.dates").Each("available_units"))
}

func TestBurstBecomesOneFullEventAfterTenSeconds(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	require.NoError(t, f.SetRates(lake, "2026-10-01", "2026-10-01", "10.50"))
	f.clock.Advance(9 * time.Second)
	require.NoError(t, f.SetRates(lake, "2026-10-03", "2026-10-03", "30"))
	assert.Empty(t, f.Do("GET", "/events", "").Body.At("data").Items())
	assert.Equal(t, map[string]string{"2026-10-01": "10.50", "2026-10-02": "1000", "2026-10-03": "30"}, f.Rates(lake))

	f.clock.Advance(time.Second)
	require.NoError(t, f.SetRates(lake, "2026-10-02", "2026-10-02", "20"))
	rows := f.Do("GET", "/events", "").Body.At("data").Items()
	require.Len(t, rows, 1)
	assert.Equal(t, []string{"10.50", "1000", "30"}, rows[0].At("event.data.dates").Each("base_price"))
}

func TestOnlyAWaitingEventThatIsFullyCoveredIsSuperseded(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	f.price("2026-10-05", "2026-10-06", "1")
	f.Take()
	f.price("2026-10-05", "2026-10-06", "2")
	f.price("2026-10-09", "2026-10-11", "3")
	require.NoError(t, f.Block(lake, "2026-10-05", "2026-10-06", 1))
	f.price("2026-10-01", "2026-10-10", "4")

	var statuses []doorloomtest.Status
	for _, e := range f.Events() {
		statuses = append(statuses, e.Status)
	}
	assert.Equal(t, []doorloomtest.Status{"delivered", "superseded", "pending", "pending", "pending"}, statuses)
}

func TestSupersededEventIsListedAsConfigured(t *testing.T) {
	for listing, want := range map[doorloomtest.Listing][]string{
		doorloomtest.ListEmpty:   {"", "2"},
		doorloomtest.ListOmitted: {"2"},
		doorloomtest.ListWhole:   {"1", "2"},
	} {
		f := setup(t, doorloomtest.Config{Superseded: listing})
		f.price("2026-10-01", "2026-10-01", "1")
		f.price("2026-10-01", "2026-10-01", "2")
		assert.Equal(t, want, f.Do("GET", "/events", "").Body.At("data").Each("event.sequence"))
	}
}

func TestListingPagesAndOmitsExpiredEvents(t *testing.T) {
	f := setup(t, doorloomtest.Config{PageSize: 3})
	f.price("2026-01-01", "2026-06-30", "1")
	f.Expire(1)
	for query, want := range map[string]string{
		"limit=2":                      "[2 3] 3 true",
		"after_sequence=1&limit=200":   "[2 3 4] 4 true",
		"after_sequence=3&limit=200":   "[4 5 6] 6 false",
		"after_sequence=100&limit=200": "[] 100 false",
	} {
		page := f.Do("GET", "/events?"+query, "").Body
		assert.Equal(t, want, fmt.Sprintf("%v %s %s",
			page.At("data").Each("event.sequence"), page.At("cursor.next_after_sequence"), page.At("cursor.has_more")))
	}
	assert.Equal(t, http.StatusUnprocessableEntity, f.Do("GET", "/events?limit=0", "").Status)
}

func TestDeliveryIsSignedInOrderAndStopsAtAFailure(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	endpoint := faketest.NewEndpoint(t, 204, 503)
	f.price("2026-10-01", "2026-12-31", "1")
	require.ErrorContains(t, f.Deliver(t.Context(), endpoint.URL), "503")
	assert.Len(t, f.Pending(), 2)

	f.clock.Advance(time.Hour)
	require.NoError(t, f.Deliver(t.Context(), endpoint.URL))
	assert.Equal(t, []string{"1", "2", "2", "3"}, endpoint.Each("sequence"))
	assert.Empty(t, f.Pending())
	last := endpoint.Deliveries()[3]
	assert.Equal(t, faketest.Signature(f.Secret, f.clock.Now(), last.Body), last.Header.Get("X-Doorloom-Signature"))
}

func TestDeadLetterIsPassedOverAndRedeliveredAsANewEvent(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	endpoint := faketest.NewEndpoint(t)
	f.price("2026-10-31", "2026-11-01", "1")
	require.NoError(t, f.DeadLetter(1))
	f.price("2026-10-31", "2026-10-31", "2")
	require.NoError(t, f.Deliver(t.Context(), endpoint.URL))
	assert.Equal(t, []string{"2", "3"}, endpoint.Each("sequence"))
	assert.Equal(t, "1", f.Do("GET", "/events", "").Body.Text("data.0.event.sequence"))
	require.Error(t, f.DeadLetter(2))

	fresh, err := f.Redeliver(1)
	require.NoError(t, err)
	assert.Equal(t, []string{"4 rates.changed 2026-10-31 2026-10-31"}, describe(f.Pending()))
	assert.NotEqual(t, f.Events()[0].ID, fresh.ID)
	assert.Equal(t, "2", faketest.JSON(fresh.Body).Text("data.dates.0.base_price"))
}

func TestPingTakesNoSequence(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	endpoint := faketest.NewEndpoint(t)
	status, err := f.Send(t.Context(), endpoint.URL, f.Ping())
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, status)
	assert.Equal(t, []string{"ping"}, endpoint.Each("type"))
	assert.Empty(t, f.Events())
}

func TestStaffActionsRefuseBadInput(t *testing.T) {
	f := setup(t, doorloomtest.Config{})
	require.ErrorContains(t, f.SetRates(9, "2026-10-01", "2026-10-01", "1"), "no property 9")
	require.ErrorContains(t, f.SetRates(lake, "2026-10-01", "2026-10-01", "1,5"), "decimal")
	require.ErrorContains(t, f.Block(lake, "2026-10-1", "2026-10-01", 1), "YYYY-MM-DD")
	require.ErrorContains(t, f.Block(lake, "0001-01-01", "9999-12-31", 1), "nights")
	require.NoError(t, f.Block(lake, "2026-10-02", "2026-10-02", 2))
	_, err := f.Book(lake, "2026-10-01", "2026-10-03")
	require.ErrorIs(t, err, doorloomtest.ErrUnavailable)
}

func TestEventsAppliedInOrderEndAtTheServersState(t *testing.T) {
	for seed := range uint64(50) {
		f := setup(t, doorloomtest.Config{})
		random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // A seeded history must repeat.
		var events []doorloomtest.Event
		for range 60 {
			if f.actAtRandom(random); random.IntN(10) == 0 {
				events = append(events, f.Take()...)
			}
		}

		units, prices, stays := map[string]int{}, map[string]string{}, map[string]doorloomtest.Restriction{}
		wantUnits, wantPrices, wantStays := f.Availability(lake), f.Rates(lake), f.Restrictions(lake)
		for _, e := range append(events, f.Take()...) {
			for _, night := range faketest.JSON(e.Body).At("data.dates").Items() {
				switch date := night.Text("date"); e.Type {
				case "availability.changed":
					units[date], _ = strconv.Atoi(night.Text("available_units"))
				case "rates.changed":
					prices[date] = night.Text("base_price")
				case "restrictions.changed":
					shortest, _ := strconv.Atoi(night.Text("min_nights"))
					stays[date] = doorloomtest.Restriction{MinNights: shortest}
				}
			}
		}
		require.Equal(t, wantUnits, units, "seed %d", seed)
		require.Equal(t, wantPrices, prices, "seed %d", seed)
		require.Equal(t, wantStays, stays, "seed %d", seed)
	}
}

// actAtRandom ignores refusals, which must leave the state as it was.
func (f fixture) actAtRandom(random *rand.Rand) {
	first := faketest.Start.AddDate(0, 0, 20+random.IntN(20))
	from, to := first.Format(time.DateOnly), first.AddDate(0, 0, 1+random.IntN(5)).Format(time.DateOnly)
	n := random.IntN(4)
	f.clock.Advance(time.Duration(random.IntN(8)) * time.Second)
	switch random.IntN(8) {
	case 0:
		_, _ = f.Book(lake, from, to)
	case 1:
		_, _ = f.ChangeBooking(int64(n), from, to)
	case 2:
		_, _ = f.CancelBooking(int64(n))
	case 3:
		_ = f.Block(lake, from, to, n)
	case 4:
		_ = f.SetUnits(lake, n)
	case 5:
		_ = f.SetRates(lake, from, to, strconv.Itoa(n))
	case 6:
		_ = f.SetRestrictions(lake, from, to, doorloomtest.Restriction{MinNights: n})
	case 7:
		f.Do("PUT", "/properties/1", fmt.Sprintf(`{"pricing":{"weekend":{"base_price":%d}}}`, n))
	}
}

func BenchmarkEmitAndList100000Events(b *testing.B) {
	for b.Loop() {
		server := doorloomtest.NewServer(doorloomtest.Config{Superseded: doorloomtest.ListWhole})
		_, err := server.AddProperty("lake", 2)
		require.NoError(b, err)
		for range 100_000 {
			require.NoError(b, server.Block(lake, "2026-10-01", "2026-10-02", 1))
			server.Flush()
		}
		client := faketest.Client{URL: server.URL, APIKey: server.APIKey}
		for after := 0; after < 100_000; after += 200 {
			_, err := client.Try(b.Context(), "GET", "/events?after_sequence="+strconv.Itoa(after), "")
			require.NoError(b, err)
		}
		server.Close()
	}
}
