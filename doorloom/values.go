package doorloom

import (
	"time"

	"github.com/oncekit/oncekit/kit"
)

// Date is a calendar day with no time zone, written YYYY-MM-DD. It is
// comparable, works as an SQL argument and scan target, and has the methods:
//
//	String() string
//	IsZero() bool // no day at all
//	AddDays(n int) Date
//	Sub(other Date) (days int)
//	Compare(other Date) int
//	In(loc *time.Location) time.Time // the start of the day
type Date = kit.Date

// ParseDate reads YYYY-MM-DD.
func ParseDate(s string) (Date, error) { return kit.ParseDate(s) }

// DateOf returns the day on which t falls in t's own location.
func DateOf(t time.Time) Date { return kit.DateOf(t) }

// Price is an exact amount of rupees. Equal amounts are ==, however they were
// written. It works as an SQL argument (decimal text) and scan target, and has
// the methods:
//
//	String() string // such as "2499.5"
//	Paise() (n int64, exact bool)
//	Rat() *big.Rat
type Price = kit.Price

// ParsePrice reads a decimal number of rupees, such as "2499.50".
func ParsePrice(s string) (Price, error) { return kit.ParsePrice(s) }

// Paise returns the price of n hundredths of a rupee.
func Paise(n int64) Price { return kit.Paise(n) }

// Opt is a field that is unset (the zero Opt), null or a value. In your own
// struct, tag it `json:"name,omitzero"`. Decoding reads null as unset. It works
// as an SQL argument and scan target, with NULL for no value, and has the methods:
//
//	Get() (value T, ok bool)
//	Or(fallback T) T
//	IsZero() bool // unset
type Opt[T any] = kit.Opt[T]

// Some returns an [Opt] that is sent as v, even if v is false, 0, "" or empty.
func Some[T any](v T) Opt[T] { return kit.Some(v) }

// Null returns an [Opt] that is sent as null.
func Null[T any]() Opt[T] { return kit.Null[T]() }
