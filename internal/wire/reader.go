package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncekit/oncekit/kit"
)

// MaxElements bounds a list in an event. An element can take 40 times the memory of its JSON.
const MaxElements = 10_000

// Reader reads JSON into the SDK's own types, value by value. A value that cannot be
// read gives zero. Every method takes null and "" for a missing value.
type Reader struct {
	scanner
	// refusal is what was wrong with the first value that could not be read, which
	// ended at refusedAt.
	refusal   error
	refusedAt int
}

var readers = sync.Pool{New: func() any { return new(Reader) }}

func newReader(data []byte) *Reader {
	r := readers.Get().(*Reader)
	r.reset(data)
	return r
}

func (r *Reader) release() {
	r.data, r.refusal = nil, nil
	readers.Put(r)
}

// Walk calls read on body, which must be one JSON value within [MaxEventSize].
// It is as strict as [Decode], and fails if any value could not be read.
func Walk(body []byte, read func(*Reader)) error {
	if len(body) > MaxEventSize {
		return fmt.Errorf("%w: over %d bytes", ErrTooLarge, MaxEventSize)
	}
	r := newReader(body)
	defer r.release()
	read(r)
	r.finish()
	if r.broken || r.suspect || !utf8.Valid(body) {
		if err := checkSyntax(body); err != nil {
			return err
		}
	}
	if r.refusal != nil {
		return fmt.Errorf("at %.100q: %w", pointerAt(body, r.refusedAt), r.refusal)
	}
	return nil
}

// Salvage is [Walk] for a reply of which any part is worth having. A value that cannot
// be read is left zero, and only bad grammar is an error. Read what must be
// unambiguous with [Member].
func Salvage(body []byte, read func(*Reader)) error {
	r := newReader(body)
	defer r.release()
	read(r)
	r.finish()
	if r.broken {
		return checkSyntax(body, lenient)
	}
	return nil
}

// Skim is [Walk] for a few values of a body. The rest need only be grammatical.
func Skim(body []byte, read func(*Reader)) error {
	var refusal error
	err := Salvage(Trim(body), func(r *Reader) {
		read(r)
		refusal = r.refusal
	})
	return cmp.Or(err, refusal)
}

// pointerAt names the value of a valid body that ends at offset.
func pointerAt(body []byte, offset int) jsontext.Pointer {
	dec := jsontext.NewDecoder(bytes.NewBuffer(body))
	for dec.InputOffset() < int64(offset) {
		if _, err := dec.ReadToken(); err != nil {
			break
		}
	}
	return dec.StackPointer()
}

// refuse notes what is wrong with the value that was just read, if anything is.
func (r *Reader) refuse(cause error) {
	if cause != nil && r.refusal == nil {
		r.refusal, r.refusedAt = cause, r.pos
	}
}

// Raw returns the next value as a part of the body, or nil for null.
func (r *Reader) Raw() []byte {
	raw := r.value()
	if raw == nil || raw[0] == 'n' {
		return nil
	}
	return raw
}

// Span returns the value that read consumes, as [Reader.Raw] would.
func (r *Reader) Span(read func()) []byte {
	kind := r.peek()
	start := r.pos
	read()
	if kind == 'n' {
		return nil
	}
	return r.data[start:r.pos:r.pos]
}

// Unread returns the rest of the body, which has not been checked.
func (r *Reader) Unread() []byte { return r.data[r.pos:] }

// Kind returns the first byte of the next value.
func (r *Reader) Kind() byte { return r.peek() }

var (
	errNotObject = errors.New("not an object")
	errNotList   = errors.New("not a list")
	errNotText   = errors.New("not a string")
	errNotUTF8   = errors.New("invalid UTF-8")
	errLongList  = fmt.Errorf("the list is %w: over %d elements", ErrTooLarge, MaxElements)
)

// at reports whether an object or a list comes next. It reads any other value,
// and refuses it unless it is missing. PHP writes an empty object as [].
func (r *Reader) at(opening byte, otherwise error) bool {
	if r.peek() == opening {
		return true
	}
	raw := r.Raw()
	if !isBlank(raw) && (raw[0] != '[' || len(bytes.TrimSpace(raw[1:])) > 1) {
		r.refuse(otherwise)
	}
	return false
}

// Members yields the names of an object, and skips each value that the loop
// does not read. The loop may not break.
func (r *Reader) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if r.at('{', errNotObject) {
			r.members()(yield)
		}
	}
}

// List reads a list, with read for each element. It returns nil only if that is missing.
func List[E any](r *Reader, expected int, read func(*E, *Reader)) []E {
	if !r.at('[', errNotList) {
		return nil
	}
	list, tooLong := make([]E, 0, expected), false
	for range r.elements() {
		if len(list) == MaxElements {
			r.value()
			r.refuse(errLongList)
			tooLong = true
			continue
		}
		list = append(list, *new(E))
		read(&list[len(list)-1], r)
	}
	if tooLong {
		return nil
	}
	return list
}

// String reads a string, or the digits of a whole number.
func (r *Reader) String() string {
	var text ID
	if raw := r.Raw(); raw != nil {
		r.refuse(text.UnmarshalJSON(raw))
	}
	if !utf8.ValidString(string(text)) {
		r.refuse(errNotUTF8)
		return ""
	}
	return string(text)
}

// Keyword reads a string for which a number cannot stand.
func (r *Reader) Keyword() string {
	kind := r.peek()
	text := r.String()
	if kind != '"' && text != "" {
		r.refuse(errNotText)
	}
	return text
}

// Date reads YYYY-MM-DD.
func (r *Reader) Date() (date kit.Date) {
	switch raw := r.Raw(); {
	case raw == nil:
	case raw[0] == '"':
		r.refuse(date.UnmarshalText(scalarText(raw)))
	default:
		r.refuse(errNotText)
	}
	return date
}

// Int reads a count.
func (r *Reader) Int() kit.Opt[int] { return readOptional(r, parseInt) }

// Int64 reads a whole number.
func (r *Reader) Int64() kit.Opt[int64] { return readOptional(r, parseInt64) }

// Bool reads a flag.
func (r *Reader) Bool() kit.Opt[bool] { return readOptional(r, parseBool) }

// Price reads an exact amount.
func (r *Reader) Price() kit.Opt[kit.Price] { return readOptional(r, parsePrice) }

func readOptional[T any](r *Reader, parse func(text []byte) (T, error)) kit.Opt[T] {
	read, err := optional(r.Raw(), parse)
	r.refuse(err)
	return read
}
