package doorloom

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/inbox"
	"github.com/oncekit/oncekit/internal/wire"
)

func TestEventWithAmbiguousDataKeepsItsIdentity(t *testing.T) {
	body := `{"id":"e1","sequence":7,"type":"x","data":{"a":"` + "\xff" + `","a":2}}`
	require.Equal(t, inbox.Identity{ID: "e1", Sequence: 7, Type: "x"}, identify([]byte(body)))
}

// A stored event is known by its identity, so the scanner must find what the JSON library does.
func FuzzIdentify(f *testing.F) {
	for _, body := range []string{
		`{"id":"e1","sequence":7,"type":"rates.changed","data":{"id":"inner"}}`,
		"\ufeff" + `{"data":[],"id":12.0,"sequence":"7","\u0074ype":"x"}`,
		`{"id":null,"sequence":7,"type":"x"}`,
		`{"type":"ping"}`, `{"type":"ping","sequence":"soon"}`, `{"id":{},"sequence":7,"type":"x"}`,
		`{"sequence":7,"type":5}`, `{"sequence":7,"type":"x"} 1`, `{"sequence":7,"type":"x"`, `[]`, ``,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var event struct {
			ID       wire.ID    `json:"id"`
			Sequence Opt[int64] `json:"sequence"`
			Type     string     `json:"type"`
		}
		err := wire.DecodePage(body, &event)
		if err == nil && wire.Decode(body, new(wire.Raw)) != nil {
			t.Skip("it is ambiguous, and is parked under any identity")
		}
		want := inbox.Identity{ID: string(event.ID), Sequence: event.Sequence.Or(0), Type: event.Type}
		want.Ignore = want.Sequence == 0
		if err != nil || checkIdentity(want.ID, want.Sequence, want.Type) != nil {
			want = inbox.Identity{}
		}
		require.Equal(t, want, identify(body))
	})
}
