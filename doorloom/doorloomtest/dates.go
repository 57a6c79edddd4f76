package doorloomtest

import (
	"iter"
	"time"
)

const (
	secondsPerDay = 24 * 60 * 60
	maxNights     = 3660
)

// day counts days from 1970-01-01.
type day int64

func dayOf(midnight time.Time) day { return day(midnight.Unix() / secondsPerDay) }

func (d day) time() time.Time { return time.Unix(int64(d)*secondsPerDay, 0).UTC() }

func (d day) String() string { return d.time().Format(time.DateOnly) }

func (d day) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d day) isWeekend() bool {
	weekday := d.time().Weekday()
	return weekday == time.Saturday || weekday == time.Sunday
}

func (d day) firstOfMonth() day { return d - day(d.time().Day()-1) }

// window is a run of nights, both ends included.
type window struct {
	From day `json:"from"`
	To   day `json:"to"`
}

func parseWindow(from, to string) (window, error) { return parseNights(from, to, 0) }

func parseStay(checkIn, checkOut string) (window, error) { return parseNights(checkIn, checkOut, 1) }

func parseNights(from, to string, excluded day) (window, error) {
	first, errFirst := time.Parse(time.DateOnly, from)
	last, errLast := time.Parse(time.DateOnly, to)
	if errFirst != nil || errLast != nil {
		return window{}, invalidf("the dates %q and %q must be YYYY-MM-DD", from, to)
	}
	w := window{dayOf(first), dayOf(last) - excluded}
	if w.To < w.From || w.To-w.From >= maxNights {
		return window{}, invalidf("%s to %s must be 1 to %d nights", from, to, maxNights)
	}
	return w, nil
}

func (w window) nights() iter.Seq[day] {
	return func(yield func(day) bool) {
		for d := w.From; d <= w.To; d++ {
			if !yield(d) {
				return
			}
		}
	}
}

func (w window) covers(other window) bool { return w.From <= other.From && other.To <= w.To }
