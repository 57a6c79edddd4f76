package main

import (
	"fmt"
	"io"
)

func say(out io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(out, format+"\n", args...)
}

// expect prints an outcome that is right, and returns one that is not as an error.
func expect[T comparable](out io.Writer, what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	say(out, "   ok  %s: %v", what, got)
	return nil
}
