package doorloom

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// Properties is the service behind [Client.Properties].
type Properties struct{ client *Client }

// PropertyParams describes a property. What is zero is left out.
type PropertyParams struct {
	// ExternalID is your own id for it.
	ExternalID string `json:"external_id,omitzero"`
	Name       string `json:"name,omitzero"`
	// Type is, for example, "room".
	Type string `json:"property_type,omitzero"`
	// Category is, for example, "resort_hotel".
	Category    string          `json:"property_category,omitzero"`
	Description string          `json:"description,omitzero"`
	Address     Address         `json:"address,omitzero"`
	Space       Space           `json:"space,omitzero"`
	Occupancy   Occupancy       `json:"occupancy,omitzero"`
	Units       []UnitParams    `json:"units,omitzero"`
	Pricing     PropertyPricing `json:"pricing,omitzero"`
	// Extra is the caller's own struct or map of further fields, at any depth.
	Extra any `json:"extra,omitzero"`
}

// Address is where a property is.
type Address struct {
	Line1   string `json:"address_line_1,omitzero"`
	City    string `json:"city,omitzero"`
	State   string `json:"state,omitzero"`
	PinCode string `json:"pin_code,omitzero"`
	Country string `json:"country,omitzero"`
}

// Space counts a property's rooms.
type Space struct {
	Bedrooms  Opt[int] `json:"bedrooms,omitzero"`
	Washrooms Opt[int] `json:"washrooms,omitzero"`
}

// Occupancy is how many a property sleeps.
type Occupancy struct {
	MaxGuests int `json:"max_guests,omitzero"`
}

// UnitParams describes one bookable unit of a property.
type UnitParams struct {
	ExternalID   string `json:"external_id,omitzero"`
	Name         string `json:"name,omitzero"`
	Code         string `json:"code,omitzero"`
	MaxOccupancy int    `json:"max_occupancy,omitzero"`
}

// PropertyPricing is a property's standing prices.
type PropertyPricing struct {
	Weekday Rate `json:"weekday,omitzero"`
	Weekend Rate `json:"weekend,omitzero"`
}

// Rate is the price of a night.
type Rate struct {
	BasePrice Opt[Price] `json:"base_price,omitzero"`
}

// Property is a property that was created. Any field but ID is zero if it is missing
// or cannot be read; Raw has it as it was sent.
type Property struct {
	ID         int64           `json:"doorloom_id"`
	ExternalID string          `json:"external_id"`
	Units      []Unit          `json:"units"`
	Raw        json.RawMessage `json:"-"`
}

// Unit is one bookable unit of a property.
type Unit struct {
	ID         int64     `json:"inventory_id"`
	ExternalID string    `json:"external_unit_id"`
	IsActive   Opt[bool] `json:"is_active,omitzero"`
	Deleted    Opt[bool] `json:"deleted,omitzero"`
}

// Create makes a property. An external id that is taken fails with an [ExistsError].
func (s *Properties) Create(ctx context.Context, params PropertyParams, opts ...CallOption) (Property, error) {
	return fetch(ctx, s.client, createPropertyRequest(params), opts, underData(readProperty))
}

func createPropertyRequest(params PropertyParams) transport.Request {
	req := newRequest(http.MethodPost, "/properties")
	req.Keyed = true
	return withProperty(req, params)
}

// Replace overwrites a property. Pricing may be left out. Units may not be nil,
// because whether Doorloom would keep or delete them is not known.
func (s *Properties) Replace(ctx context.Context, id int64, params PropertyParams, opts ...CallOption) error {
	return s.client.api.Do(ctx, s.client.wire.adapt(replacePropertyRequest(id, params)), opts)
}

func replacePropertyRequest(id int64, params PropertyParams) transport.Request {
	req := withID(http.MethodPut, "/properties/{id}", id)
	req.Repeatable = true
	if params.Units == nil {
		req.Invalid = errors.New("the Units are nil: list every unit that the property should have")
	}
	return withProperty(req, params)
}

func withProperty(req transport.Request, params PropertyParams) transport.Request {
	if req.Invalid == nil {
		req.Body, req.Invalid = params.encode()
	}
	return req
}

// encode returns the JSON that Doorloom is sent.
func (p *PropertyParams) encode() ([]byte, error) {
	typed := *p
	typed.Extra = nil
	return wire.Encode(&typed, p.Extra)
}

// readProperty reads a property that was created, so only its id must be readable.
func readProperty(raw []byte) (Property, error) {
	property := Property{Raw: raw}
	if wire.IsAbsent(raw) {
		return property, errNoPropertyID
	}
	err := cmp.Or(wire.Salvage(raw, property.read), wire.DecodeMember(raw, "doorloom_id", &property.ID))
	if err == nil && property.ID == 0 {
		err = errNoPropertyID
	}
	return property, err
}

var errNoPropertyID = errors.New("the property has no doorloom_id")

func (p *Property) read(r *wire.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "external_id":
			p.ExternalID = r.String()
		case "units":
			p.Units = wire.List(r, 0, (*Unit).read)
		}
	}
}
