package transport

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/oncekit/oncekit/kit"
)

const hidden = "[hidden]"

func (c *call) path() string {
	path, _, _ := strings.Cut(c.req.Path, "?")
	return oneLine(path)
}

func (c *call) fail(cause error) error {
	e := &kit.Error{
		Vendor: c.cfg.Vendor, Method: oneLine(c.req.Method), Path: c.path(), Status: c.last.Status,
		Code: c.redact(c.verdict.Code), Message: c.redact(c.verdict.Message),
		Header: c.last.Header.Clone(), Body: []byte(c.redact(string(c.last.Body))),
		Attempts: c.attempts, Replayed: c.last.Replayed, Key: c.key,
		MayHaveRun: c.doubt && c.isWrite(),
		Outcome:    c.outcome(), Transient: c.transient,
	}
	if c.transient {
		now := c.cfg.Clock.Now()
		e.RetryAfter = max(c.hold.Load().left(now), c.retryAt.Sub(now))
	}
	for _, values := range e.Header {
		for i, text := range values {
			values[i] = c.redact(text)
		}
	}
	var parts []string
	if e.Status != 0 {
		message := cmp.Or(withoutEchoes(e.Message, c.req), http.StatusText(e.Status))
		parts = append(parts, strings.Join(strings.Fields(fmt.Sprintf("%d %.100s %.300s", e.Status, e.Code, message)), " "))
	}
	for i, err := range []error{c.verdict.Err, cause, c.stopped} {
		if err != nil && !slices.ContainsFunc(e.Causes, func(known error) bool { return errors.Is(known, err) }) {
			e.Causes = append(e.Causes, err)
			// The vendor's own message already says what its typed error would.
			if i > 0 || e.Message == "" || errors.Is(err, kit.ErrUnexpectedReply) {
				parts = append(parts, c.redact(err.Error()))
			}
		}
	}
	e.Summary = oneLine(strings.Join(parts, ": "))
	if setting := cmp.Or(c.req.SettingHints[e.Status], c.cfg.SettingHints[e.Status]); setting != "" {
		e.Summary += " (if the SDK assumes wrongly here, see " + setting + ")"
	}
	return e
}

// outcome says what is known of a failed write. The caller's own key may have
// been sent before, so under it only the vendor's word proves that nothing ran.
func (c *call) outcome() error {
	switch {
	case !c.isWrite():
		return nil
	case c.doubt, c.ownKey && c.transient:
		return kit.ErrOutcomeUnknown
	case c.verdict.KeyState == KeyTaken, c.ownKey && c.verdict.KeyState != KeyRefused:
		return nil
	}
	return kit.ErrNoWork
}

// withoutEchoes hides the strings of the request's query and body in a vendor's
// message: they may be a guest's details, and error text ends up in logs.
func withoutEchoes(message string, req Request) string {
	_, query, _ := strings.Cut(req.Path, "?")
	values, _ := url.ParseQuery(query)
	sent := slices.Concat(slices.Collect(maps.Values(values))...)
	dec := jsontext.NewDecoder(bytes.NewReader(req.Body))
	for {
		token, err := dec.ReadToken()
		if err != nil {
			break
		}
		container, index := dec.StackIndex(dec.StackDepth())
		if isName := container == '{' && index%2 == 1; token.Kind() == '"' && !isName {
			sent = append(sent, token.String())
		}
	}
	slices.SortFunc(sent, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, text := range sent {
		if len(text) > 2 {
			pairs = append(pairs, text, hidden)
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}
