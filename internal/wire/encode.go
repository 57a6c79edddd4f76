package wire

import (
	"encoding/json"
	"errors"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
)

var sorted = jsonv2.Deterministic(true)

// Encode writes the SDK's typed params together with the members of extra, the
// caller's own struct or map, which may be nil. Equal values give equal bytes.
func Encode[T any](params *T, extra any) ([]byte, error) {
	typed, err := jsonv2.Marshal(params, sorted)
	if err != nil || extra == nil {
		return typed, describe(err)
	}
	more, err := EncodeObject(extra)
	if err != nil {
		return nil, err
	}
	return merge(typed, more, "")
}

// EncodeObject writes the caller's own struct or map, as encoding/json does.
func EncodeObject(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	switch {
	case err != nil:
		return nil, err
	case IsAbsent(data):
		return []byte("{}"), nil
	case !IsObject(data):
		return nil, fmt.Errorf("%T is not a JSON object: give a struct, a map or a json.RawMessage", v)
	}
	return data, nil
}

// merge joins two objects, and the objects that they both name.
func merge(typed, extra Raw, path string) (Raw, error) {
	if !IsObject(typed) || !IsObject(extra) {
		return nil, fmt.Errorf("%q is set both as a typed field and in Extra", path)
	}
	var members, more map[string]Raw
	if err := errors.Join(Decode(typed, &members), Decode(extra, &more)); err != nil {
		return nil, err
	}
	for name, member := range more {
		if held, ok := members[name]; ok {
			merged, err := merge(held, member, path+"/"+name)
			if err != nil {
				return nil, err
			}
			member = merged
		}
		members[name] = member
	}
	return jsonv2.Marshal(members, sorted)
}
