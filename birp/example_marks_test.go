package birp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/oncekit/oncekit/birp"
)

// shop holds records, and the marks that order them, by their OrderKey.
type shop struct {
	client  *birp.Client
	marks   map[string]birp.Marks
	records map[string]json.RawMessage
}

func (s *shop) apply(ctx context.Context, event birp.Event) (err error) {
	key := birp.OrderKey(event)
	marks, record := s.marks[key], s.records[key]
	switch decision := marks.Admit(event); {
	case decision.Unsure:
		record, err = marks.Settle(ctx, s.client, event.Resource, event.RecordID)
		if err != nil {
			return err // Store nothing and answer 503, so that BIRP sends it again.
		}
	case !decision.Apply: // The event is stale.
	case event.Kind == birp.KindDeletion:
		record = nil
	default:
		record = event.Data
	}
	s.marks[key], s.records[key] = marks, record // In a database, one transaction.
	return nil
}

// Two events of a stock level arrive swapped. It has no updated_at, so a read settles each.
func ExampleMarks_Settle() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	for _, quantity := range []int{5, 3} {
		exampleCheck(fake.Put("stock_level", "s1", map[string]int{"quantity": quantity}))
		fake.Flush()
	}

	s := shop{client, map[string]birp.Marks{}, map[string]json.RawMessage{}}
	for _, sent := range slices.Backward(fake.Take()) {
		event, err := birp.ParseEvent(nil, sent.Body)
		exampleCheck(err)
		exampleCheck(s.apply(ctx, event))
	}
	fmt.Println(string(s.records["stock_level/s1"]))
	// Output: {"id":"s1","quantity":3}
}
