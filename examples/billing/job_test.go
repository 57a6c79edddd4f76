package main

import (
	"log"
	"net/http"
	"net/http/httptest"
	"os"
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
	for _, want := range []string{"4 of 5 rooms failed", `"b": no bill`, `"": `, `"x\ny": `, `"\xff": `} {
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
		require.ErrorContains(t, f.bill(room), "no notice: POST /v1/notifications: 404")
	}
	f.AcceptRoom(room)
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

		if wait < 24*time.Hour { // Until then the keys cover a lost ledger.
			require.NoError(t, os.Remove(f.ledger))
		}
		require.NoError(t, f.bill("a"))
		f.requireDone("a")
	}
}

func TestDoubtIsSettledUnderItsOwnKeyAfterEarlierKeysExpire(t *testing.T) {
	f := refuseNotification(t, "a", 1)
	f.pass(20 * time.Hour)
	f.leaveInDoubt(doolaetest.ServerErrorAfterCommit)
	f.requireDone("a")

	f.pass(10 * time.Hour)
	require.NoError(t, f.bill("a"))
	f.requireDone("a")
}

func TestOldDoubtWaitsForTheOperator(t *testing.T) {
	for assume, kind := range map[string]doolaetest.FaultKind{"sent": doolaetest.ServerErrorAfterCommit, "unsent": doolaetest.ServerError} {
		t.Run(assume, func(t *testing.T) {
			f := setup(t, doolaetest.Config{})
			f.leaveInDoubt(kind)
			f.pass(15 * time.Hour)
			f.leaveInDoubt(kind) // It does not renew the key's day.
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
	f.leaveInDoubt(doolaetest.ServerErrorAfterCommit)
	mux := http.NewServeMux()
	mux.Handle("/", f)
	mux.HandleFunc(notifications, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	restricted := httptest.NewServer(mux)
	defer restricted.Close()
	api := doolae.Config{APIKey: f.APIKey, BaseURL: restricted.URL, Clock: f.clock}
	require.ErrorContains(t, run(t.Context(), f.args([]string{"a", "b"}), api, log.New(t.Output(), "", 0)), "2 of 2 rooms failed")

	f.pass(twoDays)
	require.ErrorContains(t, f.bill("a", "b"), "1 of 2 rooms failed:\n  \"a\"")
	f.requireDone("a", "b")
}

func TestBadArgumentsAreRefusedBeforeSending(t *testing.T) {
	f := setup(t, doolaetest.Config{})
	for want, args := range map[string][]string{
		"usage":                  {},
		"-month":                 {"-month", "2026-13", "a"},
		"-workers":               {"-workers", "0", "a"},
		"-assume":                {"-assume", "sending", "a"},
		"flags before the rooms": {"a", "-assume", "sent"},
		"cannot open":            {"-ledger", t.TempDir(), "a"},
	} {
		require.ErrorContains(t, f.bill(args...), want)
	}
	f.apiKey = ""
	require.ErrorContains(t, f.bill("a"), "DOOLAE_API_KEY")
	require.Empty(t, f.Requests())
}
