package kit

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxDigits bounds the length and the exponent of a number, so that 1e999999999
// is refused instead of written out.
const maxDigits = 400

var errNumber = fmt.Errorf("not a decimal number of at most %d digits", maxDigits)

// Price is an exact decimal amount. Equal amounts are ==, however they were
// written. The zero Price is 0. A Price works as an SQL argument and scan target.
type Price struct {
	text string // shortest plain form; empty for 0
}

// ParsePrice reads a decimal number such as 2499.50.
func ParsePrice(s string) (Price, error) {
	text, ok := plainDecimal([]byte(s))
	if !ok {
		return Price{}, fmt.Errorf("%.40q is %w", s, errNumber)
	}
	return Price{text}, nil
}

// Paise returns the price of n hundredths of a unit.
func Paise(n int64) Price {
	text, _ := plainDecimal(append(strconv.AppendInt(nil, n, 10), "e-2"...))
	return Price{text}
}

// String returns the amount with no exponent and no trailing zeros.
func (p Price) String() string { return cmp.Or(p.text, "0") }

// Rat returns the amount for exact arithmetic.
func (p Price) Rat() *big.Rat {
	r, _ := new(big.Rat).SetString(p.String())
	return r
}

// Paise returns the amount in hundredths, and false if that is not a whole
// number that fits an int64.
func (p Price) Paise() (int64, bool) {
	r := p.Rat()
	r.Mul(r, big.NewRat(100, 1))
	if !r.IsInt() || !r.Num().IsInt64() {
		return 0, false
	}
	return r.Num().Int64(), true
}

// MarshalJSON writes a JSON number.
func (p Price) MarshalJSON() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalJSON reads a JSON number, bare or quoted.
func (p *Price) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	text, ok := plainDecimal(unquoted(data))
	if !ok {
		return errNumber
	}
	p.text = text
	return nil
}

// Value stores p as decimal text, which NUMERIC and TEXT columns take.
func (p Price) Value() (driver.Value, error) { return p.String(), nil }

// Scan reads a numeric or text column.
func (p *Price) Scan(src any) (err error) {
	if text, ok := src.([]byte); ok {
		src = string(text)
	}
	*p, err = ParsePrice(fmt.Sprint(src))
	return err
}

// unquoted returns the text of a JSON string, and any other value as it is.
func unquoted(value []byte) []byte {
	if bytes.HasPrefix(value, []byte(`"`)) {
		value, _ = jsontext.AppendUnquote(nil, value)
	}
	return value
}

// plainDecimal returns a number's shortest form without an exponent, "" for 0.
func plainDecimal(number []byte) (string, bool) {
	if len(number) > maxDigits {
		return "", false
	}
	number, negative := bytes.CutPrefix(number, []byte("-"))
	whole, rest := leadingDigits(number)
	var fraction []byte
	if len(rest) > 0 && rest[0] == '.' {
		fraction, rest = leadingDigits(rest[1:])
		if len(fraction) == 0 {
			return "", false
		}
	}
	if len(whole) == 0 {
		return "", false
	}
	if len(rest) > 0 {
		exponent, err := strconv.Atoi(string(rest[1:]))
		if rest[0]|0x20 != 'e' || err != nil || exponent < -maxDigits || exponent > maxDigits {
			return "", false
		}
		zeros := strings.Repeat("0", max(exponent, -exponent))
		padded := []byte(zeros + string(whole) + string(fraction) + zeros)
		point := len(zeros) + len(whole) + exponent
		whole, fraction = padded[:point], padded[point:]
	}
	whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	if len(whole)+len(fraction) == 0 {
		return "", true
	}
	text := make([]byte, 0, 32)
	if negative {
		text = append(text, '-')
	}
	if len(whole) == 0 {
		text = append(text, '0')
	}
	text = append(text, whole...)
	if len(fraction) > 0 {
		text = append(append(text, '.'), fraction...)
	}
	return string(text), len(text) <= maxDigits
}

func leadingDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && text[n] >= '0' && text[n] <= '9' {
		n++
	}
	return text[:n], text[n:]
}
