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
	// Witnesses are held records that the same listing had.
	Witnesses []string `json:"witnesses,omitzero"`
	Trusted   bool     `json:"trusted,omitzero"`
}

func (f finding) item() (inbox.Item, error) {
	payload, err := wire.Save(&f)
	key := fmt.Sprint(f.Trusted, recordKey(f.Resource, f.ID), "\x00", string(f.Row))
	return inbox.Item{Payload: payload, TaskKey: key}, err
}

func (s *source) decodeFinding(payload []byte) (inbox.Task, error) {
	var f finding
	err := wire.Load(payload, &f)
	r := record{id: f.ID}
	if err == nil && f.Row != nil {
		endpoint, _ := s.wire.endpoint(f.Resource)
		r, err = s.wire.readRecord(endpoint, f.Row)
	}
	if err != nil {
		return nil, err
	}
	t := s.newTask(f.Resource, r)
	t.finding = f
	return t, nil
}
