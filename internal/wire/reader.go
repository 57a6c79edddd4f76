package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncekit/oncekit/kit"
)

// MaxElements bounds a list in an event. An element can take 40 times the memory of its JSON.
const MaxElements = 10_000

// Reader walks an event token by token, at about twice the speed of decoding by
// reflection. The first error stops it, and later calls give zero values. Every
// method takes null for a missing value.
type Reader struct {
	dec  jsontext.Decoder
	in   bytes.Buffer
	body []byte
	err  error
}

var readers = sync.Pool{New: func() any { return new(Reader) }}

// Walk calls read on body, which must be one JSON value within [MaxEventSize].
// It is as strict as [Decode].
func Walk(body []byte, read func(*Reader)) error {
	if len(body) > MaxEventSize {
		return fmt.Errorf("%w: over %d bytes", ErrTooLarge, MaxEventSize)
	}
	r := readers.Get().(*Reader)
	defer readers.Put(r)
	r.in, r.body, r.err = *bytes.NewBuffer(body), body, nil
	r.dec.Reset(&r.in) // It reads a bytes.Buffer in place.
	if read(r); r.err == nil && len(bytes.TrimLeft(body[r.dec.InputOffset():], space)) > 0 {
		return fmt.Errorf("bad JSON at byte %d: more follows the event", r.dec.InputOffset())
	}
	return r.err
}

const space = " \t\r\n"

func (r *Reader) check(err error) bool {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil && r.err == nil {
		r.err = describe(err)
	}
	return r.err == nil
}

// refuse notes what is wrong with the value that was just read.
func (r *Reader) refuse(cause error) {
	if cause != nil && r.err == nil {
		r.err = fmt.Errorf("at %.100q: %w", r.dec.StackPointer(), cause)
	}
}

// Raw returns the next value as a part of the body, or nil for null.
func (r *Reader) Raw() []byte {
	if r.err != nil {
		return nil
	}
	raw, err := r.dec.ReadValue()
	if (err != nil && !r.check(err)) || raw[0] == 'n' {
		return nil
	}
	return raw
}

// Span returns the value that read consumes, as [Reader.Raw] would.
func (r *Reader) Span(read func()) []byte {
	start := r.dec.InputOffset()
	read()
	end := r.dec.InputOffset()
	if raw := bytes.TrimLeft(r.body[start:end:end], ":"+space); !IsAbsent(raw) {
		return raw
	}
	return nil
}

// Kind returns the first byte of the next value.
func (r *Reader) Kind() jsontext.Kind { return r.dec.PeekKind() }

// open enters an object or a list, and reports false for null. PHP writes an
// empty object as [].
func (r *Reader) open(kind jsontext.Kind, otherwise string) bool {
	if r.err == nil && r.dec.PeekKind() == kind {
		_, err := r.dec.ReadToken()
		return r.check(err)
	}
	if raw := r.Raw(); raw != nil && (raw[0] != '[' || len(bytes.Trim(raw[1:], space)) > 1) {
		r.refuse(errors.New(otherwise))
	}
	return false
}

// more reports whether the open object or list goes on, and closes it if not.
func (r *Reader) more(end jsontext.Kind) bool {
	if r.err == nil && r.dec.PeekKind() == end {
		_, err := r.dec.ReadToken()
		r.check(err)
		return false
	}
	return r.err == nil
}

// Members yields the names of an object, and skips each value that the loop
// does not read. The loop may not break.
func (r *Reader) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for open := r.open('{', "not an object"); open && r.more('}'); {
			name := unquote(r.Raw())
			before := r.dec.InputOffset()
			if r.err != nil || !yield(name) {
				return
			}
			if r.dec.InputOffset() == before {
				r.Raw()
			}
		}
	}
}

// List reads a list, with read for each element. It returns nil only for null.
func List[E any](r *Reader, expected int, read func(*E, *Reader)) []E {
	if !r.open('[', "not a list") {
		return nil
	}
	list := make([]E, 0, expected)
	for r.more(']') {
		if len(list) == MaxElements {
			r.refuse(fmt.Errorf("the list is %w: over %d elements", ErrTooLarge, MaxElements))
			return nil
		}
		list = append(list, *new(E))
		read(&list[len(list)-1], r)
	}
	return list
}

// unquote takes a string that the decoder has checked.
func unquote(raw []byte) []byte {
	if len(raw) >= 2 && bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, raw)
	return text
}

func (r *Reader) text() []byte {
	raw := r.Raw()
	if raw == nil {
		return nil
	}
	if raw[0] != '"' {
		r.refuse(errors.New("not a string"))
		return nil
	}
	return unquote(raw)
}

// String reads a string.
func (r *Reader) String() string { return string(r.text()) }

// ID reads a string, or the digits of a whole number.
func (r *Reader) ID() string {
	var id ID
	if raw := r.Raw(); raw != nil {
		r.refuse(id.UnmarshalJSON(raw))
	}
	return string(id)
}

// Date reads YYYY-MM-DD.
func (r *Reader) Date() (date kit.Date) {
	r.refuse(date.UnmarshalText(r.text()))
	return date
}

// Optional reads a count, a flag or a price.
func Optional[T int | int64 | bool | kit.Price](r *Reader) kit.Opt[T] {
	raw := r.Raw()
	if raw == nil {
		return kit.Opt[T]{}
	}
	read, err := kit.FromJSON[T](raw)
	r.refuse(err)
	return read
}

// Tagged reads one of the SDK's own types by its tags, as [Decode] does.
func Tagged[T any](r *Reader, into *T) {
	if r.err == nil {
		r.check(jsonv2.UnmarshalDecode(&r.dec, into, strict))
	}
}
