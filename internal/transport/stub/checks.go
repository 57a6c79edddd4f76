package stub

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

// Printed returns v as every fmt verb and both slog handlers show it.
func Printed[T any](v T) string {
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		fmt.Fprintf(&out, verb+"\n", v)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", v)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", v)
	return out.String()
}

// Allocated returns the bytes that the process allocates while f runs.
func Allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// Collect ranges over a whole list, and returns its items and its errors.
func Collect[T any](list iter.Seq2[T, error]) (items []T, errs []error) {
	for item, err := range list {
		if err != nil {
			errs = append(errs, err)
		} else {
			items = append(items, item)
		}
	}
	return items, errs
}

// Respell writes a JSON value as another encoder might: with other key order,
// white space and escapes, and with members that the SDK does not know.
func Respell(t *rapid.T, value []byte) string {
	space := rapid.SampledFrom([]string{"", " ", "\r\n\t"}).Draw(t, "space")
	var object map[string]json.RawMessage
	var array []json.RawMessage
	var parts []string
	switch value = bytes.TrimSpace(value); {
	case value[0] == '{' && json.Unmarshal(value, &object) == nil:
		if rapid.Bool().Draw(t, "unknown member") {
			object["ใหม่"] = []byte(`[1e999,null,"x"]`)
		}
		for _, name := range rapid.Permutation(slices.Sorted(maps.Keys(object))).Draw(t, "order") {
			parts = append(parts, `"`+name+`"`+space+":"+Respell(t, object[name]))
		}
		value = []byte("{" + strings.Join(parts, ","+space) + "}")
	case value[0] == '[' && json.Unmarshal(value, &array) == nil:
		for _, element := range array {
			parts = append(parts, Respell(t, element))
		}
		value = []byte("[" + strings.Join(parts, ",") + "]")
	case value[0] == '"' && value[1] != '"' && value[1] != '\\' && value[1] < 0x80 && rapid.Bool().Draw(t, "escape"):
		value = fmt.Appendf(nil, `"\u%04x%s`, value[1], value[2:])
	}
	return space + string(value) + space
}
