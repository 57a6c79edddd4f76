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
)

const hidden = "[hidden]"

// Sentinels that an [*Error] may match.
var (
	ErrOutcomeUnknown  = errors.New("outcome unknown")
	ErrNoWork          = errors.New("no work was done")
	ErrInvalidRequest  = errors.New("not sent")
	ErrUnexpectedReply = errors.New("unexpected reply")
	ErrNotFound        = errors.New("not found")
	ErrRateLimited     = errors.New("rate limited")
)

// Error is a failed call.
type Error struct {
	Method string
	// Path has no query.
	Path string
	// Status is that of the last reply, or 0 if the last attempt got none.
	Status int
	// Code and Message are the vendor's, where its reply has them.
	Code    string
	Message string      `json:"-"`
	Header  http.Header `json:"-"`
	Body    []byte      `json:"-"`
	// Attempts counts the requests that were tried.
	Attempts int
	// Replayed reports that the vendor answered from its store and ran nothing.
	Replayed bool
	// Key is the idempotency key to resume with, if the call had one.
	Key string
	// MayHaveRun reports that this call itself may have done its write.
	MayHaveRun bool

	summary   string
	causes    []error
	outcome   error // ErrOutcomeUnknown, ErrNoWork or nil
	transient bool
}

// Error reads "METHOD /path: status message".
func (e *Error) Error() string {
	text := e.Method + " " + e.Path + ": " + cmp.Or(e.summary, fmt.Sprint(e.Status, " ", e.Message))
	if e.Attempts > 1 {
		text += fmt.Sprintf(" (%d attempts)", e.Attempts)
	}
	if errors.Is(e.outcome, ErrOutcomeUnknown) {
		text += "; outcome unknown"
		if e.Key != "" {
			text += ": resume with the error's Key"
		}
	}
	return text
}

// GoString keeps Message and Body, which may hold a guest's details, out of %#v.
func (e *Error) GoString() string { return e.Error() }

// Unwrap returns the vendor's typed error and whatever ended the call.
func (e *Error) Unwrap() []error { return e.causes }

// Is matches the sentinels for the outcome and the status.
func (e *Error) Is(target error) bool {
	return target == e.outcome ||
		(target == ErrNotFound && e.Status == http.StatusNotFound) ||
		(target == ErrRateLimited && e.Status == http.StatusTooManyRequests)
}

// Outage reports whether err is a call that failed because the vendor was out
// of reach, overloaded or broken, and not because of what was asked.
func Outage(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.transient
}

func (c *call) path() string {
	path, _, _ := strings.Cut(c.req.Path, "?")
	return oneLine(path)
}

func (c *call) fail(cause error) error {
	e := &Error{
		Method: oneLine(c.req.Method), Path: c.path(), Status: c.last.Status,
		Code: c.redact(c.verdict.Code), Message: c.redact(c.verdict.Message),
		Header: c.last.Header.Clone(), Body: []byte(c.redact(string(c.last.Body))),
		Attempts: c.attempts, Replayed: c.last.Replayed, Key: c.key,
		MayHaveRun: c.doubt && c.req.Method != http.MethodGet,
		outcome:    c.outcome(), transient: c.transient,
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
		if err != nil && !slices.ContainsFunc(e.causes, func(known error) bool { return errors.Is(known, err) }) {
			e.causes = append(e.causes, err)
			// The vendor's own message already says what its typed error would.
			if i > 0 || e.Message == "" || errors.Is(err, ErrUnexpectedReply) {
				parts = append(parts, c.redact(err.Error()))
			}
		}
	}
	e.summary = oneLine(strings.Join(parts, ": "))
	if setting := cmp.Or(c.req.Suspects[e.Status], c.cfg.Suspects[e.Status]); setting != "" {
		e.summary += " (if the SDK assumes wrongly here, see " + setting + ")"
	}
	return e
}

// outcome says what is known of a failed write. The caller's own key may have
// been sent before, so under it only the vendor's word proves that nothing ran.
func (c *call) outcome() error {
	switch {
	case c.req.Method == http.MethodGet:
		return nil
	case c.doubt, c.ownKey && c.transient:
		return ErrOutcomeUnknown
	case c.verdict.KeyState == KeyTaken, c.ownKey && c.verdict.KeyState != KeyRefused:
		return nil
	}
	return ErrNoWork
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
