package fake

import (
	"encoding/json"
	"errors"
)

// Object is a JSON object whose values keep their bytes, so that no number
// passes through a float64.
type Object map[string]json.RawMessage

// ParseObject decodes data, which must be a JSON object.
func ParseObject(data []byte) (Object, error) {
	var object Object
	if err := json.Unmarshal(data, &object); err != nil || object == nil {
		return nil, errors.New("not a JSON object")
	}
	return object, nil
}

// Text returns a string field's value or a number field's digits, and "" for
// any other field.
func (o Object) Text(name string) string {
	var text string
	if json.Unmarshal(o[name], &text) == nil {
		return text
	}
	var number json.Number
	if json.Unmarshal(o[name], &number) == nil {
		return number.String()
	}
	return ""
}

// Encode returns v as JSON. It is for a fake's own values, which always
// encode, and panics on any other.
func Encode[T any](v T) json.RawMessage {
	data, err := json.Marshal(v)
	if err != nil {
		panic("fake: " + err.Error())
	}
	return data
}
