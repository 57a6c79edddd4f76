package birptest

import (
	"encoding/json"
	"time"

	"github.com/oncekit/oncekit/internal/fake"
)

const externalIDs = "external_ids"

// table is the records of one resource.
type table struct {
	name, path string
	// rows is in order of first creation. A deleted record keeps its place, so
	// an index is a cursor that no change can shift.
	rows []*record
	byID map[string]*record
}

type record struct {
	id          string
	data        json.RawMessage // nil while deleted; replaced, never changed in place
	wireID      json.RawMessage // the id as a JSON string or number
	externalIDs json.RawMessage
	updatedAt   time.Time
	deletions   int
}

func (t *table) hasUpdatedAt() bool { return t.name != stockLevel }

// live returns nil if the record is deleted or never existed.
func (t *table) live(id string) *record {
	if r := t.byID[id]; r != nil && r.data != nil {
		return r
	}
	return nil
}

// write makes fields the record's content, with the fields that BIRP sets.
func (t *table) write(id string, fields fake.Object, updatedAt time.Time) *record {
	r := t.byID[id]
	if r == nil {
		r = &record{id: id}
		t.byID[id] = r
		t.rows = append(t.rows, r)
	}
	if fields.Text("id") != id {
		fields["id"] = fake.Encode(id)
	}
	if fields[externalIDs] == nil && r.externalIDs != nil {
		fields[externalIDs] = r.externalIDs
	}
	delete(fields, "updated_at")
	if t.hasUpdatedAt() {
		fields["updated_at"] = fake.Encode(updatedAt.Format(time.RFC3339Nano))
	}
	r.data, r.wireID, r.externalIDs, r.updatedAt = fake.Encode(fields), fields["id"], fields[externalIDs], updatedAt
	return r
}

func (r *record) remove() {
	r.data, r.externalIDs = nil, nil
	r.deletions++
}
