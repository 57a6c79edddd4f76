package wire

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/kit"
)

// Every type's members are called a, b and k, so that one input tries them all.
type (
	triple[T any] struct {
		A T `json:"a"`
		B T `json:"b,omitempty"`
		K T
	}
	tree struct {
		A *tree
		B []tree
		K int
	}
	label   string
	octet   uint8
	pointer *label
	// verbatim keeps whatever it is given, null too.
	verbatim struct{ Text string }
	hidden   struct {
		A int `json:"-"`
		b int //nolint:unused // A decoder must pass it over.
		K int `json:"-,"` //nolint:staticcheck // The odd tag is what is tested.
	}
)

func (v *verbatim) UnmarshalJSON(data []byte) error {
	v.Text += string(data)
	return nil
}

func shapesOf[T any]() []reflect.Type {
	return []reflect.Type{
		reflect.TypeFor[T](), reflect.TypeFor[*T](), reflect.TypeFor[[]T](),
		reflect.TypeFor[triple[T]](), reflect.TypeFor[triple[*T]](), reflect.TypeFor[triple[[]T]](), reflect.TypeFor[triple[triple[T]]](),
	}
}

var callersTypes = func() (all []reflect.Type) {
	for _, shapes := range [][]reflect.Type{
		shapesOf[string](), shapesOf[label](), shapesOf[bool](), shapesOf[int8](), shapesOf[int64](), shapesOf[uint16](),
		shapesOf[byte](), shapesOf[octet](), shapesOf[float32](), shapesOf[float64](), shapesOf[any](), shapesOf[pointer](),
		shapesOf[map[string]int](), shapesOf[[2]int](), shapesOf[json.Number](), shapesOf[json.RawMessage](),
		shapesOf[time.Time](), shapesOf[netip.Addr](), shapesOf[verbatim](), shapesOf[kit.Opt[int]](), shapesOf[kit.Price](),
		shapesOf[tree](), shapesOf[hidden](), shapesOf[struct{ verbatim }](), shapesOf[struct{ tree }](),
		shapesOf[struct {
			A int `json:"a,string"`
		}](),
		shapesOf[struct {
			Lower int `json:"a"`
			A     int
		}](),
		shapesOf[struct {
			A int `json:"a'"` //nolint:staticcheck // The odd tag is what is tested.
		}](),
	} {
		all = append(all, shapes...)
	}
	return all
}()

var (
	scalars = []string{
		`null`, `true`, `false`, `0`, `-0`, `7`, `-129`, `65536`, `1.0`, `1e2`, `1E+39`, `1e400`, `9007199254740993`, `0.1`,
		`""`, `"7"`, `"AQI="`, `"ก"`, `"a long plain string"`, `"\n\/\u00e9"`, `"\ud83c\udf38"`, `"\ud83c"`, "\"caf\xe9\"",
		`"2026-01-05T09:30:00+07:00"`, `"127.0.0.1"`,
	}
	malformed = []string{``, `01`, `1.`, `-`, `+1`, `.5`, `1e`, `nul`, `True`, `"\x"`, `"\u12g4"`, "\"\t\"", `"`, `[1,]`, `{"a"}`, `{,}`, `[}`, `1 1`, "\x00"}
	names     = []string{`"a"`, `"b"`, `"k"`, `"A"`, `"K"`, `"\u0061"`, "\"\u212a\"", `"-"`, `"other"`, `""`}
)

// drawJSON favours values of one kind, which a type of that kind can read whole.
func drawJSON(t *rapid.T, usual string, depth int) string {
	kind := rapid.IntRange(0, 19).Draw(t, "kind")
	switch {
	case depth == 0 || kind < 4:
		return usual
	case kind == 19:
		return rapid.SampledFrom(malformed).Draw(t, "malformed")
	case kind > 16:
		return rapid.SampledFrom(scalars).Draw(t, "scalar")
	}
	parts := make([]string, rapid.IntRange(0, 3).Draw(t, "length"))
	for i := range parts {
		parts[i] = drawJSON(t, usual, depth-1)
		if kind < 13 {
			parts[i] = rapid.SampledFrom(names).Draw(t, "name") + " :\t" + parts[i]
		}
	}
	if kind < 13 {
		return "{" + strings.Join(parts, ",\n") + " }"
	}
	return "[ " + strings.Join(parts, " ,") + "]"
}

// checkAgainstLibraries compares the scanner's two users with the libraries that they stand in for.
func checkAgainstLibraries(t require.TestingT, data []byte) {
	skip := func(r *Reader) { r.Raw() }
	require.Equal(t, jsontext.Value(data).IsValid(), Walk(data, skip) == nil, "%q", data)
	var s scanner
	s.reset(data)
	s.value()
	s.finish()
	require.Equal(t, json.Valid(data), !s.broken, "%q", data)

	for _, of := range callersTypes {
		got, want := reflect.New(of), reflect.New(of)
		if !decodeQuickly(data, got) {
			require.True(t, got.Elem().IsZero(), "%q into %s", data, of)
			continue
		}
		require.NoError(t, json.Unmarshal(data, want.Interface()), "%q into %s", data, of)
		require.Equal(t, want.Interface(), got.Interface(), "%q into %s", data, of)
	}
}

func TestScannerAgreesWithTheJSONLibraries(t *testing.T) {
	for _, form := range []string{`%s`, `[%s]`, `{"a":%s}`, `{"a":[%s]}`, `{"k":{"B":%s}}`, `{"other":%s}`} {
		for _, value := range append(malformed, scalars...) {
			checkAgainstLibraries(t, fmt.Appendf(nil, form, value))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		checkAgainstLibraries(t, []byte(drawJSON(t, rapid.SampledFrom(scalars).Draw(t, "usual"), 3)))
	})
}

func FuzzScanner(f *testing.F) {
	for _, value := range scalars {
		f.Add(fmt.Appendf(nil, `{"a":%s,"b":[%[1]s],"K":{"a":%[1]s}}`, value))
	}
	f.Fuzz(func(t *testing.T, data []byte) { checkAgainstLibraries(t, data) })
}

func TestScannerHasTheLibrariesLimits(t *testing.T) {
	var members strings.Builder
	for i := range 2 * maxComparedNames {
		fmt.Fprintf(&members, `"m%d":0,`, i)
	}
	for _, text := range []string{
		"{" + members.String() + `"m90":0}`, "{" + members.String() + `"last":0}`,
		strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth), strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1),
	} {
		assert.Equal(t, jsontext.Value(text).IsValid(), Walk([]byte(text), func(r *Reader) { r.Raw() }) == nil)
	}
}

func TestUsualRecordIsDecodedQuickly(t *testing.T) {
	var order struct {
		ID    int64 `json:"id"`
		Lines []triple[string]
		Total *float64
		At    time.Time
		Tags  map[string]bool
	}
	data := []byte(`{"id":1,"lines":[{"a":"é"}],"total":1.5,"at":"2026-01-05T09:30:00Z","tags":{"x":true},"other":{}}`)
	assert.True(t, decodeQuickly(data, reflect.ValueOf(&order)))
}

func TestTargetThatHoldsValuesIsMergedInto(t *testing.T) {
	target := triple[*triple[int]]{A: &triple[int]{B: 2}}
	require.NoError(t, DecodeCallers([]byte(`{"a":{"a":1}}`), &target))
	assert.Equal(t, &triple[int]{A: 1, B: 2}, target.A)
}
