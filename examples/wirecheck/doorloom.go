package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/oncekit/oncekit/doorloom"
)

// eventSample is how many listed events are decoded.
const eventSample = 200

// loomEnvelope and loomPage name the members that the SDK reads outside its exported types.
type loomEnvelope struct {
	ID       json.RawMessage      `json:"id"`
	Sequence json.RawMessage      `json:"sequence"`
	Type     json.RawMessage      `json:"type"`
	Property doorloom.PropertyRef `json:"property"`
	Window   doorloom.Window      `json:"window"`
	Data     json.RawMessage      `json:"data"`
}

type loomPage struct {
	Data []struct {
		Event json.RawMessage `json:"event"`
	} `json:"data"`
	Cursor struct {
		Next json.RawMessage `json:"next_after_sequence"`
		More json.RawMessage `json:"has_more"`
	} `json:"cursor"`
}

type loomCheck struct {
	*vendor
	api                                         *doorloom.Client
	base, bearer, me, page, after, events, read *assumption
	// booking is from the last booking.changed that was listed.
	booking doorloom.Booking
}

func checkDoorloom(ctx context.Context, v *vendor) {
	why := v.whyNoCall()
	c := &loomCheck{
		vendor: v,
		base:   v.assume("the API is at the base URL", "Config.BaseURL", why),
		bearer: v.assumeBearer(),
		me:     v.assume("GET /me has a name or slug under data", "Wire.RewriteReply", why),
		page:   v.assume("GET /events has data[].event and a cursor", "Wire.RewriteReply", why),
		after:  v.assume("GET /events obeys after_sequence", "Config.HTTPClient, to rewrite the query", why),
		events: v.assume("events decode", "Wire.RewriteEvent", why),
		read:   v.assume("GET /bookings/{id} is the booking of booking.changed", "Wire.RewriteReply", why),
	}
	v.checkSignature("X-Doorloom-Signature", doorloom.NewVerifier)
	v.assume("writes and their failures have the observed forms", "Wire.RewriteReply, Wire.RewriteFailure", needsWrite)
	v.assume("a create repeated with its key runs once", "Wire.NoIdempotency", needsWrite)
	v.assume("a PUT is safe to repeat", "Wire.UnsafePUT", needsWrite)
	v.assumeIdleRateLimit()

	if v.webhook != nil {
		event, err := doorloom.ParseEvent(v.webhook.body)
		c.judgeEvent("webhook", event, err)
	}
	if v.apiKey == "" {
		return
	}
	var err error
	c.api, err = doorloom.NewClient(doorloom.Config{APIKey: v.apiKey, BaseURL: v.baseURL, HTTPClient: v.client, Retry: retry})
	if v.usable(err) && c.checkMe(ctx) {
		c.checkList(ctx)
		c.checkBooking(ctx)
	}
}

// checkMe reports whether the API takes the key.
func (c *loomCheck) checkMe(ctx context.Context) bool {
	me, err := c.api.Me(ctx)
	status, ok := c.answered("GET /me", err)
	switch {
	case !ok:
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		c.bearer.fail(describe("GET /me", status))
	case status != http.StatusOK:
		c.base.fail(describe("GET /me", status))
	default:
		c.base.hold("")
		c.bearer.hold("")
		c.me.judge(err == nil, "")
		noteUnknown[doorloom.Integration](c.report, "me", me.Raw)
	}
	return status == http.StatusOK
}

func (c *loomCheck) checkList(ctx context.Context) {
	var reply doorloom.Response
	var lowest int64
	seen := 0
	for event, err := range c.api.Events.List(ctx, 0, doorloom.WithResponse(&reply)) {
		if err != nil && !errors.Is(err, doorloom.ErrInvalidEvent) {
			if status, ok := c.answered("GET /events", err); ok {
				c.page.fail(describe("GET /events", status))
			}
			reply.Status = 0
			break
		}
		c.judgeEvent("list", event, err)
		if changed, ok := event.(doorloom.BookingChanged); ok {
			c.booking = changed.Booking
		}
		if lowest == 0 && err == nil {
			lowest = event.Meta().Sequence
		}
		if seen++; seen == eventSample {
			break
		}
	}
	if reply.Status == 0 {
		return
	}
	noteUnknown[loomPage](c.report, "events", reply.Body)
	if seen == 0 {
		c.page.skip("it lists no event")
		return
	}
	c.page.hold("")
	if lowest == 0 {
		return
	}
	next, err := first(c.api.Events.List(ctx, lowest))
	if status, ok := c.answered("GET /events", err); ok && !errors.Is(err, doorloom.ErrInvalidEvent) {
		c.after.judge(err == nil && (next == nil || next.Meta().Sequence != lowest), describe("list", status))
	}
}

func (c *loomCheck) checkBooking(ctx context.Context) {
	if c.booking.ID == 0 {
		return
	}
	got, err := c.api.Bookings.Get(ctx, c.booking.ID)
	if status, ok := c.answered("GET /bookings/{id}", err); ok {
		hasStay := c.booking.CheckIn.IsZero() || !got.CheckIn.IsZero()
		c.read.judge(err == nil && got.ID == c.booking.ID && hasStay, describe("one booking", status))
		noteUnknown[doorloom.Booking](c.report, "booking", got.Raw)
	}
}

// loomData has the Go type of each kind of event's data.
var loomData = map[string]reflect.Type{
	"availability.changed": reflect.TypeFor[doorloom.AvailabilityChanged](),
	"rates.changed":        reflect.TypeFor[doorloom.RatesChanged](),
	"restrictions.changed": reflect.TypeFor[doorloom.RestrictionsChanged](),
	"inventory.changed":    reflect.TypeFor[doorloom.InventoryChanged](),
	"booking.changed":      reflect.TypeFor[doorloom.Booking](),
}

func (c *loomCheck) judgeEvent(source string, event doorloom.Event, err error) {
	if err != nil {
		names := mentioned(err, slices.AppendSeq([]reflect.Type{reflect.TypeFor[loomEnvelope]()}, maps.Values(loomData))...)
		c.events.fail(strings.TrimSuffix(source+" at "+strings.Join(names, " "), " at "))
		return
	}
	meta := event.Meta()
	noteUnknown[loomEnvelope](c.report, "event", meta.Raw)
	if _, unknown := event.(doorloom.Unknown); unknown {
		c.events.hold("a type that the SDK does not know")
		return
	}
	c.events.hold(meta.Type)
	if data, typed := loomData[meta.Type]; typed {
		c.walk(meta.Type, meta.Data, data)
	}
}
