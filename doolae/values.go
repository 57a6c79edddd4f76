package doolae

import (
	"time"

	"github.com/oncekit/oncekit/kit"
)

// Month is a calendar month with no time zone: see [kit.Month].
type Month = kit.Month

// ParseMonth reads YYYY-MM.
func ParseMonth(s string) (Month, error) { return kit.ParseMonth(s) }

// MonthOf returns the month in which t falls in t's own location.
func MonthOf(t time.Time) Month { return kit.MonthOf(t) }

// Opt is a field that is unset, null or a value: see [kit.Opt].
type Opt[T any] = kit.Opt[T]

// Some returns an [Opt] that is sent as v, even if v is false, 0, "" or empty.
func Some[T any](v T) Opt[T] { return kit.Some(v) }

// Null returns an [Opt] that is sent as null.
func Null[T any]() Opt[T] { return kit.Null[T]() }
