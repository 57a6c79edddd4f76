package main

import "encoding/json"

// The peers' types have the fields of oncekit's. Pointers tell a missing value
// from zero, as oncekit does. Dates and prices stay text, which is less work.

type peerEvent[D any] struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	peerScope
	Data D `json:"data"`
}

type peerScope struct {
	Sequence int64 `json:"sequence"`
	Property struct {
		ID         int64  `json:"doorloom_id"`
		ExternalID string `json:"external_id"`
	} `json:"property"`
	Window struct {
		From string `json:"from"`
		To   string `json:"to"`
	} `json:"window"`
}

type peerAvailability struct {
	Dates []peerNight `json:"dates"`
	Units []struct {
		ID         int64  `json:"inventory_id"`
		ExternalID string `json:"external_unit_id"`
		IsActive   *bool  `json:"is_active"`
		Deleted    *bool  `json:"deleted"`
	} `json:"units"`
}

type peerNight struct {
	Date           string `json:"date"`
	AvailableUnits *int   `json:"available_units"`
	TotalUnits     *int   `json:"total_units"`
	IsBlocked      *bool  `json:"is_blocked"`
	BlockScope     string `json:"block_scope"`
}

type peerRates struct {
	Dates []struct {
		Date            string      `json:"date"`
		BasePrice       json.Number `json:"base_price"`
		IsWeekend       *bool       `json:"is_weekend"`
		Source          string      `json:"source"`
		BaseGuests      *int        `json:"base_guests"`
		ExtraAdultPrice json.Number `json:"extra_adult_price"`
		ExtraChildPrice json.Number `json:"extra_child_price"`
	} `json:"dates"`
	Currency         string `json:"currency"`
	GSTApplicable    *bool  `json:"gst_applicable"`
	PriceIncludesGST *bool  `json:"price_includes_gst"`
}

// change is [changeOf] for a peer's event.
func (s peerScope) change(nights []peerNight) change {
	c := change{id: s.Property.ID, checksum: s.Sequence * int64(len(nights))}
	for _, night := range nights {
		if night.AvailableUnits != nil {
			c.value += int64(*night.AvailableUnits)
		}
	}
	return c
}
