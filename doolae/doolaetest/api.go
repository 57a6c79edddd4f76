package doolaetest

import (
	"maps"
	"net/http"
	"strconv"

	"github.com/oncekit/oncekit/internal/fake"
)

type naturalKey struct {
	account    string
	collection Collection
	identity   identity
}

type object struct {
	id     string
	key    naturalKey
	fields fake.Object
}

func (s *Server) route(call *fake.Call) fake.Reply {
	for _, e := range endpoints {
		switch {
		case call.Match(http.MethodPost, e.path):
			return s.create(call, e)
		case call.Match(call.Method, e.path+"/*"):
			return s.serveObject(call, e)
		}
	}
	return failure.NotFound()
}

func (s *Server) create(call *fake.Call, e endpoint) fake.Reply {
	o := &object{
		id:     e.idPrefix + "_" + strconv.Itoa(len(s.created)+1),
		key:    naturalKey{account: call.APIKey, collection: e.collection},
		fields: fake.Object{},
	}
	if refusal, ok := s.write(call, e, o); !ok {
		return refusal
	}
	s.objects[o.id] = o
	s.created = append(s.created, o)
	return s.show(http.StatusCreated, o)
}

func (s *Server) serveObject(call *fake.Call, e endpoint) fake.Reply {
	o := s.objects[call.Params[len(call.Params)-1]]
	if o == nil || o.key.account != call.APIKey || o.key.collection != e.collection ||
		e.parent != "" && o.fields.Text(e.parent) != call.Params[0] {
		return failure.NotFound()
	}
	switch call.Method {
	case http.MethodGet:
		return s.show(http.StatusOK, o)
	case http.MethodPatch:
		if refusal, ok := s.write(call, e, o); !ok {
			return refusal
		}
		return s.show(http.StatusOK, o)
	case http.MethodDelete:
		delete(s.objects, o.id)
		delete(s.taken, o.key)
		return fake.Reply{Status: http.StatusNoContent}
	default:
		return failure.NotFound()
	}
}

// write lays the call's body over o. A refused write changes nothing.
func (s *Server) write(call *fake.Call, e endpoint, o *object) (refusal fake.Reply, ok bool) {
	changes, err := fake.ParseObject(call.Body)
	if err != nil {
		return invalid("the body is " + err.Error()), false
	}
	fields := maps.Clone(o.fields)
	maps.Copy(fields, changes)
	fields["id"] = fake.Encode(o.id)
	if e.parent != "" {
		fields[e.parent] = fake.Encode(call.Params[0])
	}

	key := o.key
	key.identity, err = e.identify(fields)
	if err != nil {
		return invalid(err.Error()), false
	}
	if s.refused[fields.Text("room_id")] {
		return failure(http.StatusNotFound, "not_found", "there is no such room"), false
	}
	if holder := s.taken[key]; holder != nil && holder != o {
		return conflict(e, holder), false
	}

	delete(s.taken, o.key)
	o.key, o.fields = key, fields
	if key.identity != (identity{}) {
		s.taken[key] = o
	}
	return fake.Reply{}, true
}

func (s *Server) show(status int, o *object) fake.Reply {
	if s.envelope {
		return fake.Data(status, o.fields)
	}
	return fake.JSON(status, o.fields)
}

func invalid(message string) fake.Reply {
	return failure(http.StatusBadRequest, "invalid_request", message)
}

// conflict gives the existing id only where DOOLAE promises it.
func conflict(e endpoint, holder *object) fake.Reply {
	detail := map[string]string{"code": e.conflict, "message": "such a " + e.idPrefix + " already exists"}
	if e.collection == MeterReadings {
		detail["existing_id"] = holder.id
	}
	return fake.JSON(http.StatusConflict, map[string]map[string]string{"error": detail})
}
