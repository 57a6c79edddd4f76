package birp

import "github.com/oncekit/oncekit/kit"

// Opt is a field that is unset (the zero Opt), null or a value. In your own
// struct, tag it `json:"name,omitzero"`. Decoding reads null as unset. It works
// as an SQL argument and scan target, with NULL for no value, and has the methods:
//
//	Get() (value T, ok bool)
//	Or(fallback T) T
//	IsZero() bool // unset
type Opt[T any] = kit.Opt[T]

// Some returns an [Opt] that is sent as v, even if v is false, 0, "" or empty.
func Some[T any](v T) Opt[T] { return kit.Some(v) }

// Null returns an [Opt] that is sent as null.
func Null[T any]() Opt[T] { return kit.Null[T]() }
