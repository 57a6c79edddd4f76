package doorloomtest

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/oncekit/oncekit/internal/fake"
)

const defaultPrice = "1000"

type property struct {
	id               int64
	externalID, name string
	units            []*unit // deleted ones included
	weekday, weekend json.Number

	blocked      map[day]int
	prices       map[day]json.Number
	restrictions map[day]Restriction

	// covered holds, for each windowed type, the nights that an event has had.
	covered map[eventType]map[day]bool
	burst   *burst // nil unless one is open
}

type unit struct {
	id         int64
	externalID string
	deleted    bool
	booked     map[day]*booking
}

type propertyRequest struct {
	ExternalID string        `json:"external_id"`
	Name       string        `json:"name"`
	Units      []unitRequest `json:"units"`
	Pricing    struct {
		Weekday basePrice `json:"weekday"`
		Weekend basePrice `json:"weekend"`
	} `json:"pricing"`
}

type unitRequest struct {
	ExternalID string `json:"external_id"`
}

type basePrice struct {
	BasePrice json.Number `json:"base_price"`
}

func (s *Server) createProperty(request propertyRequest) (*property, error) {
	p := &property{
		id:           int64(len(s.properties) + 1),
		weekday:      defaultPrice,
		weekend:      defaultPrice,
		blocked:      map[day]int{},
		prices:       map[day]json.Number{},
		restrictions: map[day]Restriction{},
		covered:      map[eventType]map[day]bool{availabilityChanged: {}, ratesChanged: {}, restrictionsChanged: {}},
	}
	if _, err := s.writeProperty(p, request); err != nil {
		return nil, err
	}
	s.properties = append(s.properties, p)
	return p, nil
}

func (s *Server) updateProperty(p *property, request propertyRequest) error {
	changed, err := s.writeProperty(p, request)
	for _, t := range changed {
		s.touchAll(p, t)
	}
	return err
}

// writeProperty lays what request holds over p, and returns the types of event
// that this affects. A refused write changes nothing.
func (s *Server) writeProperty(p *property, request propertyRequest) ([]eventType, error) {
	if request.ExternalID == "" {
		request.ExternalID = p.externalID
	}
	if err := s.checkProperty(p, request); err != nil {
		return nil, err
	}
	changed := []eventType{propertyChanged}
	delete(s.byExternalID, p.externalID)
	s.byExternalID[request.ExternalID] = p
	p.externalID = request.ExternalID
	if request.Name != "" {
		p.name = request.Name
	}
	if request.Units != nil {
		s.setUnits(p, request.Units)
		changed = append(changed, inventoryChanged, availabilityChanged)
	}
	if price := request.Pricing.Weekday.BasePrice; price != "" {
		p.weekday, changed = price, append(changed, ratesChanged)
	}
	if price := request.Pricing.Weekend.BasePrice; price != "" {
		p.weekend, changed = price, append(changed, ratesChanged)
	}
	return changed, nil
}

func (s *Server) checkProperty(p *property, request propertyRequest) error {
	if request.ExternalID == "" {
		return invalidField("external_id", "a property needs an external_id")
	}
	if holder := s.byExternalID[request.ExternalID]; holder != nil && holder != p {
		return refuse(http.StatusConflict, "PROPERTY_EXTERNAL_ID_EXISTS", "another property has this external_id").
			with("doorloom_id", fake.Encode(holder.id))
	}
	for i, u := range request.Units {
		if u.ExternalID == "" || slices.Contains(request.Units[:i], u) {
			return invalidField("units", "each unit needs an external_id of its own")
		}
	}
	return nil
}

func invalidField(name, message string) error {
	return invalidf("%s", message).with(name, fake.Encode([]string{message}))
}

func (s *Server) setUnits(p *property, units []unitRequest) {
	for _, u := range p.units {
		u.deleted = true
	}
	for _, request := range units {
		if u := p.unit(request.ExternalID); u != nil {
			u.deleted = false
			continue
		}
		s.lastUnitID++
		p.units = append(p.units, &unit{id: s.lastUnitID, externalID: request.ExternalID, booked: map[day]*booking{}})
	}
}

func (p *property) unit(externalID string) *unit {
	for _, u := range p.units {
		if u.externalID == externalID {
			return u
		}
	}
	return nil
}

func (p *property) activeUnits() []*unit {
	return slices.DeleteFunc(slices.Clone(p.units), func(u *unit) bool { return u.deleted })
}

// available counts the units on sale for a night. Those of ignored, which may
// be nil, count as free.
func (p *property) available(night day, ignored *booking) int {
	free := 0
	for _, u := range p.units {
		if !u.deleted && u.isFree(night, ignored) {
			free++
		}
	}
	return max(free-p.blocked[night], 0)
}

func (u *unit) isFree(night day, ignored *booking) bool {
	return u.booked[night] == nil || u.booked[night] == ignored
}

func (p *property) price(night day) json.Number {
	if price, ok := p.prices[night]; ok {
		return price
	}
	if night.isWeekend() {
		return p.weekend
	}
	return p.weekday
}

func (p *property) restriction(night day) Restriction {
	restriction := p.restrictions[night]
	restriction.MinNights = max(restriction.MinNights, 1)
	return restriction
}
