package wire

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncekit/oncekit/kit"
)

var (
	errNotInteger = errors.New("not a whole number that fits 64 bits")
	errNotBool    = errors.New("not true or false")
)

// unquote takes a string whose grammar has been checked.
func unquote(raw []byte) []byte {
	if len(raw) >= 2 && bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, raw)
	return text
}

// scalarText returns a string without its quotes and padding, nothing for null, and
// any other value as it is.
func scalarText(raw []byte) []byte {
	switch {
	case len(raw) == 0 || raw[0] == 'n':
		return nil
	case raw[0] == '"':
		return bytes.TrimSpace(unquote(raw))
	}
	return raw
}

// isBlank reports whether raw is missing, null, or a string with nothing in it.
func isBlank(raw []byte) bool { return len(scalarText(raw)) == 0 }

// optional reads a number or a flag, which may be quoted. A blank one is unset.
func optional[T any](raw []byte, parse func(text []byte) (T, error)) (kit.Opt[T], error) {
	text := scalarText(raw)
	if len(text) == 0 {
		return kit.Opt[T]{}, nil
	}
	value, err := parse(text)
	if err != nil {
		return kit.Opt[T]{}, err
	}
	return kit.Some(value), nil
}

// parseInt64 takes any spelling of a whole number, such as 3.0 or 3e2.
func parseInt64(text []byte) (int64, error) {
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return n, nil
	}
	exact, err := parsePrice(text)
	if err != nil {
		return 0, errNotInteger
	}
	n, err := strconv.ParseInt(exact.String(), 10, 64)
	if err != nil {
		return 0, errNotInteger
	}
	return n, nil
}

func parseInt(text []byte) (int, error) {
	n, err := parseInt64(text)
	if n < math.MinInt || n > math.MaxInt {
		return 0, errNotInteger
	}
	return int(n), err
}

func parseBool(text []byte) (bool, error) {
	switch string(text) {
	case "true", "1":
		return true, nil
	case "false", "0":
		return false, nil
	}
	return false, errNotBool
}

var errNotPrice = errors.New("not a decimal number")

func parsePrice(text []byte) (price kit.Price, err error) {
	if text[0] != '-' && text[0]-'0' > 9 { // as a quoted "null" is
		return price, errNotPrice
	}
	err = price.UnmarshalJSON(text)
	return price, err
}
