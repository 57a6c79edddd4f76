// Package wire reads and writes the vendors' JSON. Its errors name the place
// and the cause but never quote a value, which may be a guest's detail.
package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncekit/oncekit/kit"
)

// MaxEventSize is the largest webhook body, in bytes.
const MaxEventSize = 4 << 20

var (
	// ErrInvalidEvent marks an event that cannot be read.
	ErrInvalidEvent = errors.New("invalid event")
	// ErrTooLarge marks a webhook body or a reply that is past its limit.
	ErrTooLarge = errors.New("too large")

	// A page is only split into rows, so that one bad row does not hide the rest.
	lenient = jsonv2.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

	// An id or a revision may be spelled in every way that an optional count may.
	strict = jsonv2.WithUnmarshalers(jsonv2.UnmarshalFromFunc(func(dec *jsontext.Decoder, n *int64) error {
		var read kit.Opt[int64]
		err := read.UnmarshalJSONFrom(dec)
		*n = read.Or(0)
		return err
	}))
)

// Raw is a JSON value that has not been decoded.
type Raw = jsontext.Value

// Trim drops byte order marks, which RFC 8259 lets a reader ignore. Trimming
// again changes nothing, so a [Reader.Span] of the result stays right.
func Trim(data []byte) []byte { return bytes.TrimLeft(data, "\ufeff") }

// Decode reads data into one of the SDK's own types. Repeated names and
// invalid UTF-8 are ambiguous, and so are errors, as is nesting past 10,000.
func Decode[T any](data []byte, into *T) error {
	return describe(jsonv2.Unmarshal(Trim(data), into, strict))
}

// DecodePage is Decode for a list whose rows stay raw and are checked singly.
func DecodePage[T any](data []byte, into *T) error {
	return describe(jsonv2.Unmarshal(Trim(data), into, lenient))
}

// DecodeCallers reads data into the caller's own type, as encoding/json does.
func DecodeCallers(data []byte, into any) error {
	err := json.Unmarshal(Trim(data), into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("field %q does not fit the Go type %s", mismatch.Field, mismatch.Type)
	}
	if mismatch, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("a time is not of the form %s", mismatch.Layout)
	}
	return err
}

// IsObject reports whether raw is a JSON object.
func IsObject(raw []byte) bool { return Raw(raw).Kind() == '{' }

// IsAbsent reports whether raw is missing or null.
func IsAbsent(raw []byte) bool { return len(raw) == 0 || Raw(raw).Kind() == 'n' }

func describe(err error) error {
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*jsonv2.SemanticError](err); ok {
		cause := mismatch.Err
		if cause == nil || errors.As(cause, new(*jsonv2.SemanticError)) {
			cause = fmt.Errorf("a JSON value of another kind than %s", mismatch.GoType)
		}
		return fmt.Errorf("at %.100q: %w", mismatch.JSONPointer, cause)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("bad JSON at byte %d, in %.100q: %w", syntax.ByteOffset, syntax.JSONPointer, syntax.Err)
	}
	return err
}

// Find decodes the member at a path of names, and reports whether it was there
// and readable. It is for the optional details of an error reply.
func Find[T any](data []byte, into *T, path ...string) bool {
	for _, name := range path {
		var members map[string]Raw
		if Decode(data, &members) != nil {
			return false
		}
		data = members[name]
	}
	var found T
	if IsAbsent(data) || Decode(data, &found) != nil {
		return false
	}
	*into = found
	return true
}
