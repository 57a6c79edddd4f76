package doolae

import (
	"context"

	"github.com/oncekit/oncekit/internal/transport"
)

// Notifications is the service behind [Client.Notifications].
type Notifications struct{ client *Client }

// Create sends a notification made from the caller's struct or map. Nothing but
// the idempotency key stops a duplicate, so a job that may be rerun needs [KeyFor].
func (s *Notifications) Create(ctx context.Context, fields any, opts ...CallOption) (Object, error) {
	return s.client.create(ctx, createNotificationRequest(fields), opts)
}

func createNotificationRequest(fields any) transport.Request {
	return fieldsRequest("/v1/notifications", fields)
}

// Messages is the service behind [Client.Messages].
type Messages struct{ client *Client }

// Create sends a message made from the caller's struct or map. Nothing but the
// idempotency key stops a duplicate, so a job that may be rerun needs [KeyFor].
func (s *Messages) Create(ctx context.Context, fields any, opts ...CallOption) (Object, error) {
	return s.client.create(ctx, createMessageRequest(fields), opts)
}

func createMessageRequest(fields any) transport.Request {
	return fieldsRequest("/v1/messages", fields)
}
