package birp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/oncekit/oncekit/internal/transport"
	"github.com/oncekit/oncekit/internal/wire"
)

// Get reads a record as it is now into the caller's type, as encoding/json
// does. A deleted record fails with [ErrNotFound], and so does a wrong path or
// account.
func Get[T any](ctx context.Context, c *Client, resource Resource, id string, opts ...CallOption) (T, error) {
	var result T
	err := c.get(ctx, resource, id, opts, func(r record) error { return wire.DecodeCallers(r.raw, &result) })
	if err != nil {
		return *new(T), err
	}
	return result, nil
}

func (c *Client) get(ctx context.Context, resource Resource, id string, opts []CallOption, read func(record) error) error {
	endpoint, _ := c.wire.endpoint(resource)
	segment, invalid := transport.Segment("the id", id)
	if endpoint.Path == "" {
		invalid = errUndeclared(resource)
	}
	req := transport.Request{Method: http.MethodGet, Path: endpoint.Path + "/" + segment, Invalid: invalid, SettingHints: readHints}
	req.Route = endpoint.Path + "/{id}"
	req.Decode = func(body []byte) error {
		var r record
		raw, err := c.wire.record(body)
		if err == nil {
			r, err = c.wire.readBack(endpoint, raw, id)
		}
		if err != nil {
			return fmt.Errorf("assumed the record, bare or under data (see Wire.Record): %w", err)
		}
		return read(r)
	}
	err := c.api.Do(ctx, req, opts)
	if e, ok := errors.AsType[*Error](err); ok && e.Status == c.wire.goneStatus() && !errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%w: %w", ErrNotFound, err)
	}
	return err
}

// readBack is readRecord for the answer to a read of id.
func (w *Wire) readBack(endpoint Endpoint, raw []byte, id string) (record, error) {
	r, err := w.readRecord(endpoint, raw)
	if err == nil && r.id != id {
		err = fmt.Errorf("asked for %q, but got %q", id, r.id)
	}
	return r, err
}

// ListParams narrows a list.
type ListParams struct {
	// UpdatedSince leaves out older records. Stock levels refuse it.
	UpdatedSince time.Time
	// Query holds further parameters of the caller's own.
	Query url.Values
}

// List yields a resource's records in the caller's type, and fetches each page
// when it is reached. Every range starts afresh. A failed page ends the list;
// after a record that does not fit T, the caller may go on.
func List[T any](ctx context.Context, c *Client, resource Resource, params ListParams, opts ...CallOption) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for page, err := range c.pages(ctx, resource, params, url.Values{}, opts) {
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, row := range page.rows {
				var item T
				err := wire.DecodeCallers(row, &item)
				if err != nil {
					item, err = *new(T), fmt.Errorf("birp: a listed %s: %w: %w", resource, ErrUnexpectedReply, err)
				}
				if !yield(item, err) {
					return
				}
			}
		}
	}
}

// page is one reply of a list. Its next is the query for the one after it, or nil for the last.
type page struct {
	rows []json.RawMessage
	next url.Values
}

// pages begins at start, which is empty or the next of an earlier page.
func (c *Client) pages(ctx context.Context, resource Resource, params ListParams, start url.Values, opts []CallOption) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		endpoint, _ := c.wire.endpoint(resource)
		req := transport.Request{Method: http.MethodGet, Route: endpoint.Path, SettingHints: listHints}
		first := url.Values{}
		maps.Copy(first, params.Query)
		switch {
		case endpoint.Path == "":
			req.Invalid = errUndeclared(resource)
		case params.UpdatedSince.IsZero():
		case endpoint.Untimed:
			req.Invalid = fmt.Errorf("%s has no updated_since: list it in full", resource)
		default:
			first.Set("updated_since", c.wire.formatTime(params.UpdatedSince))
		}
		var rows []json.RawMessage
		next, followed := start, map[string]bool{}
		req.Decode = func(body []byte) (err error) {
			rows, next, err = c.wire.page(body)
			if err == nil {
				err = checkPage(rows, next, followed)
			}
			if err != nil {
				return fmt.Errorf("%w (see Wire.Page)", err)
			}
			return nil
		}
		for next != nil {
			query := maps.Clone(first)
			maps.Copy(query, next)
			req.Path = endpoint.Path + "?" + query.Encode()
			if err := c.api.Do(ctx, req, opts); err != nil {
				yield(page{}, err)
				return
			}
			if !yield(page{rows, next}, nil) {
				return
			}
		}
	}
}

func checkPage(rows []json.RawMessage, next url.Values, followed map[string]bool) error {
	for _, row := range rows {
		if !wire.IsObject(row) {
			return errors.New("a row is not an object")
		}
	}
	query := next.Encode()
	if next != nil && followed[query] {
		return errors.New("the list goes round in a circle")
	}
	followed[query] = true
	return nil
}
