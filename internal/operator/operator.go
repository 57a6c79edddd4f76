// Package operator has the rules of [kit.Operator] that are the same for a receiver and an outbox.
package operator

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/kit"
)

// ErrPending refuses an action on what is pending.
var ErrPending = errors.New("only what is parked, failing or in doubt can be changed")

// CheckLimit refuses a limit that List does not take.
func CheckLimit(limit int) error {
	if limit < 1 || limit > 1000 {
		return errors.New("the limit is not 1 to 1,000")
	}
	return nil
}

// CheckState refuses a filter's state unless it is empty or one of what is not finished.
func CheckState(state kit.State) error {
	if !slices.Contains([]kit.State{"", kit.StatePending, kit.StateFailing, kit.StateParked, kit.StateInDoubt}, state) {
		return fmt.Errorf("a filter cannot select the state %.50q", state)
	}
	return nil
}

// Storable returns a filter's text as it would have been stored.
func Storable(text string) string { return handler.Text(text, len(text)) }

// Span returns a filter's Since and Until as stored times.
func Span(f kit.Filter) (since, until int64) {
	since, until = math.MinInt64, math.MaxInt64
	if !f.Since.IsZero() {
		since = f.Since.UnixMicro()
	}
	if !f.Until.IsZero() {
		until = f.Until.UnixMicro()
	}
	return since, until
}

// Parked implements [kit.Operator.Parked]. Page returns, in order and with their bodies, up to
// limit of the items above an id that are parked or in doubt.
func Parked(page func(after int64, limit int) ([]kit.Item, error)) iter.Seq2[kit.ParkedEvent, error] {
	const step = 32 // A body can be megabytes.
	return db.Scan(kit.ParkedEvent{}, step, func(last kit.ParkedEvent) ([]kit.ParkedEvent, error) {
		items, err := page(last.ID, step)
		return db.Column(items, func(item *kit.Item) kit.ParkedEvent {
			return kit.ParkedEvent{
				ID: item.ID, Account: item.Account, EventID: item.Ref, Reason: item.Reason, Attempts: item.Attempts,
				ReceivedAt: item.CreatedAt, Committed: item.Committed, InDoubt: item.State == kit.StateInDoubt, Body: item.Body,
			}
		}), err
	})
}
