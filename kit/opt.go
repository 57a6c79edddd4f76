package kit

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var (
	errUnset   = errors.New(`an unset Opt has no JSON form: tag its field "omitzero"`)
	errInteger = errors.New("not a whole number that fits 64 bits")
)

// Opt is a field that is unset, null or a value. The zero Opt is unset.
// Decoding reads null as unset, since the vendors use the two alike.
type Opt[T any] struct {
	value T
	set   bool
	null  bool
}

// Some returns an Opt that holds v.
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

// UnmarshalJSON serves encoding/json.
func (o *Opt[T]) UnmarshalJSON(data []byte) error {
	if *o = (Opt[T]{}); string(data) == "null" {
		return nil
	}
	o.set = true
	return json.Unmarshal(data, &o.value)
}

// UnmarshalJSONFrom serves the SDK's own decoders.
func (o *Opt[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	raw, err := dec.ReadValue()
	if *o = (Opt[T]{}); err != nil || raw[0] == 'n' {
		return err
	}
	*o, err = FromJSON[T](raw)
	return err
}

// FromJSON reads a valid JSON value that is not null. A whole number may be
// quoted, or have a fraction of zeros. A flag may be 0 or 1.
func FromJSON[T any](raw []byte) (o Opt[T], err error) {
	o.set = true
	switch target := any(&o.value).(type) {
	case *int:
		var n int64
		n, err = integer(raw, strconv.IntSize)
		*target = int(n)
	case *int64:
		*target, err = integer(raw, 64)
	case *Price:
		err = target.UnmarshalJSON(raw)
	case *bool:
		if *target = raw[0] == 't' || string(raw) == "1"; !*target && raw[0] != 'f' && string(raw) != "0" {
			err = errors.New("not true or false")
		}
	default:
		var other T // apart from o, which would otherwise move to the heap
		err = jsonv2.Unmarshal(raw, &other)
		o.value = other
	}
	return o, err
}

func integer(raw []byte, bits int) (int64, error) {
	if len(raw) < 10 {
		if n := digits(raw); n >= 0 {
			return int64(n), nil
		}
	}
	text, ok := plainDecimal(unquoted(raw))
	n, err := strconv.ParseInt(Price{text}.String(), 10, bits)
	if !ok || err != nil {
		return 0, errInteger
	}
	return n, nil
}
