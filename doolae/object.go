package doolae

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// Object is what a write created. DOOLAE documents no field of it, so the
// caller reads them with [Object.Decode].
type Object struct {
	ID  string
	Raw json.RawMessage
}

// Decode reads the object into the caller's type, as encoding/json does.
func (o Object) Decode(into any) error { return wire.DecodeCallers(o.Raw, into) }

// create sends req, and returns the object that it made.
func (c *Client) create(ctx context.Context, req transport.Request, opts []CallOption) (Object, error) {
	var created Object
	req.Decode = func(reply []byte) (err error) {
		created, err = c.wire.readObject(req.Body, reply)
		return err
	}
	err := c.api.Do(ctx, req, opts)
	return created, err
}

// readObject reads the reply to a create whose body was request.
func (w *Wire) readObject(request, reply []byte) (Object, error) {
	created, err := w.object(request, reply)
	if err == nil {
		err = wire.CheckID("id", created.ID)
	}
	if err != nil {
		return Object{}, fmt.Errorf("assumed an object with an id, bare or under data (see Wire.Object): %w", err)
	}
	return created, nil
}

// postRequest returns a keyed POST.
func postRequest(route string, body []byte, invalid error) transport.Request {
	return transport.Request{Method: http.MethodPost, Path: route, Route: route, Body: body, Keyed: true, Invalid: invalid}
}

// fieldsRequest returns a keyed POST of the caller's own fields.
func fieldsRequest(route string, fields any) transport.Request {
	body, err := wire.EncodeObject(fields)
	return postRequest(route, body, err)
}
