package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
)

// line is as the job that kept JSON lines wrote one.
func line(room, month, state string, key int, age time.Duration) string {
	return fmt.Sprintf(`{"room_id":%q,"month":%q,"state":%q,"key":%d,"at":%q}`+"\n",
		room, month, state, key, time.Now().Add(-age).UTC().Format(time.RFC3339Nano))
}

// sendAsBefore makes a room's bill, and its notification unless key is negative, as that job did.
func (f *fixture) sendAsBefore(room, month string, key int) {
	client, err := doolae.NewClient(doolae.Config{APIKey: f.APIKey, BaseURL: f.URL})
	require.NoError(f.t, err)
	body := fmt.Sprintf(`{"room_id":%q,"month":%q}`, room, month)
	require.NoError(f.t, client.Do(f.t.Context(), "POST", "/v1/bills", json.RawMessage(body), nil))
	if key >= 0 {
		key := doolae.KeyFor("bill-notice", room, month, fmt.Sprint(key))
		require.NoError(f.t, client.Do(f.t.Context(), "POST", notifications, json.RawMessage(body), nil, doolae.WithKey(key)))
	}
}

func TestLedgerOfJSONLinesIsTakenOverWhole(t *testing.T) {
	const october, old = "2026-10", 30 * time.Hour
	f := setup(t, doolaetest.Config{})
	f.sendAsBefore("ห้อง", october, 0)
	f.sendAsBefore("ห้อง", "2026-09", 0)
	f.sendAsBefore("old, arrived", october, 0)
	f.sendAsBefore("old, lost", october, -1)
	f.sendAsBefore("refused", october, -1)
	f.pass(old)
	f.sendAsBefore("recent, arrived", october, 2)
	f.sendAsBefore("recent, lost", october, -1)
	f.writeLedger(strings.Join([]string{
		line("ห้อง", "2026-09", "sent", 0, old), line("ห้อง", october, "sending", 0, old), "\n", line("ห้อง", october, "sent", 0, old),
		line("old, arrived", october, "sending", 0, old), line("old, lost", october, "sending", 0, old),
		line("refused", october, "sending", 0, old), line("refused", october, "unsent", 0, old),
		line("recent, lost", october, "sending", 0, time.Hour), line("recent, arrived", october, "sending", 2, time.Hour),
		`{"room_id":"recent, arrived","month":"2026-10","sta`,
	}, ""))
	rooms := []string{"ห้อง", "old, arrived", "old, lost", "refused", "recent, arrived", "recent, lost", "new"}

	require.NoError(t, f.bill("new"), "the rooms that it does not name are taken over too")
	require.True(t, strings.HasPrefix(f.readLedger(), "SQLite format 3"))
	require.Regexp(t, `^2 of 7 rooms failed:\n  "old, arrived": .*-assume.*\n  "old, lost": .*-assume`, f.bill(rooms...).Error())
	require.NoError(t, f.bill("-assume", "sent", "old, arrived"))
	require.NoError(t, f.bill("-assume", "unsent", "old, lost"))

	f.pass(40 * 24 * time.Hour)
	require.NoError(t, f.bill(rooms...))
	require.NoError(t, f.bill("-month", "2026-09", "ห้อง"))
	f.requireDone(append(rooms, "ห้อง")...)
}

func TestLedgerOfJSONLinesThatIsCutShortRepeatsNothing(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	f.sendAsBefore("a", "2026-10", 0)
	intent, outcome := line("a", "2026-10", "sending", 0, 0), line("a", "2026-10", "sent", 0, 0)
	for _, size := range []int{0, 1, len(outcome) / 2, len(outcome) - 1} {
		f.writeLedger(intent + outcome[:size])
		require.NoError(t, f.bill("a"), "cut at %d", size)
	}
	f.requireDone("a")
}

func TestDamagedLedgerStopsTheJobAndIsLeftAlone(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	for _, text := range []string{"some notes", `{"other": "file"}`, "{\"room_id\":\n{}\n", line("a", "2026-10", "snet", 0, 0)} {
		f.writeLedger(text)
		require.ErrorContains(t, f.bill("a"), "line 1 is not a ledger entry")
		require.Equal(t, text, f.readLedger())
	}
	require.Empty(t, f.Requests())
}
