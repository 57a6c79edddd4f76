package doorloom

import (
	"bytes"
	"encoding/json"

	"github.com/oncekit/oncekit/internal/wire"
	"github.com/oncekit/oncekit/kit"
)

// sighting is what a booking says of a change. A greater one overrules a lesser.
type sighting int

const (
	// shown has every value that the change sets.
	shown sighting = iota
	// hidden differs in nothing, but lacks some of the change's fields.
	hidden
	// contradicted has another value.
	contradicted
)

// sight compares the JSON of a patch with that of a booking, which may have more fields.
func sight(patch, booking json.RawMessage) sighting {
	var wantFields, gotFields map[string]json.RawMessage
	var wantItems, gotItems []json.RawMessage
	seen := shown
	switch {
	case booking == nil:
		return hidden
	case json.Unmarshal(patch, &wantFields) == nil && wantFields != nil && json.Unmarshal(booking, &gotFields) == nil && gotFields != nil:
		for name, want := range wantFields {
			seen = max(seen, sight(want, gotFields[name]))
		}
	case json.Unmarshal(patch, &wantItems) == nil && json.Unmarshal(booking, &gotItems) == nil && len(wantItems) == len(gotItems):
		for i, want := range wantItems {
			seen = max(seen, sight(want, gotItems[i]))
		}
	case !sameValue(patch, booking):
		return contradicted
	}
	return seen
}

// sameValue allows for the ways in which Doorloom may write a value back: null for empty text,
// and a number with other decimals or in quotes.
func sameValue(a, b []byte) bool {
	var textA, textB string
	if json.Unmarshal(a, &textA) == nil && json.Unmarshal(b, &textB) == nil {
		return textA == textB
	}
	var numberA, numberB kit.Price
	if !wire.IsAbsent(a) && !wire.IsAbsent(b) && numberA.UnmarshalJSON(a) == nil && numberB.UnmarshalJSON(b) == nil {
		return numberA == numberB
	}
	return bytes.Equal(a, b)
}
