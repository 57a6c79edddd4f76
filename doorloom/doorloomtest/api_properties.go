package doorloomtest

import (
	"encoding/json"
	"net/http"

	"github.com/oncekit/oncekit/internal/fake"
)

const maxBulkRows = 25

type propertyReply struct {
	propertyRef
	Units []unitRef `json:"units"`
}

func (p *property) reply() propertyReply {
	reply := propertyReply{p.ref(), []unitRef{}}
	for _, u := range p.activeUnits() {
		reply.Units = append(reply.Units, u.ref())
	}
	return reply
}

func (s *Server) postProperty(call *fake.Call) (fake.Reply, error) {
	var request propertyRequest
	if err := json.Unmarshal(call.Body, &request); err != nil {
		return fake.Reply{}, err
	}
	p, err := s.createProperty(request)
	if err != nil {
		return fake.Reply{}, err
	}
	return fake.Data(http.StatusCreated, p.reply()), nil
}

func (s *Server) postProperties(call *fake.Call) (fake.Reply, error) {
	var request struct {
		Properties []propertyRequest `json:"properties"`
	}
	if err := json.Unmarshal(call.Body, &request); err != nil {
		return fake.Reply{}, err
	}
	if n := len(request.Properties); n < 1 || n > maxBulkRows {
		return fake.Reply{}, invalidField("properties", "send 1 to 25 properties")
	}
	results := make([]fake.Object, len(request.Properties))
	for i, row := range request.Properties {
		results[i] = s.createRow(row)
	}
	return fake.Data(http.StatusOK, fake.Object{"results": fake.Encode(results)}), nil
}

// createRow gives a created row its external_id only inside property, which is
// the harder of the two forms for a client to read.
func (s *Server) createRow(request propertyRequest) fake.Object {
	p, err := s.createProperty(request)
	if err != nil {
		return fake.Object{
			"status":      fake.Encode("failed"),
			"external_id": fake.Encode(request.ExternalID),
			"error":       fake.Encode(map[string]fake.Object{"errors": refusalOf(err).Errors}),
		}
	}
	return fake.Object{"status": fake.Encode("created"), "property": fake.Encode(p.reply())}
}

func (s *Server) putProperty(call *fake.Call) (fake.Reply, error) {
	p := byID(s.properties, pathID(call))
	if p == nil {
		return failure.NotFound(), nil
	}
	var request propertyRequest
	if err := json.Unmarshal(call.Body, &request); err != nil {
		return fake.Reply{}, err
	}
	if err := s.updateProperty(p, request); err != nil {
		return fake.Reply{}, err
	}
	return fake.Data(http.StatusOK, p.reply()), nil
}
