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

// create posts req under a key.
func (c *Client) create(ctx context.Context, req transport.Request, opts []CallOption) (Object, error) {
	var created Object
	req.Method, req.Keyed = http.MethodPost, true
	req.Decode = func(reply []byte) (err error) {
		if created, err = c.wire.object(req.Body, reply); err == nil {
			err = wire.CheckID("id", created.ID)
		}
		if err != nil {
			return fmt.Errorf("assumed an object with an id, bare or under data (see Wire.Object): %w", err)
		}
		return nil
	}
	if err := c.api.Do(ctx, req, opts); err != nil {
		return Object{}, err
	}
	return created, nil
}

// createFrom posts the caller's own fields.
func (c *Client) createFrom(ctx context.Context, path string, fields any, invalid error, opts []CallOption) (Object, error) {
	var body []byte
	if invalid == nil {
		body, invalid = wire.EncodeObject(fields)
	}
	return c.create(ctx, transport.Request{Path: path, Body: body, Invalid: invalid}, opts)
}
