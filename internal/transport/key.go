package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/oncekit/oncekit/kit"
)

const (
	keyHeader    = "Idempotency-Key"
	maxKeyLength = 255
)

// keyHeaders are the names under which net/http knows an idempotency key.
var keyHeaders = []string{keyHeader, "X-" + keyHeader}

// ErrInvalidKey marks an idempotency key that the SDK or the vendor refused.
var ErrInvalidKey = errors.New("invalid idempotency key")

// Derived keys must stay the same in every release: a rerun after an upgrade
// relies on them.
var (
	callerSpace    = uuid.MustParse("6f1c7a52-0b7e-4c5d-9a43-7d2e8b61f0c9")
	successorSpace = uuid.MustParse("c3d9e4a8-52f6-4b17-8e0a-41b5a97c2d6e")
	partSpace      = uuid.MustParse("1a8b6e3f-9d24-47c0-b5f1-e60c3d7a9842")
)

// KeyFor derives a UUID from parts. It returns "", which no call accepts, if
// there is no part or one is empty.
func KeyFor(parts ...string) string {
	if len(parts) == 0 || slices.Contains(parts, "") {
		return ""
	}
	return derive(callerSpace, parts...)
}

// Successor returns the key that takes over from one that is spent.
func Successor(key string) string { return derive(successorSpace, key) }

func derive(space uuid.UUID, parts ...string) string {
	var name []byte
	for _, part := range parts {
		name = append(binary.AppendUvarint(name, uint64(len(part))), part...)
	}
	return uuid.NewSHA1(space, name).String()
}

func checkKey(key string) error {
	switch {
	case key == "":
		return fmt.Errorf("%w: it is empty, as from KeyFor with an empty part", ErrInvalidKey)
	case len(key) > maxKeyLength:
		return fmt.Errorf("%w: it is longer than %d characters", ErrInvalidKey, maxKeyLength)
	case !printable(key):
		return fmt.Errorf("%w: it is not printable ASCII", ErrInvalidKey)
	case strings.TrimSpace(key) != key:
		return fmt.Errorf("%w: HTTP would drop the space at its start or end", ErrInvalidKey)
	}
	return nil
}

// Series gives each request of one operation its own key, derived from the
// operation's, so that one key resumes them all.
type Series struct {
	key  string
	own  bool
	opts []Option
}

// NewSeries takes the operation's key from opts, or makes one if the requests are keyed.
func NewSeries(opts []Option, keyed bool) Series {
	var o Options
	o.apply(opts)
	if keyed && !o.ownKey {
		o.key = uuid.NewString()
	}
	return Series{o.key, o.ownKey, opts}
}

// Options returns the options of request i.
func (s Series) Options(i int) []Option {
	if checkKey(s.key) != nil {
		return s.opts
	}
	return append(slices.Clip(s.opts), func(o *Options) {
		o.key, o.ownKey = derive(partSpace, s.key, strconv.Itoa(i)), s.own
	})
}

// RestateError makes the error of request i speak for the whole operation.
func (s Series) RestateError(i int, err error) {
	e, ok := errors.AsType[*kit.Error](err)
	if !ok {
		return
	}
	if e.Key != "" {
		e.Key = s.key
	}
	if i > 0 && e.Outcome == kit.ErrNoWork { //nolint:errorlint // The field holds the sentinel itself.
		e.Outcome = nil
	}
}
