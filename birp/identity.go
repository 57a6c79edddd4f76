package birp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/oncekit/oncekit/internal/wire"
)

// recordFields are the members that ordering needs of a record.
type recordFields struct{ id, updatedAt []byte }

// read finds nothing in a value that is not an object.
func (f *recordFields) read(r *wire.Reader) {
	if r.Kind() != '{' {
		r.Raw()
		return
	}
	for name := range r.Members() {
		switch string(name) {
		case "id":
			f.id = r.Raw()
		case "updated_at":
			f.updatedAt = r.Raw()
		}
	}
}

// record is a record with its identity and time.
type record struct {
	id string
	// updatedAt is zero if the record has none.
	updatedAt time.Time
	raw       json.RawMessage
}

func (w *Wire) readRecord(endpoint Endpoint, raw []byte) (record, error) {
	var fields recordFields
	if err := wire.Walk(raw, fields.read); err != nil {
		return record{}, err
	}
	return w.identify(endpoint, raw, fields)
}

func (w *Wire) identify(endpoint Endpoint, raw []byte, fields recordFields) (r record, err error) {
	r.raw = raw
	if endpoint.ID != nil {
		r.id, err = endpoint.ID(raw)
	} else if len(fields.id) > 0 {
		err = (*wire.ID)(&r.id).UnmarshalJSON(fields.id)
	}
	if err := cmp.Or(err, wire.CheckID("it", r.id)); err != nil {
		return record{raw: raw}, fmt.Errorf("the record's id: %w (see Endpoint.ID)", err)
	}
	if !endpoint.Untimed {
		r.updatedAt, err = w.parseTime("updated_at", fields.updatedAt)
	}
	return r, err
}
