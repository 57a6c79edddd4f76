// Package wire reads and writes the vendors' JSON. Its errors name the place
// and the cause but never quote a value, which may be a guest's detail.
package wire

import (
	"bytes"
	"errors"
	"fmt"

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

	// Numbers and flags may be spelled in every way that a [Reader] takes.
	strict = jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(
		spelled(parseInt64), spelled(parseBool),
		jsonv2.UnmarshalFunc(func(raw []byte, n *int64) error {
			read, err := optional(raw, parseInt64)
			*n = read.Or(0)
			return err
		}),
	))
)

func spelled[T any](parse func(text []byte) (T, error)) *jsonv2.Unmarshalers {
	return jsonv2.UnmarshalFunc(func(raw []byte, into *kit.Opt[T]) (err error) {
		*into, err = optional(raw, parse)
		return err
	})
}

// Raw is a JSON value that has not been decoded.
type Raw = jsontext.Value

// Trim drops byte order marks, which RFC 8259 lets a reader ignore. Trimming
// again changes nothing, so a [Reader.Span] of the result stays right.
func Trim(data []byte) []byte {
	const mark = "\ufeff"
	for bytes.HasPrefix(data, []byte(mark)) {
		data = data[len(mark):]
	}
	return data
}

// Decode reads data into one of the SDK's own types. Repeated names and
// invalid UTF-8 are ambiguous, and so are errors, as is nesting past 10,000.
func Decode[T any](data []byte, into *T) error {
	return describe(jsonv2.Unmarshal(Trim(data), into, strict))
}

// DecodePage is Decode for a list whose rows stay raw and are checked singly.
func DecodePage[T any](data []byte, into *T) error {
	return describe(jsonv2.Unmarshal(Trim(data), into, strict, lenient))
}

// checkSyntax says what is wrong with data as JSON, if anything is.
func checkSyntax(data []byte, options ...jsonv2.Options) error {
	return describe(jsonv2.Unmarshal(data, new(Raw), options...))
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
