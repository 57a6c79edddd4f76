package wire

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// DecodeCallers reads data into the caller's own type, as encoding/json does.
func DecodeCallers(data []byte, into any) error {
	data = Trim(data)
	if decodeQuickly(data, reflect.ValueOf(into)) {
		return nil
	}
	err := json.Unmarshal(data, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("field %q does not fit the Go type %s", mismatch.Field, mismatch.Type)
	}
	if mismatch, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("a time is not of the form %s", mismatch.Layout)
	}
	return err
}

// A decoder reads the next value into v, which is zero, and reports whether the
// result is certain to be encoding/json's.
type decoder func(s *scanner, v reflect.Value) bool

// decoders holds a decoder, which may be nil, for each reflect.Type.
var decoders sync.Map

// decodeQuickly reads the usual case, which is well-formed JSON for an empty struct of
// plain fields. Otherwise it leaves the target as it was, and reports false: every
// error and every rarer rule is encoding/json's.
func decodeQuickly(data []byte, pointer reflect.Value) bool {
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return false
	}
	target := pointer.Elem()
	cached, known := decoders.Load(target.Type())
	if !known {
		cached, _ = decoders.LoadOrStore(target.Type(), compile(target.Type(), nil))
	}
	decode := cached.(decoder)
	if decode == nil || !target.IsZero() {
		return false
	}
	r := newReader(data)
	defer r.release()
	certain := decode(&r.scanner, target)
	r.finish()
	if !certain || r.broken {
		target.SetZero()
		return false
	}
	return true
}

// compile returns nil for a type that is left to encoding/json. t lies within the types of outer.
func compile(t reflect.Type, outer []reflect.Type) decoder {
	if decodesItself(t) || slices.Contains(outer, t) || t == reflect.TypeFor[json.Number]() {
		return nil
	}
	outer = append(outer, t)
	switch t.Kind() {
	case reflect.String:
		return decodeString
	case reflect.Bool:
		return decodeBool
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return decodeInt
	case reflect.Uint, reflect.Uint16, reflect.Uint32, reflect.Uint64: // A list of uint8 is base64.
		return decodeUint
	case reflect.Float32, reflect.Float64:
		return decodeFloat
	case reflect.Pointer:
		return compilePointer(t, outer)
	case reflect.Slice:
		return compileSlice(t, outer)
	case reflect.Struct:
		return compileStruct(t, outer)
	default:
		return nil
	}
}

func decodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	_, streams := pointer.MethodByName("UnmarshalJSONFrom")
	return streams || pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// compilePart is compile for a field or an element, which takes null for zero.
func compilePart(t reflect.Type, outer []reflect.Type) decoder {
	decode := compile(t, outer)
	switch {
	case decode != nil:
		return func(s *scanner, v reflect.Value) bool {
			if s.peek() == 'n' {
				return s.value() != nil
			}
			return decode(s, v)
		}
	case t.Name() == "" && t.Kind() == reflect.Struct, t.Kind() == reflect.Uint8:
		return nil // encoding/json reads these in one way alone, and in another as a part.
	case t == reflect.TypeFor[time.Time]():
		return decodeTime
	}
	return func(s *scanner, v reflect.Value) bool { return json.Unmarshal(s.value(), v.Addr().Interface()) == nil }
}

func compilePointer(t reflect.Type, outer []reflect.Type) decoder {
	decode := compile(t.Elem(), outer)
	if decode == nil {
		return nil
	}
	return func(s *scanner, v reflect.Value) bool {
		v.Set(reflect.New(t.Elem()))
		return decode(s, v.Elem())
	}
}

func compileSlice(t reflect.Type, outer []reflect.Type) decoder {
	decode := compilePart(t.Elem(), outer)
	if decode == nil {
		return nil
	}
	return func(s *scanner, v reflect.Value) bool {
		if s.peek() != '[' {
			return false
		}
		v.Set(reflect.MakeSlice(t, 0, 0))
		for range s.elements() {
			last := v.Len()
			v.Grow(1)
			v.SetLen(last + 1)
			if !decode(s, v.Index(last)) {
				return false
			}
		}
		return true
	}
}

type structField struct {
	name   []byte
	index  int
	decode decoder
}

// maxFields is the number of bits with which a struct's decoder notes the fields that it has set.
const maxFields = 64

var plainName = regexp.MustCompile(`^[\w-]+$`)

func compileStruct(t reflect.Type, outer []reflect.Type) decoder {
	var fields []structField
	for field := range t.Fields() {
		tag := field.Tag.Get("json")
		if tag == "-" || (!field.IsExported() && !field.Anonymous) {
			continue
		}
		name, options, _ := strings.Cut(tag, ",")
		if name == "" {
			name = field.Name
		}
		plain := !field.Anonymous && plainName.MatchString(name) && !strings.Contains(options, "string")
		decode := compilePart(field.Type, outer)
		if !plain || decode == nil || len(fields) == maxFields || findField(fields, []byte(name)) >= 0 {
			return nil
		}
		fields = append(fields, structField{[]byte(name), field.Index[0], decode})
	}
	return func(s *scanner, v reflect.Value) bool {
		if s.peek() != '{' {
			return false
		}
		var set uint64
		for name := range s.members() {
			i := findField(fields, name)
			if i < 0 {
				continue
			}
			if set&(1<<i) != 0 || !fields[i].decode(s, v.Field(fields[i].index)) {
				return false
			}
			set |= 1 << i
		}
		return true
	}
}

// findField ignores case, as encoding/json does.
func findField(fields []structField, name []byte) int {
	for i := range fields {
		if bytes.Equal(fields[i].name, name) {
			return i
		}
	}
	for i := range fields {
		if bytes.EqualFold(fields[i].name, name) {
			return i
		}
	}
	return -1
}

func decodeString(s *scanner, v reflect.Value) bool {
	raw := s.value()
	if raw == nil || raw[0] != '"' {
		return false
	}
	if s.escaped || !utf8.Valid(raw) {
		return json.Unmarshal(raw, v.Addr().Interface()) == nil
	}
	v.SetString(string(raw[1 : len(raw)-1]))
	return true
}

func decodeBool(s *scanner, v reflect.Value) bool {
	text := string(s.value())
	v.SetBool(text == "true")
	return text == "true" || text == "false"
}

func decodeInt(s *scanner, v reflect.Value) bool {
	n, err := strconv.ParseInt(string(s.value()), 10, v.Type().Bits())
	v.SetInt(n)
	return err == nil
}

func decodeUint(s *scanner, v reflect.Value) bool {
	n, err := strconv.ParseUint(string(s.value()), 10, v.Type().Bits())
	v.SetUint(n)
	return err == nil
}

func decodeFloat(s *scanner, v reflect.Value) bool {
	n, err := strconv.ParseFloat(string(s.value()), v.Type().Bits())
	v.SetFloat(n)
	return err == nil
}

func decodeTime(s *scanner, v reflect.Value) bool {
	return v.Addr().Interface().(*time.Time).UnmarshalJSON(s.value()) == nil
}
