package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/doorloom"
)

func TestDoorloomRuleToTheLetterEndsWrongWhereHelpersEndRight(t *testing.T) {
	contrast(t, doorloomHistories(deliveriesOnly), newDoorloomVendor, newDoorloomHelpers, newDoorloomLetter)
}

func TestBIRPRulesToTheLetterEndWrongWhereHelpersEndRight(t *testing.T) {
	contrast(t, birpHistories(deliveriesOnly), newBIRPVendor, newBIRPHelpers, newBIRPLetter)
}

// contrast plays each history to the helpers and to the vendor's own rules. The
// helpers must be right at every comparison, and the rules only at the last,
// after their own recovery.
func contrast[S, C any, V vendor[C], H, L mirror](
	t *testing.T, all *rapid.Generator[history[S, C]], newVendor func(*stage, S) V, newHelpers func(V) H, newLetter func(V) L,
) {
	t.Helper()
	type score struct{ histories, helpers, letter int }
	scores := map[network]*score{{}: {}, {Reorders: true}: {}, {Loses: true}: {}, {true, true}: {}}
	var total score
	check(t, size{quick: 300, long: 10_000}, nil, func(t *rapid.T, _ *tally) {
		h := all.Draw(t, "history")
		first, helpers := judge(t, h, newVendor, newHelpers)
		second, letter := judge(t, h, newVendor, newLetter)
		require.Equal(t, first, second, "the two did not get the same history")
		for _, s := range []*score{scores[h.Network], &total} {
			if s.histories++; slices.Contains(helpers, false) {
				s.helpers++
			}
			if !letter[len(letter)-1] {
				s.letter++
			}
		}
	})
	report := func(name string, s *score) {
		t.Logf("%-22s %6d histories; wrong to the letter: %5d (%4.1f%%); wrong with the helpers: %d",
			name, s.histories, s.letter, 100*float64(s.letter)/float64(max(s.histories, 1)), s.helpers)
	}
	report("in order", scores[network{}])
	report("in order, with loss", scores[network{Loses: true}])
	report("reordered", scores[network{Reorders: true}])
	report("reordered, with loss", scores[network{true, true}])
	report("all", &total)
	assert.Zero(t, total.helpers)
	assert.Positive(t, total.letter)
	assert.Zero(t, scores[network{}].letter, "the rules are right when all arrives in order, so they are misstated here")
}

// judge returns the vendor's final state, and whether the mirror was right at each comparison.
func judge[S, C any, V vendor[C], M mirror](t *rapid.T, h history[S, C], newVendor func(*stage, S) V, newMirror func(V) M) (final state, right []bool) {
	s := newStage(t, newTally())
	v := newVendor(s, h.Setup)
	play(s, v, newMirror(v), h.Rounds, func(_ string, want, got state) { right = append(right, maps.Equal(want, got)) })
	return v.state(), right
}

// doorloomLetter keeps the last sequence of each property and type, or of each
// booking, and replays from the highest sequence that it has seen.
type doorloomLetter struct {
	doorloomMemory
	last    map[string]int64
	highest int64
}

func newDoorloomLetter(v *doorloomVendor) *doorloomLetter {
	l := &doorloomLetter{last: map[string]int64{}}
	l.doorloomMemory = newDoorloomMemory(v, l.admit)
	return l
}

func (l *doorloomLetter) admit(e doorloom.Event) {
	meta := e.Meta()
	key := fmt.Sprint(meta.Property.ID, meta.Type)
	if changed, ok := e.(doorloom.BookingChanged); ok {
		key = bookingFact(changed.Booking.ID)
	}
	if l.highest = max(l.highest, meta.Sequence); meta.Sequence > l.last[key] {
		l.last[key] = meta.Sequence
		maps.Copy(l.held, doorloomFacts(l.stage, e))
	}
}

func (l *doorloomLetter) catchUp(ctx context.Context, _ int, _ bool) error {
	_, err := l.replay(ctx, l.highest)
	return err
}

// birpLetter follows BIRP's page, and takes the safer reading where there are
// two: every stock level is read from the API, a step does not write its record,
// and a creation guards against an earlier deletion even if it was skipped.
type birpLetter struct {
	birpMemory
	vendor    *birpVendor
	processed map[string]bool
	created   map[string]time.Time
}

func newBIRPLetter(v *birpVendor) *birpLetter {
	l := &birpLetter{vendor: v, processed: map[string]bool{}, created: map[string]time.Time{}}
	l.birpMemory = newBIRPMemory(v, l.admit)
	return l
}

func (l *birpLetter) admit(ctx context.Context, e birp.Event) {
	if l.processed[e.ID] {
		return
	}
	l.processed[e.ID] = true
	name := recordFact(e.Resource, e.RecordID)
	if e.Action == "created" && e.OccurredAt.After(l.created[name]) {
		l.created[name] = e.OccurredAt
	}
	switch held := l.held[name]; {
	case e.Kind == birp.KindStep:
	case e.Resource == birp.StockLevel:
		l.hold(e.Resource, e.RecordID, l.read(ctx, e.Resource, e.RecordID).raw)
	case e.Kind == birp.KindDeletion:
		if !l.created[name].After(e.OccurredAt) {
			l.hold(e.Resource, e.RecordID, nil)
		}
	case held == "" || !l.decode([]byte(held)).UpdatedAt.After(e.UpdatedAt):
		l.hold(e.Resource, e.RecordID, e.Data)
	}
}

// catchUp is the recovery after an outage: what was updated since it began, every
// stock level, and a comparison of the ids. It is told when the first event that
// it lacks occurred, which a real application would have to guess.
func (l *birpLetter) catchUp(ctx context.Context, _ int, _ bool) error {
	for _, sent := range l.vendor.sent {
		if l.processed[sent.ID] {
			continue
		}
		first, err := birp.ParseEvent(nil, sent.Body)
		require.NoError(l.t, err)
		return l.survey(ctx, func(resource birp.Resource, r birpRecord) {
			idsDiffer := r.raw == nil || l.held[recordFact(resource, r.ID)] == ""
			if idsDiffer || resource == birp.StockLevel || !r.UpdatedAt.Before(first.OccurredAt) {
				l.hold(resource, r.ID, r.raw)
			}
		})
	}
	return nil
}
