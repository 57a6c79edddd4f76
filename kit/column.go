package kit

import (
	"reflect"
	"time"
)

// GormDataType has GORM migrate a Date to a date column.
func (Date) GormDataType() string { return "date" }

// GormDataType has GORM migrate a Month to a text column.
func (Month) GormDataType() string { return "string" }

// GormDataType has GORM migrate a Price to a numeric column. PostgreSQL keeps every
// digit of that, and SQLite 15; for more there, tag the field `gorm:"type:text"`.
func (Price) GormDataType() string { return "numeric" }

// GormDataType has GORM migrate an Opt to a column that holds any T, or NULL. It
// returns "" for a T that no column holds.
func (o Opt[T]) GormDataType() string {
	switch value := any(&o.value).(type) {
	case interface{ GormDataType() string }:
		return value.GormDataType()
	case *time.Time:
		return "time"
	case *[]byte:
		return "bytes"
	}
	// GORM would size its own "int" and "float" by the Opt, and so choose the smallest.
	switch zero := reflect.Zero(reflect.TypeFor[T]()); {
	case zero.CanInt(), zero.CanUint():
		return "bigint"
	case zero.CanFloat():
		return "double precision"
	case zero.Kind() == reflect.Bool:
		return "bool"
	case zero.Kind() == reflect.String:
		return "string"
	}
	return ""
}
