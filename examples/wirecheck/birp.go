package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/oncekit/oncekit/birp"
)

// The members that the SDK reads of an event, a record and a page.
type (
	birpEnvelope struct {
		ID         json.RawMessage `json:"id"`
		Type       json.RawMessage `json:"type"`
		OccurredAt json.RawMessage `json:"occurred_at"`
		Data       json.RawMessage `json:"data"`
	}
	birpRecord struct {
		ID        json.RawMessage `json:"id"`
		UpdatedAt json.RawMessage `json:"updated_at"`
	}
	birpPage struct {
		Data json.RawMessage `json:"data"`
		Next json.RawMessage `json:"next_cursor"`
	}
)

var birpResources = []struct {
	name birp.Resource
	path string
}{{birp.Product, "/products"}, {birp.Category, "/categories"}, {birp.Order, "/orders"}, {birp.StockLevel, "/stock-levels"}}

type birpCheck struct {
	*vendor
	api   *birp.Client
	paths map[birp.Resource]*assumption
	// forbidden counts the lists that answered 403, as some do to a key with a narrow scope.
	forbidden int

	bearer, page, cursor, id, times, since, read, gone, fresh, envelope, name, action *assumption
}

func checkBIRP(ctx context.Context, v *vendor) {
	c := &birpCheck{vendor: v, bearer: v.assumeBearer(), paths: map[birp.Resource]*assumption{}}
	why := v.whyNoCall()
	for _, r := range birpResources {
		c.paths[r.name] = v.assume(fmt.Sprintf("%s is at %s", r.name, r.path), "Wire.Resources, if BIRP_BASE_URL is right", why)
	}
	c.page = v.assume("a list has data and next_cursor", "Wire.Page", why)
	c.cursor = v.assume("a list continues with ?cursor=", "Wire.Page", why)
	c.id = v.assume("a record has an id", "Endpoint.ID", why)
	c.times = v.assume("times are RFC 3339", "Wire.ParseTime", why)
	c.since = v.assume("updated_since takes RFC 3339", "Wire.FormatTime", why)
	c.read = v.assume("PATH/{id} is the record, bare or under data", "Wire.Record, or Account.Read for another path", why)
	c.gone = v.assume("a deleted record answers 404", "Wire.GoneStatus, or Wire.Record", "it takes a captured deletion and the API")
	c.fresh = v.assume("a read is as fresh as an event", "Account.Read", "it takes a captured event and the API")
	c.envelope = v.assume("an event has occurred_at and the id of its BIRP-Event-Id", "none, as it is documented", v.whyNoWebhook())
	c.name = v.assume("an event's type is RESOURCE.ACTION, of a known resource", "Wire.EventType, or Wire.Resources", v.whyNoWebhook())
	c.action = v.assume("only created, updated and deleted change a record", "Wire.EventType", v.whyNoWebhook())
	v.checkSignature("BIRP-Signature", birp.NewVerifier)
	v.assumeIdleRateLimit()

	event := c.checkWebhook()
	if v.apiKey == "" {
		return
	}
	var err error
	c.api, err = birp.NewClient(birp.Config{APIKey: v.apiKey, BaseURL: v.baseURL, HTTPClient: v.client, Retry: retry})
	if !v.usable(err) {
		return
	}
	for _, r := range birpResources {
		c.checkResource(ctx, r.name, r.path)
	}
	if c.forbidden == len(birpResources) {
		c.bearer.fail(describe("every list", http.StatusForbidden))
	}
	if path := c.paths[event.Resource]; path != nil && path.verdict == holds && c.read.verdict == holds {
		c.checkReadAfter(ctx, event)
	}
}

// checkWebhook returns the zero Event unless the SDK can use the captured one.
func (c *birpCheck) checkWebhook() birp.Event {
	if c.webhook == nil {
		return birp.Event{}
	}
	noteUnknown[birpEnvelope](c.report, "event", c.webhook.body)
	e, err := birp.ParseEvent(c.webhook.header, c.webhook.body)
	if err != nil {
		c.blame(err, c.envelope).fail("webhook")
		return birp.Event{}
	}
	c.envelope.hold("")
	c.times.hold("webhook")
	if c.name.judge(e.Kind != birp.KindOther, ""); e.Kind == birp.KindOther {
		return birp.Event{}
	}
	c.id.hold("webhook")
	noteUnknown[birpRecord](c.report, string(e.Resource), e.Data)
	if e.Kind != birp.KindStep || e.Type == "order.confirmed" {
		c.action.hold("")
	} else {
		c.action.skip("the webhook's action is taken for a step: if it is none, set Wire.EventType")
	}
	return e
}

// blame returns the assumption whose override the decoder's error names.
func (c *birpCheck) blame(err error, otherwise *assumption) *assumption {
	for _, a := range []*assumption{c.name, c.times, c.id} {
		if setting, _, _ := strings.Cut(a.override, ","); strings.Contains(err.Error(), setting) {
			return a
		}
	}
	return otherwise
}

// identify finds a record's id and time as the SDK does, by wrapping it in an event.
func (c *birpCheck) identify(resource birp.Resource, record json.RawMessage) (birp.Event, bool) {
	const wrapper = `{"id":"e","type":"%s.updated","occurred_at":"2026-01-01T00:00:00Z","data":%s}`
	noteUnknown[birpRecord](c.report, string(resource), record)
	e, err := birp.ParseEvent(nil, fmt.Appendf(nil, wrapper, resource, record))
	if err != nil {
		c.blame(err, c.id).fail(string(resource))
		return e, false
	}
	if c.id.hold(string(resource)); !e.UpdatedAt.IsZero() {
		c.times.hold(string(resource))
	}
	return e, true
}

func (c *birpCheck) firstRow(ctx context.Context, resource birp.Resource, params birp.ListParams, opts ...birp.CallOption) (json.RawMessage, error) {
	return first(birp.List[json.RawMessage](ctx, c.api, resource, params, opts...))
}

func (c *birpCheck) checkResource(ctx context.Context, resource birp.Resource, path string) {
	call := "GET " + path
	var reply birp.Response
	row, err := c.firstRow(ctx, resource, birp.ListParams{}, birp.WithResponse(&reply))
	switch status, ok := c.answered(call, err); {
	case !ok:
		return
	case status == http.StatusForbidden:
		c.paths[resource].skip("the key may not read it")
		c.forbidden++
		return
	case status == http.StatusUnauthorized:
		c.bearer.fail(describe(call, status))
		return
	case status != http.StatusOK:
		c.paths[resource].fail(describe(call, status))
		return
	}
	c.bearer.hold("")
	c.paths[resource].hold("")
	noteUnknown[birpPage](c.report, "page", reply.Body)
	if c.page.judge(err == nil, path); row == nil {
		return
	}
	record, ok := c.identify(resource, row)
	if !ok {
		return
	}

	_, err = birp.Get[json.RawMessage](ctx, c.api, resource, record.RecordID)
	if status, ok := c.answered(call+"/{id}", err); ok {
		c.read.judge(err == nil, describe(path, status))
	}
	c.checkCursor(ctx, record, path, reply.Body)
	if !record.UpdatedAt.IsZero() {
		c.checkSince(ctx, record, path)
	}
}

// checkCursor asks for the page after the one that begins with record.
func (c *birpCheck) checkCursor(ctx context.Context, record birp.Event, path string, body []byte) {
	var page struct {
		Next json.RawMessage `json:"next_cursor"`
	}
	_ = json.Unmarshal(body, &page)
	cursor := string(page.Next) // A number stays as it is.
	if _ = json.Unmarshal(page.Next, &cursor); cursor == "" || cursor == "null" {
		c.cursor.skip("no list has a second page")
		return
	}
	row, err := c.firstRow(ctx, record.Resource, birp.ListParams{Query: url.Values{"cursor": {cursor}}})
	if status, ok := c.answered("GET "+path, err); ok {
		c.cursor.judge(err == nil && !c.is(record, row), describe(path, status))
	}
}

// checkSince asks from just before record's time, which must list something, and
// from just after it, which must not begin with record.
func (c *birpCheck) checkSince(ctx context.Context, record birp.Event, path string) {
	for _, shift := range []time.Duration{-time.Minute, time.Minute} {
		row, err := c.firstRow(ctx, record.Resource, birp.ListParams{UpdatedSince: record.UpdatedAt.Add(shift)})
		status, ok := c.answered("GET "+path, err)
		if !ok {
			return
		}
		if err != nil || (shift < 0 && row == nil) || (shift > 0 && c.is(record, row)) {
			c.since.fail(describe(path, status))
		}
	}
	c.since.hold(path)
}

// is reports whether row is record, unchanged.
func (c *birpCheck) is(record birp.Event, row json.RawMessage) bool {
	if row == nil {
		return false
	}
	other, _ := c.identify(record.Resource, row)
	return other.RecordID == record.RecordID && other.UpdatedAt.Equal(record.UpdatedAt)
}

// checkReadAfter reads the record of a captured event.
func (c *birpCheck) checkReadAfter(ctx context.Context, e birp.Event) {
	const call = "the read of the webhook's record"
	raw, err := birp.Get[json.RawMessage](ctx, c.api, e.Resource, e.RecordID)
	status, ok := c.answered(call, err)
	if !ok {
		return
	}
	var now birp.Event
	if err == nil {
		now, _ = c.identify(e.Resource, raw)
	}
	switch {
	case e.Kind != birp.KindDeletion && (now.UpdatedAt.IsZero() || e.UpdatedAt.IsZero()):
		c.fresh.skip("the webhook's record is gone, or has no updated_at")
	case e.Kind != birp.KindDeletion:
		c.fresh.judge(e.UpdatedAt.Sub(now.UpdatedAt) <= time.Second, "")
	case err == nil && (now.UpdatedAt.IsZero() || e.OccurredAt.Sub(now.UpdatedAt) <= time.Second):
		c.gone.skip("the record still reads: it came back, or needs Wire.Record")
	default:
		c.gone.judge(errors.Is(err, birp.ErrNotFound), describe(call, status))
	}
}
