package console_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
	"github.com/oncekit/oncekit/kit/console"
)

func TestBulkActionTakesOnlyTheChosenAccountAndReason(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d testdb.Database) {
		f := setup(t, d, "harbour", "lakeside")
		f.park("harbour", "no room 7 & <no> 100%")
		f.park("lakeside", "no room 8 & <no> 100%", "no room 9 & <no> 100%", "no season")

		confirm := f.get("").follow("3 parked", "no room", "Discard…")
		require.Contains(t, confirm.text(), "Discard: 2 events")
		f.get(confirm.action())
		require.Equal(t, 4, f.count(kit.Filter{}), "a GET changes nothing")

		assert.Contains(t, confirm.submit().text(), "Discarded: 2 events.")
		assert.Equal(t, 1, f.count(kit.Filter{Account: "harbour"}))
		assert.Equal(t, 1, f.count(kit.Filter{Account: "lakeside", Reason: "no season"}))
		assert.Equal(t, http.StatusConflict, confirm.submit().Code, "a second click")
	})
}

func TestEventThatArrivesAfterTheCountIsLeftAlone(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "lakeside")
	f.park("lakeside", "no room")
	confirm := f.get(parked).follow("Discard…")
	f.park("lakeside", "unseen")
	assert.Contains(t, confirm.submit().text(), "Discarded: 1 event.")
	assert.Equal(t, 1, f.count(kit.Filter{Reason: "unseen"}))
}

func TestOlderEventThatParksAfterTheCountIsShownFirst(t *testing.T) {
	for _, action := range []string{"Discard", "Retry"} {
		f := setup(t, testdb.SQLite(t), "lakeside")
		f.park("lakeside", "no room")
		f.receive("lakeside", "unseen")
		confirm := f.get(parked).follow(action + "…")
		require.Error(t, f.receiver.Drain(t.Context()))

		again := confirm.submit()
		require.Equal(t, http.StatusConflict, again.Code)
		require.Contains(t, again.text(), action+": 2 events")
		require.Equal(t, 2, f.count(kit.Filter{}))
		again.submit()
		require.Zero(t, f.count(kit.Filter{}))
	}
}

func TestOtherEventsOfTheSameCountAreNotDiscarded(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "lakeside")
	f.park("lakeside", "no room")
	f.receive("lakeside", "unseen")
	confirm := f.get(parked).follow("Discard…")
	f.get(parked).follow("evt_1", "Discard…").submit()
	require.Error(t, f.receiver.Drain(t.Context()))

	assert.Equal(t, http.StatusConflict, confirm.submit().Code)
	assert.Equal(t, 1, f.count(kit.Filter{Reason: "unseen"}))
}

func TestOneEventIsRetriedFromItsPage(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "lakeside")
	f.park("lakeside", "no room", "no room")
	assert.Contains(t, f.get(parked).follow("evt_2").submit().text(), "Queued again: 1 event.")
	assert.Equal(t, 1, f.count(kit.Filter{}))
	assert.Regexp(t, "user=ada action=retry .* account=lakeside ref=evt_2", f.log.String())
}

type breaksOff struct{ kit.Operator }

func (breaksOff) RetryAll(context.Context, kit.Filter) (int64, error) {
	return 1, errors.New("disk full")
}

func TestActionThatBreaksOffSaysHowFarItGot(t *testing.T) {
	f := setup(t, testdb.SQLite(t), "lakeside")
	f.park("lakeside", "no room", "no room")
	f.configure(console.Config{Operators: []kit.Operator{breaksOff{f.receiver}}})
	answer := f.get(parked).follow("Retry…").submit()
	assert.Equal(t, http.StatusServiceUnavailable, answer.Code)
	assert.Contains(t, answer.text(), "failed after changing 1 event: disk full")
	assert.Regexp(t, `console action failed.* changed=1 error="disk full"`, f.log.String())
}
