package birp

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEventWhoseRecordCannotBeOrderedIsStillParsedForTheReceiver(t *testing.T) {
	for data, recordID := range map[string]string{`{}`: "", `{"id":1.5}`: "", `{"id":"a\u0000"}`: "", `{"id":7,"updated_at":"soon"}`: "7"} {
		body := []byte(`{"id":"e1","type":"order.confirmed","occurred_at":"2026-01-05T09:30:00Z","data":` + data + `}`)
		e, err := new(Wire).parseEvent(nil, body)
		require.ErrorIs(t, err, errUnidentified)
		assert.Equal(t, []any{"e1", KindStep, recordID, data}, []any{e.ID, e.Kind, e.RecordID, string(e.Data)})

		e, err = new(Wire).parseEvent(http.Header{"Birp-Event-Id": {"e2"}}, body)
		require.ErrorIs(t, err, ErrInvalidEvent)
		require.NotErrorIs(t, err, errUnidentified)
		assert.Zero(t, e)

		e, err = ParseEvent(nil, body)
		require.ErrorIs(t, err, ErrInvalidEvent)
		assert.Zero(t, e)
	}
}
