package wire

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
)

const (
	// maxDepth is the deepest nesting that encoding/json and jsontext read.
	maxDepth = 10_000
	// maxComparedNames is how many names of one object are compared with each other.
	maxComparedNames = 48
)

// scanner splits JSON into values and checks its grammar, several times faster than
// a general tokenizer. It explains nothing and judges nothing subtle: it only sets
// broken or suspect, and its user then asks a JSON library.
type scanner struct {
	data  []byte
	pos   int
	depth int
	// broken is set for bad grammar. Nothing more is then read.
	broken bool
	// suspect is set if a name may be repeated, or a surrogate unpaired.
	suspect bool
	// escaped tells whether the last string had a backslash.
	escaped bool
	// names are those of the objects that are open.
	names []span
}

type span struct{ start, end int }

func (s *scanner) reset(data []byte) { *s = scanner{data: data, names: s.names[:0]} }

func (s *scanner) fail() { s.broken, s.pos = true, len(s.data) }

// peek moves to the next token, and returns its first byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
			return c
		}
	}
	return 0
}

// take reads the next token if it is c.
func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

// finish checks that nothing follows what was read.
func (s *scanner) finish() {
	s.peek()
	if s.pos < len(s.data) {
		s.fail()
	}
}

// value reads the next value whole. It returns nil if that is broken.
func (s *scanner) value() []byte {
	kind := s.peek()
	start := s.pos
	switch kind {
	case '"':
		s.skipString()
	case '{':
		for range s.members() { // This skips each value.
		}
	case '[':
		for range s.elements() {
			s.value()
		}
	case 't':
		s.skipWord("true")
	case 'f':
		s.skipWord("false")
	case 'n':
		s.skipWord("null")
	default:
		s.skipNumber()
	}
	if s.broken {
		return nil
	}
	return s.data[start:s.pos:s.pos]
}

// members yields each name of the object that comes next, and skips the value
// unless the loop reads it. A loop that breaks must abandon the scanner.
func (s *scanner) members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		first := len(s.names)
		for more := s.enter('}'); more; more = s.next('}') {
			name := s.name(first)
			before := s.pos
			if s.broken || !yield(name) {
				return
			}
			if s.pos == before {
				s.value()
			}
		}
		s.names = s.names[:first]
	}
}

// elements yields before each element of the list that comes next, which the loop must read.
func (s *scanner) elements() func(yield func() bool) {
	return func(yield func() bool) {
		for more := s.enter(']'); more && yield(); {
			more = s.next(']')
		}
	}
}

// enter reads an opening bracket, and reports whether anything is before the closing one.
func (s *scanner) enter(closing byte) bool {
	s.pos++
	if s.depth == maxDepth {
		s.fail()
		return false
	}
	if s.take(closing) {
		return false
	}
	s.depth++
	return true
}

// next reads a comma and reports true, or else reads the closing bracket.
func (s *scanner) next(closing byte) bool {
	if s.take(',') {
		return true
	}
	if !s.take(closing) {
		s.fail()
	}
	s.depth--
	return false
}

// name reads up to a member's value. The names of its object begin at names[first].
func (s *scanner) name(first int) []byte {
	if s.peek() != '"' {
		s.fail()
		return nil
	}
	start := s.pos
	s.skipString()
	end := s.pos
	if !s.take(':') {
		s.fail()
		return nil
	}
	s.peek()
	quoted := s.data[start:end]
	if s.escaped || len(s.names)-first == maxComparedNames {
		s.suspect = true
		return unquote(quoted)
	}
	for _, other := range s.names[first:] {
		if other.end-other.start == len(quoted) && bytes.Equal(s.data[other.start:other.end], quoted) {
			s.suspect = true
		}
	}
	s.names = append(s.names, span{start, end})
	return quoted[1 : len(quoted)-1]
}

func (s *scanner) skipString() {
	s.escaped = false
	for s.pos++; ; {
		s.pos = skipPlain(s.data, s.pos)
		switch {
		case s.pos == len(s.data) || s.data[s.pos] < ' ':
			s.fail()
			return
		case s.data[s.pos] == '"':
			s.pos++
			return
		}
		s.skipEscape()
	}
}

// skipPlain returns the place of the first quote, backslash or control character
// from i on. It tests eight bytes at a time: subtracting n from a byte below n sets its top bit.
func skipPlain(data []byte, i int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		quote, backslash, control := (word^ones*'"')-ones, (word^ones*'\\')-ones, word-ones*' '
		if found := (quote | backslash | control) &^ word & tops; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

func (s *scanner) skipEscape() {
	s.escaped = true
	switch rest := s.data[s.pos+1:]; {
	case len(rest) > 0 && bytes.IndexByte([]byte(`"\/bfnrt`), rest[0]) >= 0:
		s.pos += len(`\n`)
	case len(rest) > 4 && rest[0] == 'u' && len(bytes.TrimLeft(rest[1:5], "0123456789abcdefABCDEF")) == 0:
		s.suspect = s.suspect || rest[1] == 'd' || rest[1] == 'D'
		s.pos += len(`\u0000`)
	default:
		s.fail()
	}
}

func (s *scanner) skipWord(word string) {
	end := s.pos + len(word)
	if end > len(s.data) || string(s.data[s.pos:end]) != word {
		s.fail()
		return
	}
	s.pos = end
}

func (s *scanner) skipNumber() {
	s.skipEither('-', '-')
	if !s.skipEither('0', '0') {
		s.skipDigits()
	}
	if s.skipEither('.', '.') {
		s.skipDigits()
	}
	if s.skipEither('e', 'E') {
		s.skipEither('+', '-')
		s.skipDigits()
	}
}

func (s *scanner) skipEither(a, b byte) bool {
	if s.pos == len(s.data) || (s.data[s.pos] != a && s.data[s.pos] != b) {
		return false
	}
	s.pos++
	return true
}

// skipDigits needs at least one.
func (s *scanner) skipDigits() {
	start := s.pos
	for s.pos < len(s.data) && s.data[s.pos]-'0' <= 9 {
		s.pos++
	}
	if s.pos == start {
		s.fail()
	}
}
