package doorloom

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"

	"github.com/oncekit/oncekit/internal/wire"
)

// Events is the service behind [Client.Events].
type Events struct{ client *Client }

// List yields the events above a sequence, in order, and fetches each page when
// it is reached. Every range starts afresh. A failed page ends the list; after
// an [ErrInvalidEvent] the caller may go on.
func (s *Events) List(ctx context.Context, after int64, opts ...CallOption) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for page := (eventPage{next: after, more: true}); page.more; {
			var err error
			page, err = s.page(ctx, page.next, opts)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, raw := range page.events {
				if !yield(s.client.wire.parseEvent(raw, "")) {
					return
				}
			}
		}
	}
}

type eventPage struct {
	events [][]byte
	// next is the sequence up to which the listing has passed.
	next int64
	more bool
}

func (s *Events) page(ctx context.Context, after int64, opts []CallOption) (eventPage, error) {
	req := newRequest(http.MethodGet, "/events")
	req.Path += fmt.Sprintf("?after_sequence=%d&limit=%d", after, eventsPerPage)
	if after < 0 {
		req.Invalid = errors.New("the sequence is negative")
	}
	return fetch(ctx, s.client, req, opts, func(body []byte) (eventPage, error) { return readPage(body, after) })
}

func readPage(body []byte, after int64) (eventPage, error) {
	var reply struct {
		Data   []map[string]wire.Raw `json:"data"`
		Cursor struct {
			Next Opt[int64] `json:"next_after_sequence"`
			More Opt[bool]  `json:"has_more"`
		} `json:"cursor"`
	}
	if err := wire.DecodePage(body, &reply); err != nil {
		return eventPage{}, err
	}
	page := eventPage{next: max(after, reply.Cursor.Next.Or(0)), more: reply.Cursor.More.Or(false)}
	switch {
	case reply.Data == nil || reply.Cursor.More.IsZero():
		return page, errors.New(`assumed {"data": […], "cursor": {"next_after_sequence", "has_more"}}`)
	case page.more && page.next == after:
		return page, errors.New("has_more is true, but next_after_sequence does not advance")
	}
	for _, row := range reply.Data {
		if event := row["event"]; !wire.IsAbsent(event) {
			page.events = append(page.events, event)
		} else if hidesEvent(row) {
			return page, errors.New(`assumed rows of the form {"event": …}`)
		}
	}
	return page, nil
}

// hidesEvent reports whether a row without "event" is itself an event, or has
// one under another name. Passing it over would lose that event for good.
func hidesEvent(row map[string]wire.Raw) bool {
	for _, member := range row {
		if wire.Find(member, new(wire.Raw), "data") {
			return true
		}
	}
	return !wire.IsAbsent(row["data"])
}
