package wire

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxIDLength is the longest id or account name, in bytes.
const MaxIDLength = 255

// ID is an identifier that arrives as a string or as a whole number of any size.
type ID string

// maxExactDigits is the longest whole number that no float64 has rounded.
const maxExactDigits = 15

// UnmarshalJSON keeps a number's digits as they are. It takes 12.0 for 12, unless the
// number is so long that whatever wrote it as a float may have rounded it.
func (id *ID) UnmarshalJSON(data []byte) error {
	switch Raw(data).Kind() {
	case 'n':
		return nil
	case '"':
		*id = ID(unquote(data))
		return nil
	case '0':
		if !bytes.ContainsAny(data, ".eE") {
			*id = ID(data)
			return nil
		}
		whole, fraction, found := bytes.Cut(data, []byte("."))
		if found && len(whole) <= maxExactDigits && len(bytes.Trim(fraction, "0")) == 0 {
			*id = ID(whole)
			return nil
		}
	}
	return errors.New("not a string or a whole number")
}

// CheckID refuses an id that a database or a path cannot hold as text.
func CheckID(what, id string) error {
	switch {
	case id == "":
		return fmt.Errorf("%s is missing or empty", what)
	case len(id) > MaxIDLength:
		return fmt.Errorf("%s is longer than %d bytes", what, MaxIDLength)
	case printableASCII(id):
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return fmt.Errorf("%s holds a control character or invalid UTF-8", what)
	}
	return nil
}

func printableASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}
