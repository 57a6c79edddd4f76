package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var long = flag.Bool("long", false, "run the long set of histories")

var epoch = time.Date(2026, time.October, 1, 0, 0, 0, 0, time.UTC)

func TestMain(m *testing.M) {
	// These are defaults: the command line is parsed after them.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// size is how many cases a test has in each set.
type size struct{ quick, long int }

// check runs property on each case, and logs what happened in them. It fails if
// one of the expected things never did, since the cases then prove too little.
// Rapid's count is global, so its callers cannot be parallel.
func check(t *testing.T, n size, expected []string, property func(*rapid.T, *tally)) {
	t.Helper()
	cases := n.quick
	if *long {
		cases = n.long
	}
	require.NoError(t, flag.Set("rapid.checks", strconv.Itoa(cases)))
	seen, began := newTally(), time.Now()
	rapid.Check(t, func(t *rapid.T) {
		property(t, seen)
		seen.add("cases")
	})
	t.Logf("in %v:%s", time.Since(began).Round(time.Millisecond), seen)
	if !testing.Short() { // Rapid then runs only a fifth of the cases.
		assert.Equal(t, cases, seen.counts["cases"], "the test's -timeout cut it short")
		for _, what := range expected {
			assert.Positive(t, seen.counts[what], "no case had %s", what)
		}
	}
}

// tally counts what happened. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func newTally() *tally { return &tally{counts: map[string]int{}} }

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&text, "\n%9d %s", t.counts[what], what)
	}
	return text.String()
}

// oneOf draws one of the values. Earlier ones come more often, and shrinking
// moves towards the first.
func oneOf[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "") }

func between(t *rapid.T, low, high int) int { return rapid.IntRange(low, high).Draw(t, "") }

func coin(t *rapid.T) bool { return rapid.Bool().Draw(t, "") }

// describe prints a case without its zero fields.
func describe[T any](value T) string {
	text, err := json.Marshal(value, json.OmitZeroStructFields(true), jsontext.SpaceAfterComma(true))
	if err != nil {
		return err.Error()
	}
	return string(text)
}
