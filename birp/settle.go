package birp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// Settle reads a record after a [Decision] that is Unsure, and marks the answer
// as applied. It returns the record to store, or nil if it is to be removed. No
// other event of the record may be admitted until m has been stored.
//
// After an error, store nothing, and let BIRP deliver the event again. A wrong
// path or key also answers 404, so until the record's deletion event has been
// admitted, a 404 is an error that matches [ErrNotFound] and [ErrUntrusted].
func (m *Marks) Settle(ctx context.Context, client *Client, resource Resource, id string) (json.RawMessage, error) {
	r, err := client.read(ctx, resource, id)
	switch {
	case err != nil:
		return nil, err
	case r.raw == nil && !m.Gone && !m.deletionAnnounced():
		err = fmt.Errorf("%w, and no deletion event has come: %w", ErrNotFound, ErrUntrusted)
	default:
		err = r.checkFresh(m.UpdatedAt)
	}
	if err != nil {
		return nil, fmt.Errorf("birp: settle %s %.100q: %w", resource, id, err)
	}
	m.RecordRead(r.raw, r.updatedAt)
	return r.raw, nil
}

// read returns a record with no raw form if it is not found.
func (c *Client) read(ctx context.Context, resource Resource, id string, opts ...CallOption) (r record, err error) {
	err = c.get(ctx, resource, id, opts, func(found record) error {
		r = found
		return nil
	})
	if errors.Is(err, ErrNotFound) {
		return record{}, nil
	}
	return r, err
}
