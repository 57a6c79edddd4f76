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
	return s.client.create(ctx, createPropertyRequest(fields), opts)
}

func createPropertyRequest(fields any) transport.Request {
	return fieldsRequest("/v1/properties", fields)
}

// Rooms is the service behind [Client.Rooms].
type Rooms struct{ client *Client }

// Create adds a room to a property, from the caller's struct or map. A number
// that the property already has fails with [ErrRoomNumberTaken].
func (s *Rooms) Create(ctx context.Context, propertyID string, fields any, opts ...CallOption) (Object, error) {
	return s.client.create(ctx, createRoomRequest(propertyID, fields), opts)
}

func createRoomRequest(propertyID string, fields any) transport.Request {
	return fieldsRequest("/v1/properties/{id}/rooms", fields).WithID("the property id", propertyID)
}

// Tenants is the service behind [Client.Tenants].
type Tenants struct{ client *Client }

// Create moves a tenant into a room, from the caller's struct or map. A room
// that has one, this tenant or another, fails with [ErrRoomOccupied].
func (s *Tenants) Create(ctx context.Context, roomID string, fields any, opts ...CallOption) (Object, error) {
	return s.client.create(ctx, createTenantRequest(roomID, fields), opts)
}

func createTenantRequest(roomID string, fields any) transport.Request {
	return fieldsRequest("/v1/rooms/{id}/tenant", fields).WithID("the room id", roomID)
}
