package birp

import (
	"encoding/json"
	"fmt"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

// finding is the stored form of work on a record that no webhook asks for. Unless
// Step or Change is set, it is a difference that a listing found.
type finding struct {
	Resource Resource `json:"resource"`
	ID       string   `json:"id"`
	// Row is the record, or nil if a complete listing lacked it or it was removed.
	Row json.RawMessage `json:"row,omitzero"`
	// Witnesses are records that the same listing had.
	Witnesses []string `json:"witnesses,omitzero"`
	Trusted   bool     `json:"trusted,omitzero"`
	// Rebuild hands the record over even if it is what is held.
	Rebuild bool `json:"rebuild,omitzero"`
	// ReadToken is the record's when it was listed.
	ReadToken uint32 `json:"read_token,omitzero"`

	// Step is a step that has been applied, but for its record.
	Step json.RawMessage `json:"step,omitzero"`
	// Change is the token of a change that AfterChange is owed.
	Change uint32 `json:"change,omitzero"`
}

func (f finding) item() (inbox.Item, error) {
	payload, err := wire.Save(&f)
	key := fmt.Sprint(f.Trusted, recordKey(f.Resource, f.ID), "\x00", string(f.Row))
	label := " reconcile"
	if f.Rebuild {
		key, label = "rebuild "+key, " rebuild"
	}
	return inbox.Item{Identity: inbox.Identity{ID: f.ID, Type: string(f.Resource) + label}, Payload: payload, TaskKey: key}, err
}

func itemsOf(findings []finding) (items []inbox.Item, err error) {
	items = make([]inbox.Item, len(findings))
	for i, f := range findings {
		if items[i], err = f.item(); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (f finding) followUp(label, after string) (inbox.FollowUp, error) {
	payload, err := wire.Save(&f)
	return inbox.FollowUp{Payload: payload, ID: f.ID, Type: label, After: after}, err
}

// record has no raw form if the listing lacked it.
func (f finding) record(w *Wire) (record, error) {
	if f.Row == nil {
		return record{id: f.ID}, nil
	}
	endpoint, _ := w.endpoint(f.Resource)
	return w.readRecord(endpoint, f.Row)
}

func (s *source) decodeFinding(payload []byte) (inbox.Task, error) {
	var f finding
	if err := wire.Load(payload, &f); err != nil {
		return nil, err
	}
	u := &update{source: s, resource: f.Resource, record: record{id: f.ID}, finding: f, askedAt: -1}
	var err error
	switch {
	case !u.heldHere() || f.Change != 0: // This replica may not know the resource, and need not.
	case f.Step != nil:
		u, err = s.decodeEvent(f.Step)
		u.finding = f
	default:
		u.record, err = f.record(s.wire)
	}
	return u, err
}
