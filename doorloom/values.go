package doorloom

import (
	"time"

	"github.com/oncekit/oncekit/kit"
)

// Date is a calendar day with no time zone: see [kit.Date].
type Date = kit.Date

// ParseDate reads YYYY-MM-DD.
func ParseDate(s string) (Date, error) { return kit.ParseDate(s) }

// DateOf returns the day on which t falls in t's own location.
func DateOf(t time.Time) Date { return kit.DateOf(t) }

// Price is an exact amount of rupees: see [kit.Price].
type Price = kit.Price

// ParsePrice reads a decimal number of rupees, such as "2499.50".
func ParsePrice(s string) (Price, error) { return kit.ParsePrice(s) }

// Paise returns the price of n hundredths of a rupee.
func Paise(n int64) Price { return kit.Paise(n) }

// Opt is a field that is unset, null or a value: see [kit.Opt].
type Opt[T any] = kit.Opt[T]

// Some returns an [Opt] that is sent as v, even if v is false, 0, "" or empty.
func Some[T any](v T) Opt[T] { return kit.Some(v) }

// Null returns an [Opt] that is sent as null.
func Null[T any]() Opt[T] { return kit.Null[T]() }
