package handler

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// Reason returns an error's text in a form that every database can store.
func Reason(err error) string { return Text(cmp.Or(err.Error(), "an error with no text"), 2000) }

// Text returns up to limit characters of s, in a form that every database can store.
func Text(s string, limit int) string {
	if len(s) > limit {
		s = fmt.Sprintf("%.*s", limit, s)
	}
	return strings.ReplaceAll(strings.ToValidUTF8(s, "?"), "\x00", "?")
}

var (
	// particular is a quoted value or a word that has a digit.
	particular = regexp.MustCompile(`"[^" ]*\d[^" ]*"|'[^' ]*\d[^' ]*'|[\w.-]*\d[\w.-]*`)
	// code follows a colon or SQLSTATE, as an HTTP status and a database's code do.
	code = regexp.MustCompile(`(: |^)[1-5]\d\d |SQLSTATE \w{5}`)
)

// Cause returns a reason without the ids and values that differ between items that failed alike.
func Cause(reason string) string {
	var cause strings.Builder
	from := 0
	for _, kept := range code.FindAllStringIndex(reason, -1) {
		cause.WriteString(particular.ReplaceAllString(reason[from:kept[0]], "…") + reason[kept[0]:kept[1]])
		from = kept[1]
	}
	return Text(cause.String()+particular.ReplaceAllString(reason[from:], "…"), 300)
}
