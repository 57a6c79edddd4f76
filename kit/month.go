package kit

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"
)

var errMonth = errors.New("not a month of the form YYYY-MM")

// Month is a calendar month with no time zone, written YYYY-MM. The zero Month is no
// month. Months can be compared with ==, and work as SQL arguments and scan targets.
type Month struct{ first Date }

// MonthOf returns the month in which t falls in t's own location.
func MonthOf(t time.Time) Month { return Month{civil(t.Year(), t.Month(), 1)} }

// ParseMonth reads YYYY-MM.
func ParseMonth(s string) (Month, error) {
	var m Month
	if m.UnmarshalText([]byte(s)) != nil || m.IsZero() {
		return Month{}, fmt.Errorf("%.40q is %w", s, errMonth)
	}
	return m, nil
}

// IsZero reports whether m is no month.
func (m Month) IsZero() bool { return m.first.IsZero() }

// String returns YYYY-MM, or "" for the zero Month.
func (m Month) String() string { return strings.TrimSuffix(m.first.String(), "-01") }

// MarshalText implements [encoding.TextMarshaler].
func (m Month) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *Month) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*m = Month{}
	} else if m.first.UnmarshalText([]byte(string(text)+"-01")) != nil {
		return errMonth
	}
	return nil
}

// Value stores m as YYYY-MM, and the zero Month as NULL.
func (m Month) Value() (driver.Value, error) {
	if m.IsZero() {
		return nil, nil
	}
	return m.String(), nil
}

// Scan reads a text or NULL column.
func (m *Month) Scan(src any) error {
	var text sql.NullString
	if err := text.Scan(src); err != nil {
		return err
	}
	return m.UnmarshalText([]byte(text.String))
}
