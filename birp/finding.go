package birp

import (
	"encoding/json"
	"fmt"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

// finding is the stored form of a difference that a reconcile found.
type finding struct {
	Resource Resource `json:"resource"`
	ID       string   `json:"id"`
	// Row is the listed record, or nil if a complete listing lacked it.
	Row json.RawMessage `json:"row,omitzero"`
	// Witnesses are records that the same listing had.
	Witnesses []string `json:"witnesses,omitzero"`
	Trusted   bool     `json:"trusted,omitzero"`
}

func (f finding) item() (inbox.Item, error) {
	payload, err := wire.Save(&f)
	key := fmt.Sprint(f.Trusted, recordKey(f.Resource, f.ID), "\x00", string(f.Row))
	return inbox.Item{Payload: payload, TaskKey: key}, err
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
	r, err := f.record(s.wire)
	if err != nil {
		return nil, err
	}
	t := s.newTask(f.Resource, r)
	t.finding = f
	return t, nil
}
