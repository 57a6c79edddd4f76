package doorloom

import (
	"context"
	"database/sql"
	"slices"

	"github.com/oncekit/oncekit/internal/inbox"
)

// The names under which replicas declare these handlers to each other. They are stored.
const (
	otherName = "OnOther"
	afterName = "After"
)

type handleFunc = func(context.Context, *sql.Tx, Event) error

// namedHandler has no handle if this replica lacks it.
type namedHandler struct {
	name   string
	handle handleFunc
}

// typedHandlers has an entry for each known type of event.
func (cfg *ReceiverConfig) typedHandlers() map[string]namedHandler {
	return map[string]namedHandler{
		"availability.changed": typed("OnAvailability", cfg.OnAvailability),
		"rates.changed":        typed("OnRates", cfg.OnRates),
		"restrictions.changed": typed("OnRestrictions", cfg.OnRestrictions),
		"inventory.changed":    typed("OnInventory", cfg.OnInventory),
		"property.changed":     typed("OnProperty", cfg.OnProperty),
		"booking.changed":      typed("OnBooking", cfg.OnBooking),
	}
}

func typed[E Event](name string, handle func(context.Context, *sql.Tx, E) error) namedHandler {
	if handle == nil {
		return namedHandler{name: name}
	}
	return namedHandler{name, func(ctx context.Context, tx *sql.Tx, e Event) error { return handle(ctx, tx, e.(E)) }}
}

// handlerNames lists the handlers that are set.
func (cfg *ReceiverConfig) handlerNames() (names []string) {
	for _, h := range cfg.typedHandlers() {
		if h.handle != nil {
			names = append(names, h.name)
		}
	}
	if cfg.OnOther != nil {
		names = append(names, otherName)
	}
	if cfg.After != nil {
		names = append(names, afterName)
	}
	return names
}

// handlerFor returns the handler that takes a type of event, on this replica or on
// another live one. It is zero if there is none.
func (s *source) handlerFor(eventType string, txn inbox.Txn) namedHandler {
	for _, h := range [...]namedHandler{s.typed[eventType], {otherName, s.cfg.OnOther}} {
		if h.handle != nil || txn.Wanted(h.name) {
			return h
		}
	}
	return namedHandler{}
}

// ownCopy lets a handler sort or filter the event's lists in place, although
// the event may be run again.
func ownCopy(event Event) Event {
	switch e := event.(type) {
	case AvailabilityChanged:
		e.Dates, e.Units = slices.Clone(e.Dates), slices.Clone(e.Units)
		return e
	case RatesChanged:
		e.Dates = slices.Clone(e.Dates)
		return e
	case RestrictionsChanged:
		e.Dates = slices.Clone(e.Dates)
		return e
	case InventoryChanged:
		e.Units = slices.Clone(e.Units)
		return e
	}
	return event
}
