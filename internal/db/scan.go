package db

import "iter"

// Scan yields the rows that next gives after each last one, until it gives fewer than step.
func Scan[T any](last T, step int, next func(last T) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for last := last; ; {
			rows, err := next(last)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, last = range rows {
				if !yield(last, nil) {
					return
				}
			}
			if len(rows) < step {
				return
			}
		}
	}
}
