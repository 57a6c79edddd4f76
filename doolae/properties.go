package doolae

import (
	"context"

	"github.com/oncekit/oncekit/internal/transport"
)

// Properties is the service behind [Client.Properties].
type Properties struct{ client *Client }

// Create makes a property from the caller's struct or map. Nothing but the
// idempotency key stops a duplicate.
func (s *Properties) Create(ctx context.Context, fields any, opts ...CallOption) (Object, error) {
	return s.client.createFrom(ctx, "/v1/properties", fields, nil, opts)
}

// Rooms is the service behind [Client.Rooms].
type Rooms struct{ client *Client }

// Create adds a room to a property, from the caller's struct or map. A number
// that the property already has fails with [ErrRoomNumberTaken].
func (s *Rooms) Create(ctx context.Context, propertyID string, fields any, opts ...CallOption) (Object, error) {
	id, err := transport.Segment("the property id", propertyID)
	return s.client.createFrom(ctx, "/v1/properties/"+id+"/rooms", fields, err, opts)
}

// Tenants is the service behind [Client.Tenants].
type Tenants struct{ client *Client }

// Create moves a tenant into a room, from the caller's struct or map. A room
// that has one, this tenant or another, fails with [ErrRoomOccupied].
func (s *Tenants) Create(ctx context.Context, roomID string, fields any, opts ...CallOption) (Object, error) {
	id, err := transport.Segment("the room id", roomID)
	return s.client.createFrom(ctx, "/v1/rooms/"+id+"/tenant", fields, err, opts)
}
