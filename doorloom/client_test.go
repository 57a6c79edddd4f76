package doorloom_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/transport/stub"
)

// apiRig is a fake Doorloom whose property 1, "lakeside", has one unit, and a client of it.
type apiRig struct {
	*doorloom.Client
	server *doorloomtest.Server
}

func setupAPI(t *testing.T, cfg doorloomtest.Config) apiRig {
	server := doorloomtest.NewServer(cfg)
	t.Cleanup(server.Close)
	_, err := server.AddProperty("lakeside", 1)
	require.NoError(t, err)
	return apiRig{clientAt(t, server.URL, server.APIKey), server}
}

func clientAt(t *testing.T, url, key string) *doorloom.Client {
	client, err := doorloom.NewClient(doorloom.Config{APIKey: key, BaseURL: url, Clock: doorloomtest.NewClock(time.Now())})
	require.NoError(t, err)
	return client
}

func clientAnswered(t *testing.T, replies ...http.HandlerFunc) *doorloom.Client {
	return clientAt(t, stub.Serve(t, replies...).URL, "test-key")
}

func (r apiRig) lastRequest() doorloomtest.Request {
	requests := r.server.Requests()
	return requests[len(requests)-1]
}

func (r apiRig) book(t *testing.T) doorloom.Booking {
	booking, err := r.Bookings.Create(t.Context(), lakesideStay())
	require.NoError(t, err)
	return booking
}

func errorOnly[T any](_ T, err error) error { return err }

// octoberDay counts on into later months.
func octoberDay(n int) doorloom.Date {
	return doorloom.DateOf(time.Date(2026, time.October, n, 0, 0, 0, 0, time.UTC))
}

func lakesideStay() doorloom.BookingParams {
	return doorloom.BookingParams{
		ExternalID: "b1", PropertyExternalID: "lakeside", CheckIn: octoberDay(10), CheckOut: octoberDay(12),
		Units: []doorloom.BookingUnit{{
			ExternalID: "lakeside-1", Adults: doorloom.Some(2), Children: doorloom.Some(0),
			MealPlan: doorloom.Breakfast, StayPrice: doorloom.Some(doorloom.Paise(499910)),
		}},
		Guest:   doorloom.Guest{Name: "आशा", PhoneCode: "+91", Mobile: "9876543210"},
		Pricing: doorloom.BookingPricing{Total: doorloom.Some(doorloom.Paise(499910)), Currency: "INR"},
		Source:  doorloom.Source{Channel: "walk_in", Reference: "r1"}, Status: "confirmed", Notes: "late",
	}
}

func TestMeAndSyncReachTheirEndpoints(t *testing.T) {
	server := stub.Serve(t, stub.Reply(200, `{"message":"ok","data":{"name":"Lake","slug":"lake","plan":1}}`), stub.Reply(202, ""))
	client := clientAt(t, server.URL, "test-key")
	me, err := client.Me(t.Context())
	require.NoError(t, err)
	assert.Equal(t, doorloom.Integration{Name: "Lake", Slug: "lake", Raw: []byte(`{"name":"Lake","slug":"lake","plan":1}`)}, me)
	require.NoError(t, client.Sync(t.Context()))
	for i, want := range []string{"GET /me", "POST /sync"} {
		assert.Equal(t, want, server.Requests()[i].Method+" "+server.Requests()[i].URI)
	}
}

func TestSecondSyncOfTheDayIsRateLimited(t *testing.T) {
	r := setupAPI(t, doorloomtest.Config{})
	require.NoError(t, r.Sync(t.Context()))
	require.ErrorIs(t, r.Sync(t.Context()), doorloom.ErrRateLimited)
}

func TestPropertyIsCreatedOnceThroughALostReply(t *testing.T) {
	r := setupAPI(t, doorloomtest.Config{})
	r.server.Inject(doorloomtest.Fault{Kind: doorloomtest.DropAfterCommit})
	params := doorloom.PropertyParams{
		ExternalID: "hill", Name: "Hill", Type: "room", Category: "resort_hotel", Description: "Quiet",
		Address:   doorloom.Address{Line1: "1 Road", City: "Ooty", State: "TN", PinCode: "643001", Country: "IN"},
		Space:     doorloom.Space{Bedrooms: doorloom.Some(0), Washrooms: doorloom.Some(1)},
		Occupancy: doorloom.Occupancy{MaxGuests: 2},
		Units:     []doorloom.UnitParams{{ExternalID: "h1", Name: "One", Code: "H1", MaxOccupancy: 2}},
		Pricing:   doorloom.PropertyPricing{Weekday: doorloom.Rate{BasePrice: doorloom.Some(doorloom.Paise(249950))}},
		Extra:     json.RawMessage(`{"address":{"landmark":"Lake"}}`),
	}
	property, err := r.Properties.Create(t.Context(), params)
	require.NoError(t, err)
	assert.JSONEq(t, `{"external_id":"hill","name":"Hill","property_type":"room","property_category":"resort_hotel","description":"Quiet",
		"address":{"address_line_1":"1 Road","city":"Ooty","state":"TN","pin_code":"643001","country":"IN","landmark":"Lake"},
		"space":{"bedrooms":0,"washrooms":1},"occupancy":{"max_guests":2},"pricing":{"weekday":{"base_price":2499.5}},
		"units":[{"external_id":"h1","name":"One","code":"H1","max_occupancy":2}]}`, string(r.lastRequest().Body))
	assert.Len(t, r.server.Properties(), 2)
	assert.Equal(t, "2 hill h1", strconv.FormatInt(property.ID, 10)+" "+property.ExternalID+" "+property.Units[0].ExternalID)
	assert.NotZero(t, property.Units[0].ID)

	var exists *doorloom.ExistsError
	require.ErrorAs(t, errorOnly(r.Properties.Create(t.Context(), params)), &exists)
	assert.Equal(t, property.ID, exists.ExistingID)
}

func TestReplaceIsRepeatedWithoutAKey(t *testing.T) {
	r := setupAPI(t, doorloomtest.Config{})
	r.server.Inject(doorloomtest.Fault{Kind: doorloomtest.Drop})
	params := doorloom.PropertyParams{ExternalID: "lakeside", Name: "New", Units: []doorloom.UnitParams{}}
	require.NoError(t, r.Properties.Replace(t.Context(), 1, params))
	assert.JSONEq(t, `{"external_id":"lakeside","name":"New","units":[]}`, string(r.lastRequest().Body))
	assert.NotContains(t, r.lastRequest().Header, "Idempotency-Key")
	assert.Equal(t, "New", r.server.Properties()[0].Name)
}

func TestBookingIsCreatedOnceThroughALostReplyAndReadBack(t *testing.T) {
	r, params := setupAPI(t, doorloomtest.Config{}), lakesideStay()
	r.server.Inject(doorloomtest.Fault{Kind: doorloomtest.DropAfterCommit})
	created, err := r.Bookings.Create(t.Context(), params)
	require.NoError(t, err)
	assert.JSONEq(t, `{"external_booking_id":"b1","property":{"external_id":"lakeside"},"check_in":"2026-10-10","check_out":"2026-10-12",
		"units":[{"external_unit_id":"lakeside-1","adults":2,"children":0,"meal_plan":"CP","stay_price":4999.1}],
		"guest":{"name":"आशा","phone_code":"+91","mobile":"9876543210"},"pricing":{"total":4999.1,"currency":"INR"},
		"source":{"channel":"walk_in","reference":"r1"},"status":"confirmed","notes":"late"}`, string(r.lastRequest().Body))
	assert.Len(t, r.server.Bookings(), 1)
	assert.Equal(t, lakesideStay(), params)

	read, err := r.Bookings.Get(t.Context(), created.ID)
	require.NoError(t, err)
	assert.Equal(t, []int64{1, 1, 1, 1}, []int64{created.ID, created.Revision, read.ID, read.Revision})
	assert.Equal(t, []any{params.CheckOut, params.Guest.Name, params.Pricing.Total}, []any{read.CheckOut, read.Guest.Name, read.Pricing.Total})
	require.ErrorIs(t, errorOnly(r.Bookings.Get(t.Context(), 99)), doorloom.ErrNotFound)
}

func TestTakenNightsComeWithTheRefusal(t *testing.T) {
	r := setupAPI(t, doorloomtest.Config{})
	r.book(t)
	_, err := r.Bookings.Create(t.Context(), lakesideStay())
	var unavailable *doorloom.UnavailableError
	require.ErrorAs(t, err, &unavailable)
	require.ErrorIs(t, err, doorloom.ErrNoWork)
	assert.Equal(t, doorloom.PropertyRef{ID: 1, ExternalID: "lakeside"}, unavailable.Property)
	assert.Equal(t, doorloom.Window{From: octoberDay(10), To: octoberDay(11)}, unavailable.Window)
	require.Len(t, unavailable.Dates, 2)
	assert.Equal(t, doorloom.Some(0), unavailable.Dates[1].AvailableUnits)
}

func TestBookingPatchSendsWhatIsSetAndNothingElse(t *testing.T) {
	server := stub.Serve(t, stub.Reply(200, `{"data":{"id":7,"revision":4}}`))
	booking, err := clientAt(t, server.URL, "test-key").Bookings.Update(t.Context(), 7, doorloom.BookingPatch{
		IfRevision: doorloom.Some[int64](3), Units: doorloom.Some[[]doorloom.BookingUnit](nil), Notes: doorloom.Null[string](),
		Guest:   doorloom.Some(doorloom.GuestPatch{Name: doorloom.Some(""), Mobile: doorloom.Null[string]()}),
		Pricing: doorloom.Some(doorloom.BookingPricing{Total: doorloom.Some(doorloom.Paise(0))}),
		Extra:   map[string]bool{"paid": false},
	})
	require.NoError(t, err)
	sent := server.Requests()[0]
	assert.Equal(t, "PATCH /bookings/7 3", sent.Method+" "+sent.URI+" "+sent.Header.Get("If-Match"))
	assert.JSONEq(t, `{"units":[],"notes":null,"guest":{"name":"","mobile":null},"pricing":{"total":0},"paid":false}`, sent.Body)
	assert.EqualValues(t, 4, booking.Revision)
}

func TestUpdateSaysWhetherItMayHaveRun(t *testing.T) {
	for name, c := range map[string]struct {
		fault      doorloomtest.FaultKind
		ifRevision doorloom.Opt[int64]
		outcome    error
		attempts   int
		// current is the revision in the RevisionError, if there is one.
		current int64
	}{
		"stale revision":          {0, doorloom.Some[int64](9), doorloom.ErrNoWork, 1, 1},
		"412 by its own attempt":  {doorloomtest.DropAfterCommit, doorloom.Some[int64](1), doorloom.ErrOutcomeUnknown, 2, 2},
		"lost, with no condition": {doorloomtest.DropAfterCommit, doorloom.Opt[int64]{}, doorloom.ErrOutcomeUnknown, 1, 0},
		"lost before it ran":      {doorloomtest.Drop, doorloom.Some[int64](1), nil, 2, 0},
	} {
		r := setupAPI(t, doorloomtest.Config{})
		id := r.book(t).ID
		r.server.Inject(doorloomtest.Fault{Kind: c.fault})
		_, err := r.Bookings.Update(t.Context(), id, doorloom.BookingPatch{IfRevision: c.ifRevision, Notes: doorloom.Some("early")})
		require.ErrorIs(t, err, c.outcome, name)
		assert.Len(t, r.server.Requests()[1:], c.attempts, name)
		conflict := &doorloom.RevisionError{}
		assert.Equal(t, c.current != 0, errors.As(err, &conflict), name)
		assert.Equal(t, c.current, conflict.CurrentRevision, name)
	}
}

func TestCancelWhoseConnectionDropsIsNotResent(t *testing.T) {
	r := setupAPI(t, doorloomtest.Config{})
	id := r.book(t).ID // leaves a connection to reuse
	r.server.Inject(doorloomtest.Fault{Kind: doorloomtest.Drop})
	require.ErrorIs(t, errorOnly(r.Bookings.Cancel(t.Context(), id, "ill")), doorloom.ErrOutcomeUnknown)
	assert.Len(t, r.server.Requests(), 2)

	cancelled, err := r.Bookings.Cancel(t.Context(), id, "ill")
	require.NoError(t, err)
	assert.Equal(t, []int64{id, 2}, []int64{cancelled.ID, cancelled.Revision})
	assert.JSONEq(t, `{"reason":"ill"}`, string(r.lastRequest().Body))
}

func TestBadParamsAreRefusedBeforeSending(t *testing.T) {
	r, ctx := setupAPI(t, doorloomtest.Config{}), t.Context()
	_, listErrs := stub.Collect(r.Events.List(ctx, -1))
	for want, err := range map[string]error{
		"not positive":             errorOnly(r.Bookings.Get(ctx, 0)),
		"Units are nil":            r.Properties.Replace(ctx, 1, doorloom.PropertyParams{}),
		"takes no idempotency key": errorOnly(r.Bookings.Cancel(ctx, 1, "", doorloom.WithKey("k"))),
		"invalid UTF-8":            errorOnly(r.Bookings.Create(ctx, doorloom.BookingParams{Notes: "\xff"})),
		"negative":                 errors.Join(listErrs...),
		"property 60: ExternalID is missing": errorOnly(
			r.Properties.CreateMany(ctx, append(numberedProperties(60), doorloom.PropertyParams{}))),
		`"p0" is repeated`:        errorOnly(r.Properties.CreateMany(ctx, slices.Repeat(numberedProperties(30), 2))),
		"invalid idempotency key": errorOnly(r.Properties.CreateMany(ctx, numberedProperties(30), doorloom.WithKey(""))),
	} {
		require.ErrorIs(t, err, doorloom.ErrInvalidRequest, want)
		require.ErrorContains(t, err, want)
	}
	assert.Empty(t, r.server.Requests())
}

func TestSuccessWithoutItsFieldsIsAnErrorAndNotAZeroValue(t *testing.T) {
	ctx := t.Context()
	for _, body := range []string{"<html>", "{}", `{"data":null}`, `{"data":{}}`, `{"data":{"revision":null}}`, `{"id":7,"revision":1}`} {
		client := clientAnswered(t, stub.Reply(200, body))
		_, listErrs := stub.Collect(client.Events.List(ctx, 0))
		for _, err := range []error{
			errorOnly(client.Me(ctx)), errorOnly(client.Bookings.Get(ctx, 7)), errorOnly(client.Bookings.Create(ctx, lakesideStay())),
			errorOnly(client.Properties.Create(ctx, doorloom.PropertyParams{})),
			errorOnly(client.Properties.CreateMany(ctx, numberedProperties(1))), errors.Join(listErrs...),
		} {
			require.ErrorIs(t, err, doorloom.ErrUnexpectedReply, body)
		}
	}
}

func TestBookingWithNoRevisionFailsAReadButNotAWrite(t *testing.T) {
	client := clientAnswered(t, stub.Reply(200, `{"data":{"id":7}}`))
	require.ErrorIs(t, errorOnly(client.Bookings.Get(t.Context(), 7)), doorloom.ErrUnexpectedReply)
	created, err := client.Bookings.Create(t.Context(), lakesideStay())
	require.NoError(t, err)
	assert.Equal(t, []int64{7, 0}, []int64{created.ID, created.Revision})
}

func TestReplyAboutAnotherBookingIsAnError(t *testing.T) {
	_, err := clientAnswered(t, stub.Reply(200, `{"data":{"id":8,"revision":1}}`)).Bookings.Get(t.Context(), 7)
	require.ErrorIs(t, err, doorloom.ErrUnexpectedReply)
}

func TestIDsInAReplyMayBeQuotedOrPast2To53(t *testing.T) {
	client := clientAnswered(t, stub.Reply(201,
		`{"data":{"id":"9007199254740993","revision":2.0,"notes":null,"doorloom_id":"5","units":[{"inventory_id":6.0}]}}`))
	booking, err := client.Bookings.Create(t.Context(), lakesideStay())
	require.NoError(t, err)
	property, err := client.Properties.Create(t.Context(), doorloom.PropertyParams{})
	require.NoError(t, err)
	assert.Equal(t, []int64{1<<53 + 1, 2, 5, 6}, []int64{booking.ID, booking.Revision, property.ID, property.Units[0].ID})
}
