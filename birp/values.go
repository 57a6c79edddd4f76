package birp

import "github.com/oncekit/oncekit/kit"

// Opt is a field that is unset, null or a value: see [kit.Opt].
type Opt[T any] = kit.Opt[T]

// Some returns an [Opt] that is sent as v, even if v is false, 0, "" or empty.
func Some[T any](v T) Opt[T] { return kit.Some(v) }

// Null returns an [Opt] that is sent as null.
func Null[T any]() Opt[T] { return kit.Null[T]() }
