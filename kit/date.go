package kit

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"
)

const (
	secondsPerDay = 24 * 60 * 60
	unixDay       = 719163 // 1970-01-01, where 0001-01-01 is day 1
)

var errDate = errors.New("not a date of the form YYYY-MM-DD")

// Date is a calendar day with no time zone, written YYYY-MM-DD. The zero Date is no day
// at all. Dates can be compared with ==, and work as SQL arguments and scan targets.
type Date struct{ day int }

// DateOf returns the day on which t falls in t's own location.
func DateOf(t time.Time) Date { return civil(t.Date()) }

func civil(year int, month time.Month, day int) Date {
	return Date{int(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix()/secondsPerDay) + unixDay}
}

// ParseDate reads YYYY-MM-DD.
func ParseDate(s string) (Date, error) {
	var d Date
	if d.UnmarshalText([]byte(s)) != nil || d.IsZero() {
		return Date{}, fmt.Errorf("%.40q is %w", s, errDate)
	}
	return d, nil
}

// IsZero reports whether d is no day.
func (d Date) IsZero() bool { return d.day == 0 }

// AddDays returns the day n days after d.
func (d Date) AddDays(n int) Date { return Date{d.day + n} }

// Sub returns the number of days from other to d.
func (d Date) Sub(other Date) int { return d.day - other.day }

// Compare returns -1, 0 or 1 as d is before, on or after other.
func (d Date) Compare(other Date) int { return cmp.Compare(d.day, other.day) }

// In returns the start of the day in loc.
func (d Date) In(loc *time.Location) time.Time {
	start := time.Date(1, time.January, d.day, 0, 0, 0, 0, loc)
	if loc != time.UTC && DateOf(start).day < d.day {
		_, start = start.ZoneBounds() // The clocks skipped midnight.
	}
	return start
}

// String returns YYYY-MM-DD, or "" for the zero Date.
func (d Date) String() string {
	if d.IsZero() {
		return ""
	}
	return d.In(time.UTC).Format(time.DateOnly)
}

// MarshalText implements [encoding.TextMarshaler].
func (d Date) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Date) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*d = Date{}
		return nil
	}
	if len(text) != len(time.DateOnly) || text[4] != '-' || text[7] != '-' {
		return errDate
	}
	year, month, day := digits(text[:4]), time.Month(digits(text[5:7])), digits(text[8:])
	if year < 1 || month < time.January || month > time.December || day < 1 {
		return errDate
	}
	parsed := civil(year, month, day)
	if day > 28 && parsed.day >= civil(year, month+1, 1).day {
		return errDate
	}
	*d = parsed
	return nil
}

// Value stores d as YYYY-MM-DD, and the zero Date as NULL.
func (d Date) Value() (driver.Value, error) {
	if d.IsZero() {
		return nil, nil
	}
	return d.String(), nil
}

// Scan reads a date, text or NULL column.
func (d *Date) Scan(src any) error {
	switch src := src.(type) {
	case nil:
		*d = Date{}
	case time.Time:
		*d = DateOf(src)
	default:
		return d.UnmarshalText(fmt.Appendf(nil, "%s", src))
	}
	return nil
}

// digits returns the number that text spells, or -1 if it holds anything else.
func digits(text []byte) int {
	n := 0
	for _, c := range text {
		if c < '0' || c > '9' {
			return -1
		}
		n = n*10 + int(c-'0')
	}
	return n
}
