package doorloomtest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/oncekit/oncekit/internal/fake"
)

// Listing is how GET /events lists a superseded event. Doorloom's own way is
// not known, so a client should work under each.
type Listing int

// The ways to list a superseded event.
const (
	// ListEmpty gives it a row that has no "event". It is the default.
	ListEmpty Listing = iota
	// ListOmitted gives it no row.
	ListOmitted
	// ListWhole lists it like any other event.
	ListWhole
)

// Expire makes GET /events omit every event up to and including a sequence, as
// if Doorloom no longer kept them. Delivery is not affected.
func (s *Server) Expire(through int64) {
	s.lock()
	defer s.mu.Unlock()
	s.log.expired = max(s.log.expired, through)
}

type eventPage struct {
	Data   []eventRow `json:"data"`
	Cursor struct {
		Next    int64 `json:"next_after_sequence"`
		HasMore bool  `json:"has_more"`
	} `json:"cursor"`
}

type eventRow struct {
	Event json.RawMessage `json:"event,omitempty"`
}

func (s *Server) getEvents(call *fake.Call) (fake.Reply, error) {
	after, err := strconv.ParseInt(cmp.Or(call.Query.Get("after_sequence"), "0"), 10, 64)
	if err != nil || after < 0 {
		return fake.Reply{}, invalidField("after_sequence", "after_sequence must be 0 or more")
	}
	limit, err := strconv.Atoi(cmp.Or(call.Query.Get("limit"), strconv.Itoa(s.pageSize)))
	if err != nil || limit < 1 {
		return fake.Reply{}, invalidField("limit", "limit must be 1 or more")
	}

	page := eventPage{Data: []eventRow{}}
	page.Cursor.Next = after
	for _, e := range s.log.entries[min(max(after, s.log.expired), int64(len(s.log.entries))):] {
		if len(page.Data) == min(limit, s.pageSize) {
			page.Cursor.HasMore = true
			break
		}
		page.Cursor.Next = e.Sequence
		switch {
		case e.Status != StatusSuperseded || s.superseded == ListWhole:
			page.Data = append(page.Data, eventRow{e.Body})
		case s.superseded == ListEmpty:
			page.Data = append(page.Data, eventRow{})
		}
	}
	return fake.JSON(http.StatusOK, page), nil
}
