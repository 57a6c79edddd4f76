package kit

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

var errUnset = errors.New(`an unset Opt has no JSON form: tag its field "omitzero"`)

// Opt is a field that is unset, null or a value. The zero Opt is unset, and is left out
// of a request; in your own struct, tag it `json:"name,omitzero"` for that. Decoding
// reads null as unset, since the vendors use the two alike; only the vendors' params
// types keep a null through encoding/json. An Opt works as an SQL argument and scan
// target, with NULL for no value.
type Opt[T any] struct {
	value T
	set   bool
	null  bool
}

// Some returns an Opt that holds v, and is sent even if v is false, 0, "" or empty.
func Some[T any](v T) Opt[T] { return Opt[T]{value: v, set: true} }

// Null returns an Opt that is sent as null.
func Null[T any]() Opt[T] { return Opt[T]{null: true} }

// Get returns the value, and whether there is one.
func (o Opt[T]) Get() (T, bool) { return o.value, o.set }

// Or returns the value, or fallback if there is none.
func (o Opt[T]) Or(fallback T) T {
	if o.set {
		return o.value
	}
	return fallback
}

// IsZero reports whether o is unset.
func (o Opt[T]) IsZero() bool { return !o.set && !o.null }

// String returns the value as text, "null" or "unset".
func (o Opt[T]) String() string {
	switch {
	case o.set:
		return fmt.Sprint(o.value)
	case o.null:
		return "null"
	}
	return "unset"
}

// Value stores the value, or NULL if there is none.
func (o Opt[T]) Value() (driver.Value, error) {
	if !o.set {
		return nil, nil
	}
	return driver.DefaultParameterConverter.ConvertValue(o.value)
}

// Scan reads a column, and NULL as unset.
func (o *Opt[T]) Scan(src any) error {
	var column sql.Null[T]
	err := column.Scan(src)
	*o = Opt[T]{value: column.V, set: column.Valid && err == nil}
	return err
}

// MarshalJSON refuses an unset Opt, because null in its place would clear the
// field at the vendor. For the same reason a nil slice or map is sent empty.
func (o Opt[T]) MarshalJSON() ([]byte, error) {
	if o.null {
		return []byte("null"), nil
	}
	if !o.set {
		return nil, errUnset
	}
	switch v := reflect.ValueOf(&o.value).Elem(); {
	case v.Kind() == reflect.Slice && v.IsNil():
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	case v.Kind() == reflect.Map && v.IsNil():
		v.Set(reflect.MakeMap(v.Type()))
	}
	return json.Marshal(&o.value)
}

// UnmarshalJSON reads null as unset, and any other value as encoding/json reads a T.
func (o *Opt[T]) UnmarshalJSON(data []byte) error {
	*o = Opt[T]{}
	if string(data) == "null" {
		return nil
	}
	o.set = true
	return json.Unmarshal(data, &o.value)
}
