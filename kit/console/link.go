package console

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/oncekit/oncekit/kit"
)

// openStates are the states that have a list, most urgent first.
var openStates = []kit.State{kit.StateInDoubt, kit.StateParked, kit.StateFailing, kit.StatePending}

// link is a place in the console: the query of its URL.
type link map[string]string

func parseLink(rawQuery string) (link, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, refusal{http.StatusBadRequest, "The address is malformed."}
	}
	l := link{}
	for name := range query {
		value := query.Get(name)
		if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
			return nil, invalid(name)
		}
		l[name] = value
	}
	return l, nil
}

func invalid(name string) error {
	return refusal{http.StatusBadRequest, "The address has an invalid " + strconv.Quote(name) + "."}
}

// String is a relative URL that keeps the browser's own path, whatever the prefix.
func (l link) String() string {
	query := url.Values{}
	for name, value := range l {
		if value != "" {
			query.Set(name, value)
		}
	}
	return "?" + query.Encode()
}

// With returns a copy of l with one value changed.
func (l link) With(name, value string) link {
	changed := maps.Clone(l)
	changed[name] = value
	return changed
}

// selected returns l without what does not choose items, such as paging and notices.
func (l link) selected() link {
	kept := link{}
	for _, name := range []string{"page", "of", "state", "id", "account", "type", "reason", "cause", "since", "until"} {
		kept[name] = l[name]
	}
	return kept
}

func (l link) filter() (kit.Filter, error) {
	f := kit.Filter{State: kit.State(l["state"]), Account: l["account"], Type: l["type"], Reason: l["reason"], Cause: l["cause"]}
	if f.State != "" && !slices.Contains(openStates, f.State) {
		return f, invalid("state")
	}
	var idErr, sinceErr, untilErr error
	f.ID, idErr = l.number("id")
	f.Since, sinceErr = l.time("since")
	f.Until, untilErr = l.time("until")
	if l["id"] != "" && f.ID == 0 {
		return f, invalid("id") // To a filter, 0 means every item.
	}
	if f.ID == 0 {
		f.State = cmp.Or(f.State, kit.StateParked)
	}
	return f, errors.Join(idErr, sinceErr, untilErr)
}

// number reads a count or an id, which is 0 if absent.
func (l link) number(name string) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(l[name], "0"), 10, 64)
	if err != nil || n < 0 {
		return 0, invalid(name)
	}
	return n, nil
}

// timeLayout is that of a datetime-local input, which leaves out zero seconds.
const timeLayout = "2006-01-02T15:04:05.999999999"

// time reads a time in UTC, which is zero if absent.
func (l link) time(name string) (time.Time, error) {
	if l[name] == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{timeLayout, "2006-01-02T15:04"} {
		t, err := time.Parse(layout, l[name])
		// Far-off times overflow the integers that databases keep them in.
		if err == nil && t.Year() >= 1971 && t.Year() <= 2200 {
			return t, nil
		}
	}
	return time.Time{}, invalid(name)
}

// pager leads from one page of a list to the first and the next. A nil link is not shown.
type pager struct{ First, Next link }

// newPager takes where the next page starts, or 0 if there is none.
func newPager(here link, next int64) pager {
	var p pager
	if here["after"] != "" {
		p.First = here.selected()
	}
	if next > 0 {
		p.Next = here.selected().With("after", strconv.FormatInt(next, 10))
	}
	return p
}

// cut returns the page of rows that here names.
func cut[T any](rows []T, here link, size int64) ([]T, pager, error) {
	start, err := here.number("after")
	rows = rows[min(start, int64(len(rows))):]
	if int64(len(rows)) <= size {
		return rows, newPager(here, 0), err
	}
	return rows[:size], newPager(here, start+size), err
}
