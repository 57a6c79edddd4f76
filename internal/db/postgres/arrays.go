package postgres

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// withArrayLiterals returns args with each slice in PostgreSQL's text form of an array.
func withArrayLiterals(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		switch list := arg.(type) {
		case []int64:
			args[i] = arrayLiteral(list, func(n int64) string { return strconv.FormatInt(n, 10) })
		case []string:
			args[i] = arrayLiteral(list, func(s string) string { return `"` + arrayEscapes.Replace(s) + `"` })
		case [][]byte:
			args[i] = arrayLiteral(list, func(b []byte) string { return `"\\x` + hex.EncodeToString(b) + `"` })
		}
	}
	return args
}

func arrayLiteral[T any](list []T, element func(T) string) string {
	elements := make([]string, len(list))
	for i, value := range list {
		elements[i] = element(value)
	}
	return "{" + strings.Join(elements, ",") + "}"
}
