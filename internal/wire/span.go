package wire

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// Span is where a value lies in its document. It lets one pass both decode the
// value and keep it raw.
type Span struct{ start, end int64 }

// Read notes where the decoder's next value lies, as read consumes it. A null
// is consumed without read, and leaves the span empty.
func (s *Span) Read(dec *jsontext.Decoder, read func() error) error {
	if dec.PeekKind() == 'n' {
		return dec.SkipValue()
	}
	s.start = dec.InputOffset()
	err := read()
	s.end = dec.InputOffset()
	return err
}

// In returns the value, or nil if the span is empty.
func (s Span) In(document []byte) []byte {
	if s.end == 0 {
		return nil
	}
	return bytes.TrimLeft(document[s.start:s.end:s.end], ": \t\r\n")
}
