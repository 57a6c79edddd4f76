package birp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/oncekit/oncekit/internal/wire"
)

const signatureHeader = "BIRP-Signature"

// Resource is a kind of record, as named in an event's type.
type Resource string

// The resources that need no declaring. Their names are assumed.
const (
	Product    Resource = "product"
	Category   Resource = "category"
	Order      Resource = "order"
	StockLevel Resource = "stock_level"
)

// Endpoint declares a resource. For one that needs no declaring, a zero field
// keeps the assumption.
type Endpoint struct {
	// Path lists the records, such as "/customers". One record is at Path/{id}.
	Path string
	// Untimed says that the records have no updated_at, as stock levels do not.
	Untimed bool
	// ID finds a record's identity. Assumed: its "id", a string or a number.
	ID func(record json.RawMessage) (string, error)
}

var assumedEndpoints = map[Resource]Endpoint{
	Product:    {Path: "/products"},
	Category:   {Path: "/categories"},
	Order:      {Path: "/orders"},
	StockLevel: {Path: "/stock-levels", Untimed: true},
}

// The settings that a failed read or list may call for.
var (
	readHints = map[int]string{http.StatusGone: "Wire.GoneStatus"}
	listHints = map[int]string{
		http.StatusNotFound:            "Wire.Resources",
		http.StatusBadRequest:          "Wire.FormatTime and Wire.Page",
		http.StatusUnprocessableEntity: "Wire.FormatTime and Wire.Page",
	}
)

// Wire holds what the SDK assumes of BIRP beyond its documentation. A zero
// field keeps the assumption.
type Wire struct {
	// Resources declares further resources, or replaces the assumed ones:
	// /products, /categories, /orders and /stock-levels.
	Resources map[Resource]Endpoint
	// Authorize sets the credential's header. Assumed: Authorization: Bearer KEY.
	Authorize func(header http.Header, apiKey string)
	// EventType gives an event's name as RESOURCE.ACTION, where the actions
	// created, updated and deleted change a record and any other is a step.
	// Assumed: the body's "type" is just that.
	EventType func(body []byte) (string, error)
	// ParseTime reads occurred_at or updated_at. Assumed: an RFC 3339 string.
	ParseTime func(value json.RawMessage) (time.Time, error)
	// FormatTime writes updated_since. Assumed: RFC 3339.
	FormatTime func(time.Time) string
	// Record finds the record in the reply to a read. Assumed: it is bare, or
	// under "data". Return [ErrNotFound] for a reply that means deleted.
	Record func(body []byte) (json.RawMessage, error)
	// Page reads a page of a list, and gives the query that fetches the next, or
	// nil at the end. Assumed: {"data": […], "next_cursor": "…" or null}, and ?cursor=.
	Page func(body []byte) (rows []json.RawMessage, next url.Values, err error)
	// GoneStatus is the status of a read of a deleted record. Assumed: 404.
	GoneStatus int
	// RateLimitMayWork says that a 429 can follow work. Assumed: it cannot.
	RateLimitMayWork bool
}

func (w *Wire) endpoint(resource Resource) (Endpoint, bool) {
	endpoint, declared := w.Resources[resource]
	assumed, known := assumedEndpoints[resource]
	endpoint.Path, endpoint.Untimed = cmp.Or(endpoint.Path, assumed.Path), endpoint.Untimed || assumed.Untimed
	return endpoint, declared || known
}

func errUndeclared(resource Resource) error {
	return fmt.Errorf("resource %.100q is not declared with a Path (see Wire.Resources)", resource)
}

func (w *Wire) goneStatus() int { return cmp.Or(w.GoneStatus, http.StatusNotFound) }

// parseTime returns the zero time for an absent value.
func (w *Wire) parseTime(name string, raw []byte) (t time.Time, err error) {
	if wire.IsAbsent(raw) || (w.ParseTime == nil && string(raw) == `""`) {
		return t, nil
	}
	if w.ParseTime != nil {
		t, err = w.ParseTime(raw)
	} else {
		t, err = parseRFC3339(raw)
	}
	if err != nil {
		return t, fmt.Errorf("%s: %w (see Wire.ParseTime)", name, err)
	}
	return t.UTC(), nil
}

// parseRFC3339 takes lower case and a space for the T, as the RFC allows, and
// ISO 8601's offset without a colon.
func parseRFC3339(raw []byte) (time.Time, error) {
	var usual time.Time
	if usual.UnmarshalJSON(raw) == nil {
		return usual, nil
	}
	var text wire.ID
	_ = text.UnmarshalJSON(raw)
	layout := time.RFC3339
	if strings.LastIndexAny(string(text), "+-") == len(text)-len("+0700") {
		layout = "2006-01-02T15:04:05-0700"
	}
	t, err := time.Parse(layout, strings.Replace(strings.ToUpper(string(text)), " ", "T", 1))
	if err != nil {
		return t, errors.New("assumed RFC 3339, with an offset")
	}
	return t, nil
}

func (w *Wire) formatTime(t time.Time) string {
	if w.FormatTime != nil {
		return w.FormatTime(t)
	}
	return t.UTC().Format(time.RFC3339) // rounds down, which misses nothing
}

func (w *Wire) record(body []byte) (json.RawMessage, error) {
	if w.Record != nil {
		return w.Record(body)
	}
	var reply struct {
		ID   wire.Raw `json:"id"`
		Data wire.Raw `json:"data"`
	}
	if err := wire.Decode(body, &reply); err != nil {
		return nil, err
	}
	// A wrapper with an id of its own is caught later, as it is not the one asked for.
	if wire.IsAbsent(reply.ID) && wire.IsObject(reply.Data) {
		return json.RawMessage(reply.Data), nil
	}
	return wire.Trim(body), nil
}

func (w *Wire) page(body []byte) (rows []json.RawMessage, next url.Values, err error) {
	if w.Page != nil {
		return w.Page(body)
	}
	var reply struct {
		Data []json.RawMessage `json:"data"`
		Next wire.Raw          `json:"next_cursor"`
	}
	if err := wire.DecodePage(body, &reply); err != nil {
		return nil, nil, err
	}
	var cursor wire.ID
	if reply.Data == nil || cursor.UnmarshalJSON(reply.Next) != nil {
		return nil, nil, errors.New(`assumed {"data": […], "next_cursor": "…" or null}`)
	}
	if cursor != "" {
		next = url.Values{"cursor": {string(cursor)}}
	}
	return reply.Data, next, nil
}
