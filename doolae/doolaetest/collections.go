package doolaetest

import (
	"cmp"
	"errors"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

// Collection names the objects that one POST endpoint creates.
type Collection string

// The collections, with the endpoint of each and what it refuses to repeat.
const (
	// Bills is /v1/bills: one for a room and month (409 resource_exists).
	Bills Collection = "bills"
	// MeterReadings is /v1/meter-readings: one for a room and month (409
	// resource_exists, with the existing id).
	MeterReadings Collection = "meter-readings"
	// Tenants is /v1/rooms/{room_id}/tenant: one for a room (409 room_occupied).
	Tenants Collection = "tenants"
	// Rooms is /v1/properties/{property_id}/rooms: one for a number in a
	// property (409 room_number_taken).
	Rooms Collection = "rooms"
	// Properties is /v1/properties, which has no natural key.
	Properties Collection = "properties"
	// Notifications is /v1/notifications, which has no natural key.
	Notifications Collection = "notifications"
	// Messages is /v1/messages, which has no natural key.
	Messages Collection = "messages"
)

type endpoint struct {
	collection Collection
	path       string
	idPrefix   string
	parent     string // the field that holds the path's wildcard
	// identify validates an object and returns its natural key, or the zero
	// value if it has none.
	identify func(fake.Object) (identity, error)
	conflict string // the error code of a repeated natural key
}

type identity struct{ owner, name string }

var endpoints = []endpoint{
	{Bills, "/v1/bills", "bill", "", byRoomAndMonth, "resource_exists"},
	{MeterReadings, "/v1/meter-readings", "reading", "", byRoomAndMonth, "resource_exists"},
	{Tenants, "/v1/rooms/*/tenant", "tenant", "room_id", byRoom, "room_occupied"},
	{Rooms, "/v1/properties/*/rooms", "room", "property_id", byRoomNumber, "room_number_taken"},
	{Properties, "/v1/properties", "property", "", byNothing, ""},
	{Notifications, "/v1/notifications", "notification", "", byNothing, ""},
	{Messages, "/v1/messages", "message", "", byNothing, ""},
}

func byRoomAndMonth(fields fake.Object) (identity, error) {
	room, month := fields.Text("room_id"), fields.Text("month")
	if room == "" {
		return identity{}, errors.New("room_id is required")
	}
	if _, err := time.Parse("2006-01", month); err != nil {
		return identity{}, errors.New("month must be YYYY-MM")
	}
	return identity{room, month}, nil
}

func byRoom(fields fake.Object) (identity, error) {
	return identity{owner: fields.Text("room_id")}, nil
}

func byRoomNumber(fields fake.Object) (identity, error) {
	number := cmp.Or(fields.Text("room_number"), fields.Text("number"))
	if number == "" {
		return identity{}, nil
	}
	return identity{fields.Text("property_id"), number}, nil
}

func byNothing(fake.Object) (identity, error) { return identity{}, nil }
