package kit_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/kit"
)

func TestValueComesBackFromTheColumnThatItNames(t *testing.T) {
	type typed = interface{ GormDataType() string }
	at := time.Date(2026, time.October, 31, 0, 0, 0, 0, time.UTC)
	for column, values := range map[string][]typed{
		"date":             {kit.DateOf(at), kit.Date{}, kit.Some(kit.DateOf(at)), kit.Opt[kit.Date]{}},
		"numeric":          {kit.Paise(999_999_999_999_999), kit.Paise(10), kit.Some(kit.Paise(249950)), kit.Opt[kit.Price]{}},
		"string":           {kit.MonthOf(at), kit.Month{}, kit.Some(kit.MonthOf(at)), kit.Some("a")},
		"bigint":           {kit.Some(70_000), kit.Some[int64](1<<53 + 1), kit.Some[uint8](1), kit.Opt[int]{}},
		"double precision": {kit.Some(0.1)},
		"bool":             {kit.Some(false)},
		"bytes":            {kit.Some([]byte{0})},
	} {
		for _, value := range values {
			assert.Equal(t, column, value.GormDataType())
			read := reflect.New(reflect.TypeOf(value))
			require.NoError(t, throughSQL(t, column, value, read.Interface()))
			assert.Equal(t, value, read.Elem().Interface())
		}
	}
	assert.Equal(t, "time", kit.Some(at).GormDataType())
	assert.Empty(t, kit.Opt[[]int]{}.GormDataType())
}
