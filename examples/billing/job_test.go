//go:build unix

package main

import (
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
)

const twoDays = 48 * time.Hour

func TestRerunAfterTheKeysExpireSendsNothing(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	rooms := []string{"room_1", "ห้อง ๑", `a "b"\`, "a/b?c", " padded ", "-1"}
	require.NoError(t, f.bill(append([]string{"--", "room_1"}, rooms...)...))
	f.requireDone(rooms...)
	require.Len(t, f.Requests(), 2*len(rooms), "the repeated room is worked on once")

	f.pass(twoDays)
	require.NoError(t, f.bill(append([]string{"--"}, rooms...)...))
	require.Len(t, f.Requests(), 2*len(rooms))
}

func TestKeysCoverALostLedger(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	f.Inject(doolaetest.Fault{Kind: doolaetest.StoredRateLimit, Path: notifications})
	require.NoError(t, f.bill("a", "b"))
	f.pass(20 * time.Hour)
	require.NoError(t, os.Remove(f.ledger))
	require.NoError(t, f.bill("a", "b", "c"))
	f.requireDone("a", "b", "c")
}

func TestMonthsShareALedger(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	for range 2 {
		require.NoError(t, f.bill("a"))
		require.NoError(t, f.bill("-month", "2026-11", "a"))
		f.pass(twoDays)
	}
	f.requireDone("a", "a")
	require.JSONEq(t, `{"room_id": "a", "month": "2026-11"}`, string(f.Requests()[3].Body))
}

func TestRoomWithNoBillIsNamedAndNotNotified(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	f.RefuseRoom("b")
	err := f.bill("a", "b", "", "x\ny", "\xff")
	for _, want := range []string{"4 of 5 rooms failed", `"b": no bill`, `"": no bill`, `"x\ny": no bill`, `"\xff": no bill`} {
		require.ErrorContains(t, err, want)
	}
	f.requireDone("a")
	require.Len(t, f.Requests(), 3)

	f.AcceptRoom("b")
	require.NoError(t, f.bill("a", "b"))
	f.requireDone("a", "b")
}

// refuseNotification runs a room that gets its bill, but not its notification.
func refuseNotification(t *testing.T, room string, runs int) *fixture {
	var f *fixture
	var refusing atomic.Bool
	f = setup(t, doolaetest.Config{OnReply: func(r *http.Request) {
		if refusing.Load() && r.URL.Path == "/v1/bills" {
			f.RefuseRoom(room)
		}
	}})
	refusing.Store(true)
	for range runs {
		require.ErrorContains(t, f.bill(room), "its notification was not sent")
		f.AcceptRoom(room)
	}
	refusing.Store(false)
	require.Empty(t, f.Records(doolaetest.Notifications))
	return f
}

func TestRefusedNotificationIsSentOnceAfterAFix(t *testing.T) {
	for _, wait := range []time.Duration{time.Hour, twoDays} {
		f := refuseNotification(t, "a", 3)
		f.pass(wait)
		require.NoError(t, f.bill("a"))
		f.requireDone("a")

		require.NoError(t, os.Remove(f.ledger))
		require.NoError(t, f.bill("a"))
		f.requireDone("a")
	}
}

func TestDoubtIsSettledUnderItsOwnKeyAfterEarlierKeysExpire(t *testing.T) {
	f := refuseNotification(t, "a", 1)
	f.pass(20 * time.Hour)
	f.Inject(doolaetest.Fault{Kind: doolaetest.ServerErrorAfterCommit, Path: notifications, Skip: 1, Times: -1})
	require.ErrorIs(t, f.bill("a"), doolae.ErrOutcomeUnknown)
	f.ClearFaults()
	f.requireDone("a")

	f.pass(10 * time.Hour)
	require.NoError(t, f.bill("a"))
	f.requireDone("a")
}

func TestOldDoubtWaitsForTheOperator(t *testing.T) {
	for assume, kind := range map[string]doolaetest.FaultKind{"sent": doolaetest.ServerErrorAfterCommit, "unsent": doolaetest.ServerError} {
		t.Run(assume, func(t *testing.T) {
			f := setup(t, doolaetest.Config{})
			f.leaveInDoubt(kind, "a")
			f.pass(15 * time.Hour)
			f.leaveInDoubt(kind, "a") // It does not renew the key's day.
			f.pass(15 * time.Hour)
			before := f.Records(doolaetest.Notifications)

			err := f.bill("a")
			require.ErrorContains(t, err, `"a"`)
			require.ErrorContains(t, err, "-assume sent or -assume unsent")
			require.Equal(t, before, f.Records(doolaetest.Notifications))

			require.NoError(t, f.bill("-assume", assume, "a", "b"))
			require.NoError(t, f.bill("a", "b"))
			f.requireDone("a", "b")
		})
	}
}

func TestBadKeyOrOutageLeavesNothingInDoubt(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	f.apiKey = "a-wrong-key"
	err := f.bill("a", "b")
	require.ErrorContains(t, err, "401")
	require.NotContains(t, err.Error(), f.apiKey)

	f.apiKey = f.APIKey
	f.Inject(doolaetest.Fault{Kind: doolaetest.ServerError, Times: -1})
	require.ErrorContains(t, f.bill("a", "b"), "502")
	f.ClearFaults()

	f.pass(twoDays)
	require.NoError(t, f.bill("a", "b"))
	f.requireDone("a", "b")
}

func TestKeyThatMayNotNotifyAddsNoDoubtAndClearsNone(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	f.leaveInDoubt(doolaetest.ServerErrorAfterCommit, "a")
	mux := http.NewServeMux()
	mux.Handle("/", f)
	mux.HandleFunc(notifications, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	restricted := httptest.NewServer(mux)
	defer restricted.Close()
	api := doolae.Config{APIKey: f.APIKey, BaseURL: restricted.URL}
	require.ErrorContains(t, run(t.Context(), f.args([]string{"a", "b"}), api, log.New(t.Output(), "", 0)), "2 of 2 rooms failed")

	f.pass(twoDays)
	require.ErrorContains(t, f.bill("a", "b"), "1 of 2 rooms failed:\n  \"a\"")
	f.requireDone("a", "b")
}

func TestLedgerCutAtAnyByteRepeatsNothing(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	require.NoError(t, f.bill("ห้อง"))
	whole := f.readLedger()
	for size := range len(whole) {
		f.writeLedger(whole[:size])
		require.NoError(t, f.bill("ห้อง"), "cut at %d", size)
		require.True(t, strings.HasSuffix(f.readLedger(), "}\n"))
		requests := len(f.Requests())
		require.NoError(t, f.bill("ห้อง"), "cut at %d", size)
		require.Len(t, f.Requests(), requests)
	}
	f.requireDone("ห้อง")
}

func TestDamagedLedgerStopsTheJobAndIsLeftAlone(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	for _, text := range []string{
		"some notes", `{"other": "file"}`, "{\"room_id\":\n{}\n",
		`{"room_id": "a", "month": "2026-10", "state": "snet"}` + "\n",
	} {
		f.writeLedger(text)
		require.ErrorContains(t, f.bill("a"), "line 1 is not a ledger entry")
		require.Equal(t, text, f.readLedger())
	}
	require.Empty(t, f.Requests())
}

func TestNothingIsSentWithoutItsIntentOnDisk(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	progress := log.New(t.Output(), "", 0)
	opts, err := parseOptions(f.args([]string{"a"}))
	require.NoError(t, err)
	client, err := doolae.NewClient(doolae.Config{APIKey: f.APIKey, BaseURL: f.URL})
	require.NoError(t, err)
	book, err := openLedger(t.Context(), f.ledger, progress)
	require.NoError(t, err)
	require.NoError(t, book.close())

	j := job{opts, client, book, progress}
	require.ErrorContains(t, j.run(t.Context()), "the ledger cannot be written")
	require.Empty(t, f.Records(doolaetest.Notifications))
}

func TestBadArgumentsAreRefusedBeforeSending(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	for want, args := range map[string][]string{
		"usage":                  {},
		"-month":                 {"-month", "2026-13", "a"},
		"-workers":               {"-workers", "0", "a"},
		"-assume":                {"-assume", "sending", "a"},
		"flags before the rooms": {"a", "-assume", "sent"},
		"is a directory":         {"-ledger", t.TempDir(), "a"},
	} {
		require.ErrorContains(t, f.bill(args...), want)
	}
	f.apiKey = ""
	require.ErrorContains(t, f.bill("a"), "DOOLAE_API_KEY")
	require.Empty(t, f.Requests())
}
