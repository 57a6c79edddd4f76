// Package handler runs the user's code for the inbox and the outbox: with a time-out,
// in a transaction that it cannot misuse, and with one rule for who is to blame when it fails.
package handler

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/oncekit/oncekit/internal/db"
)

// grace is how long a handler has to notice its time-out.
const grace = time.Second

var (
	errTimedOut  = errors.New("timed out")
	errAbandoned = fmt.Errorf("%w, and ignored its context", errTimedOut)
)

// Call runs the user's code with a context that ends after limit. It turns a panic into
// an error, and gives up on code that ignores its context.
func Call(ctx context.Context, limit time.Duration, fn func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errTimedOut)
	defer cancel()
	return await(ctx, limit, limit+grace, fn)
}

// await runs fn under ctx, which ends after limit, and waits for it no longer than patience.
func await(ctx context.Context, limit, patience time.Duration, fn func(context.Context) error) error {
	done := make(chan error, 1)
	go func() {
		err := errors.New("the handler ended its goroutine")
		defer func() { done <- err }()
		defer Recover(&err)
		err = fn(ctx)
	}()
	giveUp := time.NewTimer(patience)
	defer giveUp.Stop()
	select {
	case <-giveUp.C:
		return errAbandoned
	case err := <-done:
		if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
			return fmt.Errorf("%w after %s: %w", errTimedOut, limit, err)
		}
		return err
	}
}

// TimedOut reports whether err is that of code which used up its time.
func TimedOut(err error) bool { return errors.Is(err, errTimedOut) }

// Panic is a panic of the user's code.
type Panic struct {
	value string
	// Stack is for the log.
	Stack []byte
}

func (p *Panic) Error() string { return "panic: " + p.value }

// Recover turns a panic into a [*Panic]. Defer it.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = &Panic{fmt.Sprint(value), debug.Stack()}
	}
}

// RawConn gives fn the driver's connection of the transaction that ctx came with. It looks
// inside a wrapper that has the method Raw, as otelsql's has.
func RawConn[C any](ctx context.Context, fn func(C) error) error {
	conn := db.ConnOf(ctx)
	if conn == nil {
		return errors.New("the context came with no transaction")
	}
	var err error
	// Raw would answer a panic by closing the connection, and so wait for the transaction.
	closed := conn.Raw(func(driverConn any) error {
		defer Recover(&err)
		for {
			typed, ok := driverConn.(C)
			if ok {
				err = fn(typed)
				return nil
			}
			wrapper, ok := driverConn.(interface{ Raw() driver.Conn })
			if !ok {
				err = fmt.Errorf("the driver's connection is a %T, not a %T", driverConn, typed)
				return nil
			}
			driverConn = wrapper.Raw()
		}
	})
	return cmp.Or(closed, err)
}
