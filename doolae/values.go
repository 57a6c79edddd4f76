package doolae

import (
	"time"

	"github.com/oncekit/oncekit/kit"
)

// Month is a calendar month with no time zone, written YYYY-MM. It is
// comparable, and has the methods String and IsZero.
type Month = kit.Month

// ParseMonth reads YYYY-MM.
func ParseMonth(s string) (Month, error) { return kit.ParseMonth(s) }

// MonthOf returns the month in which t falls in t's own location.
func MonthOf(t time.Time) Month { return kit.MonthOf(t) }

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
