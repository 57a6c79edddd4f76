package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"time"
)

const (
	secret = "0123456789abcdef0123456789abcdef"
	apiKey = "bench"
	// manyProperties is a multiple of the number of senders, so that each
	// property's events come from one sender, in order.
	manyProperties = 1024
	manyAccounts   = 1000
)

// A feed makes Doorloom events from their number alone, so that none has to
// be kept. The properties take turns, and each turn of one has the next window
// of a cycle, so that no event is stale.
type feed struct {
	name                      string
	nights, units, properties int
	// accounts take turns too, and each has sequences of its own.
	accounts int
}

var (
	small  = feed{"360B", 1, 1, manyProperties, 1}
	large  = feed{"4.5KB", 31, 19, manyProperties, 1}
	spread = feed{"1000-accounts", 1, 1, manyAccounts, manyAccounts}
	feeds  = []feed{small, large}
)

// longMonths are the months of 31 nights that windows fall in.
var longMonths = []string{
	"2026-10", "2026-12", "2027-01", "2027-03", "2027-05", "2027-07",
	"2027-08", "2027-10", "2027-12", "2028-01", "2028-03", "2028-05",
}

// parts are the members of an event, as JSON.
type parts struct {
	id, kind         string
	sequence         int
	property, window string
	// data lacks its braces.
	data []byte
}

func eventID(n int) string { return fmt.Sprintf("evt_%08x", uint32(n)*2654435761) } //nolint:gosec // Wrapping scatters the ids.

// parts has night append the fields that follow each date.
func (f feed) parts(kind string, n int, night func(data []byte, day int) []byte) parts {
	property, turn := 1+(n-1)%f.properties, (n-1)/f.properties
	month, first := longMonths[turn*f.nights/31%len(longMonths)], 1+turn*f.nights%31
	data := append(make([]byte, 0, 160*(f.nights+f.units)), `"dates":[`...)
	for day := first; day < first+f.nights; day++ {
		data = append(night(fmt.Appendf(data, `{"date":"%s-%02d",`, month, day), day), "},"...)
	}
	data[len(data)-1] = ']'
	return parts{
		id: eventID(n), kind: kind, sequence: 1 + (n-1)/f.accounts, data: data,
		property: fmt.Sprintf(`{"doorloom_id":%d,"external_id":"p-%d"}`, property, property),
		window:   fmt.Sprintf(`{"from":"%s-%02d","to":"%s-%02d"}`, month, first, month, first+f.nights-1),
	}
}

func (f feed) availability(n int) parts {
	p := f.parts("availability.changed", n, func(data []byte, day int) []byte {
		return fmt.Appendf(data, `"available_units":%d,"total_units":%d,"is_blocked":false,"block_scope":null`, (n+day)%(f.units+1), f.units)
	})
	p.data = append(p.data, `,"units":[`...)
	for unit := range f.units {
		p.data = fmt.Appendf(p.data, `{"external_unit_id":"room-%d","inventory_id":%d,"is_active":true},`, 101+unit, 7001+unit)
	}
	p.data[len(p.data)-1] = ']'
	return p
}

func (f feed) rates(n int) parts {
	p := f.parts("rates.changed", n, func(data []byte, day int) []byte {
		return fmt.Appendf(data, `"base_price":%d.50,"is_weekend":%t,"source":"base","base_guests":2,"extra_adult_price":800,"extra_child_price":400`, 4000+25*day, day%7 < 2)
	})
	p.data = append(p.data, `,"currency":"INR","gst_applicable":true,"price_includes_gst":false`...)
	return p
}

// tally is that of the first n events, once they are applied.
func (f feed) tally(n int) tally {
	t := tally{applied: int64(n)}
	for i := range n {
		t.checksum += int64((1 + i/f.accounts) * f.nights)
	}
	return t
}

// body has the envelope before the data.
func (p parts) body() []byte {
	return fmt.Appendf(nil, `{"id":"%s","sequence":%d,"type":"%s","property":%s,"window":%s,"data":{%s}}`,
		p.id, p.sequence, p.kind, p.property, p.window, p.data)
}

// sortedBody has the envelope's keys in alphabetical order, so data precedes type.
func (p parts) sortedBody() []byte {
	return fmt.Appendf(nil, `{"data":{%s},"id":"%s","property":%s,"sequence":%d,"type":"%s","window":%s}`,
		p.data, p.id, p.property, p.sequence, p.kind, p.window)
}

// A delivery is a signed webhook.
type delivery struct {
	header http.Header
	body   []byte
}

const (
	doorloomHeader = "X-Doorloom-Signature"
	birpHeader     = "Birp-Signature"
)

// signed signs body as Doorloom, BIRP and Stripe all do.
func signed(header string, body []byte) delivery {
	now, mac := time.Now().Unix(), hmac.New(sha256.New, []byte(secret))
	mac.Write(fmt.Appendf(nil, "%d.", now))
	mac.Write(body)
	return delivery{http.Header{header: {fmt.Sprintf("t=%d,v1=%x", now, mac.Sum(nil))}}, body}
}

func (f feed) delivery(n int) delivery {
	return signed(doorloomHeader, f.availability(n).body())
}

// deliveries makes the events with the sequences 1 to n ahead of the clock.
func (f feed) deliveries(n int) []delivery {
	all := make([]delivery, n)
	for i := range all {
		all[i] = f.delivery(i + 1)
	}
	return all
}

// record is the caller's own type for a BIRP product or stock level.
type record struct {
	ID       int64  `json:"id"`
	Name     string `json:"name"`
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
}

const birpTime = "2026-01-05T09:30:00Z"

func appendProduct(to []byte, id int) []byte {
	return fmt.Appendf(to, `{"id":%d,"name":"Cotton bath towel, white, no. %d","sku":"TWL-%07d","quantity":%d,"external_ids":{"shop":"s-%d"},"updated_at":"%s"}`,
		id, id, id, id%50, id, birpTime)
}

func birpEvent(n int, kind string, data []byte) []byte {
	return fmt.Appendf(nil, `{"id":"%s","type":"%s","occurred_at":"%s","data":%s}`, eventID(n), kind, birpTime, data)
}
