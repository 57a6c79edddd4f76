package birptest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

var failure fake.FailureFunc = fake.NestedFailure

func (s *Server) handle(call *fake.Call) fake.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Lists go first, because one resource's path may lie under another's.
	for _, t := range s.resources {
		if call.Match(http.MethodGet, t.path) {
			return s.list(t, call.Query)
		}
	}
	for _, t := range s.resources {
		if call.Match(http.MethodGet, t.path+"/*") {
			return s.read(t, call.Params[0])
		}
	}
	return failure.NotFound()
}

func (s *Server) read(t *table, id string) fake.Reply {
	switch r := t.live(id); {
	case r == nil:
		return failure.NotFound()
	case s.envelope:
		return fake.Data(http.StatusOK, s.served(r))
	default:
		return fake.JSON(http.StatusOK, s.served(r))
	}
}

// served returns a live record as the API gives it.
func (s *Server) served(r *record) json.RawMessage {
	if s.apiPrecision <= 0 {
		return r.data
	}
	fields, err := fake.ParseObject(r.data)
	if err != nil || fields["updated_at"] == nil {
		return r.data
	}
	fields["updated_at"] = fake.Encode(r.updatedAt.Truncate(s.apiPrecision).Format(time.RFC3339Nano))
	return fake.Encode(fields)
}

type page struct {
	Data       []json.RawMessage `json:"data"`
	NextCursor *string           `json:"next_cursor"`
}

func (s *Server) list(t *table, query url.Values) fake.Reply {
	at, err := t.position(query)
	if err != nil {
		return failure(http.StatusBadRequest, "invalid_request", err.Error())
	}
	p := page{Data: []json.RawMessage{}}
	rows, unlisted := t.rows, func(r *record) bool { return r.data == nil || r.updatedAt.Before(at.Since) }
	if s.offsetPaging {
		rows = slices.DeleteFunc(slices.Clone(rows), unlisted)
	}
	for ; at.Row < len(rows); at.Row++ {
		r := rows[at.Row]
		if unlisted(r) {
			continue
		}
		if len(p.Data) == s.pageSize {
			p.NextCursor = new(base64.RawURLEncoding.EncodeToString(fake.Encode(at)))
			break
		}
		p.Data = append(p.Data, s.served(r))
	}
	return fake.JSON(http.StatusOK, p)
}

// position is what a cursor encodes.
type position struct {
	Resource string    `json:"resource"`
	Row      int       `json:"row"`
	Since    time.Time `json:"since,omitzero"`
}

func (t *table) position(query url.Values) (position, error) {
	at := position{Resource: t.name}
	if query.Has("cursor") {
		data, err := base64.RawURLEncoding.DecodeString(query.Get("cursor"))
		if err != nil || json.Unmarshal(data, &at) != nil || at.Resource != t.name || at.Row < 0 {
			return at, errors.New("the cursor is not from this list")
		}
	}
	if query.Has("updated_since") {
		if !t.hasUpdatedAt() {
			return at, errors.New("this list does not take updated_since")
		}
		if at.Since.UnmarshalText([]byte(query.Get("updated_since"))) != nil {
			return at, errors.New("updated_since must be an RFC 3339 time")
		}
	}
	return at, nil
}
