package doorloom_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/doorloom"
)

var windowedTypes = []string{"availability.changed", "rates.changed", "restrictions.changed"}

// nightsEvent covers the nights from octoberDay(from) to octoberDay(to).
func nightsEvent(t require.TestingT, name string, sequence int64, from, to int) doorloom.Event {
	var dates []byte
	for n := from; n <= to; n++ {
		dates = fmt.Appendf(dates, `,{"date":"%s"}`, octoberDay(n))
	}
	event, err := doorloom.ParseEvent(fmt.Appendf(nil,
		`{"id":"e","sequence":%d,"type":%q,"property":{"doorloom_id":7},"window":{"from":"%s","to":"%s"},"data":{"dates":[%s]}}`,
		sequence, name, octoberDay(from), octoberDay(to), dates[1:]))
	require.NoError(t, err)
	return event
}

func nightsOf(event doorloom.Event) (nights []doorloom.Date) {
	switch e := event.(type) {
	case doorloom.AvailabilityChanged:
		for _, night := range e.Dates {
			nights = append(nights, night.Date)
		}
	case doorloom.RatesChanged:
		for _, night := range e.Dates {
			nights = append(nights, night.Date)
		}
	case doorloom.RestrictionsChanged:
		for _, night := range e.Dates {
			nights = append(nights, night.Date)
		}
	}
	return nights
}

func revisedBooking(id, revision, sequence int64) doorloom.Event {
	return doorloom.BookingChanged{
		Envelope: doorloom.Envelope{Sequence: sequence, Type: "booking.changed", Property: doorloom.PropertyRef{ID: 7}},
		Booking:  doorloom.Booking{ID: id, Revision: revision},
	}
}

// throughJSON returns state as it comes back from storage.
func throughJSON[T any](t require.TestingT, state T) (loaded T) {
	data, err := json.Marshal(state)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &loaded))
	return loaded
}

// storedMarks keeps marks by key, as a caller would.
type storedMarks map[string]doorloom.Marks

func (s storedMarks) admit(t require.TestingT, event doorloom.Event) []doorloom.Event {
	marks := s[doorloom.OrderKey(event)]
	admitted := marks.Admit(event)
	s[doorloom.OrderKey(event)] = throughJSON(t, marks)
	return admitted
}

func (s storedMarks) windows(t *testing.T, sequence int64, from, to int) (windows []string) {
	for _, run := range s.admit(t, nightsEvent(t, "availability.changed", sequence, from, to)) {
		windows = append(windows, fmt.Sprint(run.Meta().Window, run.Meta().Late))
	}
	return windows
}

func TestLateOctoberWindowAppliesAfterNovember(t *testing.T) {
	marks := storedMarks{}
	assert.Equal(t, []string{"{2026-11-01 2026-11-30} false"}, marks.windows(t, 11, 32, 61))
	assert.Equal(t, []string{"{2026-10-01 2026-10-31} true"}, marks.windows(t, 10, 1, 31))
	assert.Empty(t, marks.windows(t, 10, 1, 31))
}

func TestLateWindowAppliesAroundNewerNights(t *testing.T) {
	marks := storedMarks{}
	assert.Equal(t, []string{"{2026-10-10 2026-10-12} false"}, marks.windows(t, 11, 10, 12))
	assert.Equal(t, []string{"{2026-10-01 2026-10-09} true", "{2026-10-13 2026-10-31} true"}, marks.windows(t, 10, 1, 31))
}

func TestNightsInAnyOrderEndAsInSequenceOrder(t *testing.T) {
	type night struct {
		name string
		date doorloom.Date
	}
	rapid.Check(t, func(t *rapid.T) {
		var events []doorloom.Event
		want, got := map[night]int64{}, map[night]int64{}
		for i := range rapid.Int64Range(1, 12).Draw(t, "events") {
			name, from := rapid.SampledFrom(windowedTypes).Draw(t, "type"), rapid.IntRange(1, 10).Draw(t, "from")
			event := nightsEvent(t, name, i+1, from, rapid.IntRange(from, 10).Draw(t, "to"))
			events = append(events, event, event)
			for _, date := range nightsOf(event) {
				want[night{name, date}] = i + 1
			}
		}
		marks, highest := storedMarks{}, map[string]int64{}
		for _, event := range rapid.Permutation(events).Draw(t, "order") {
			var previous doorloom.Date
			for _, run := range marks.admit(t, event) {
				meta := run.Meta()
				require.Equal(t, slices.Collect(meta.Window.Nights()), nightsOf(run))
				require.Greater(t, meta.Window.From.Sub(previous), 1, "runs are as long as they can be")
				require.Equal(t, meta.Sequence < highest[meta.Type], meta.Late)
				previous, highest[meta.Type] = meta.Window.To, max(highest[meta.Type], meta.Sequence)
				for _, date := range nightsOf(run) {
					require.Greater(t, meta.Sequence, got[night{meta.Type, date}])
					got[night{meta.Type, date}] = meta.Sequence
				}
			}
		}
		require.Equal(t, want, got)
	})
}

func TestTwoBookingsOfOnePropertyDoNotShadowEachOther(t *testing.T) {
	marks := storedMarks{}
	assert.Len(t, marks.admit(t, revisedBooking(2, 5, 11)), 1)
	assert.Len(t, marks.admit(t, revisedBooking(1, 1, 10)), 1)
}

func TestBookingInAnyOrderOnlyMovesForward(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var events []doorloom.Event
		revision, count := int64(1), rapid.Int64Range(1, 10).Draw(t, "events")
		for i := range count {
			revision += rapid.Int64Range(0, 1).Draw(t, "changed") // 0 is a redelivery
			event := revisedBooking(1, revision*rapid.Int64Range(0, 1).Draw(t, "has a revision"), i+1)
			events = append(events, event, event)
		}
		marks, held := storedMarks{}, int64(0)
		for _, event := range rapid.Permutation(events).Draw(t, "order") {
			sequence := event.Meta().Sequence
			require.Equal(t, sequence > held, len(marks.admit(t, event)) == 1)
			held = max(held, sequence)
		}
	})
}

func TestOlderEventDoesNotUndoARecordedWrite(t *testing.T) {
	var marks doorloom.Marks
	assert.True(t, marks.RecordRevision(3))
	assert.Empty(t, marks.Admit(revisedBooking(1, 2, 10)))
	assert.Len(t, marks.Admit(revisedBooking(1, 3, 11)), 1, "the write's echo")
	assert.Len(t, marks.Admit(revisedBooking(1, 4, 12)), 1)
	assert.False(t, marks.RecordRevision(3))
}

func TestOtherTypesAreOrderedByPropertyAndType(t *testing.T) {
	marks := storedMarks{}
	for _, c := range []struct {
		name               string
		property, sequence int
		window             string
		applies            bool
	}{
		{"inventory.changed", 1, 9, "null", true}, {"inventory.changed", 1, 9, "null", false}, {"inventory.changed", 1, 8, "null", false},
		{"inventory.changed", 2, 7, "null", true}, {"property.changed", 1, 6, "null", true},
		{"new", 1, 5, "null", true}, {"new", 1, 4, "null", false}, {"new", 1, 3, sampleWindow, true},
		{"new", 0, 2, "null", true}, {"new", 0, 1, "null", true}, {"ping", 1, 0, "null", true},
	} {
		event := parsedWithoutRaw(t, fmt.Sprintf(`{"id":"e","sequence":%d,"type":%q,"property":{"doorloom_id":%d},"window":%s,"data":{"units":[]}}`,
			c.sequence, c.name, c.property, c.window))
		assert.Equal(t, c.applies, len(marks.admit(t, event)) == 1, "%+v", c)
	}
}

func TestCursorStopsAtAGap(t *testing.T) {
	var cursor doorloom.Cursor
	for _, sequence := range []int64{1, 2, 4} {
		cursor.Observe(sequence)
	}
	assert.Equal(t, doorloom.Cursor{Position: 2, Highest: 4, Ahead: [][2]int64{{4, 4}}}, cursor)
	cursor.Observe(3)
	assert.Equal(t, doorloom.Cursor{Position: 4, Highest: 4}, cursor)
}

func TestCursorAgreesWithASetOfSequences(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var cursor doorloom.Cursor
		seen := map[int64]bool{0: true}
		for range 40 {
			n := rapid.Int64Range(0, 40).Draw(t, "sequence")
			if rapid.IntRange(0, 9).Draw(t, "step") < 9 {
				cursor.Observe(n)
				seen[n] = true
			} else {
				before := len(seen)
				for s := range n + 1 {
					seen[s] = true
				}
				require.EqualValues(t, len(seen)-before, cursor.Pass(n))
			}
			var runs [][2]int64
			for s := range int64(41) {
				if seen[s] && !seen[s-1] {
					runs = append(runs, [2]int64{s, s})
				} else if seen[s] {
					runs[len(runs)-1][1] = s
				}
			}
			cursor = throughJSON(t, cursor)
			require.Equal(t, runs, append([][2]int64{{0, cursor.Position}}, cursor.Ahead...))
			require.Equal(t, runs[len(runs)-1][1], cursor.Highest)
		}
	})
}
