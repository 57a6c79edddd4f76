package main

import (
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
)

const (
	asCommand     = "BILLING_TEST_AS_COMMAND"
	notifications = "/v1/notifications"
)

// TestMain lets a test run this binary as the command itself.
func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	firstWait = 0
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

type fixture struct {
	*doolaetest.Server
	t      *testing.T
	clock  *doolaetest.Clock
	ledger string
	apiKey string
}

func setup(t *testing.T, cfg doolaetest.Config) *fixture {
	t.Helper()
	cfg.Clock = doolaetest.NewClock(time.Now())
	server := doolaetest.NewServer(cfg)
	t.Cleanup(server.Close)
	return &fixture{server, t, cfg.Clock, filepath.Join(t.TempDir(), "ledger"), server.APIKey}
}

func (f *fixture) args(rest []string) []string {
	return append([]string{"-month", "2026-10", "-ledger", f.ledger}, rest...)
}

// bill runs the job in this process, where its waits take no time.
func (f *fixture) bill(args ...string) error {
	api := doolae.Config{APIKey: f.apiKey, BaseURL: f.URL, Clock: f.clock}
	return run(f.t.Context(), f.args(args), api, log.New(f.t.Output(), "", 0))
}

// command returns the job as a process of its own.
func (f *fixture) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.t.Context(), os.Args[0], f.args(args)...) //nolint:gosec // It is this test's binary.
	cmd.Env = append(os.Environ(), asCommand+"=1", "DOOLAE_API_KEY="+f.apiKey, "DOOLAE_BASE_URL="+f.URL)
	return cmd
}

func (f *fixture) readLedger() string {
	data, err := os.ReadFile(f.ledger)
	require.NoError(f.t, err)
	return string(data)
}

func (f *fixture) writeLedger(text string) {
	require.NoError(f.t, os.WriteFile(f.ledger, []byte(text), 0o600))
}

// pass makes d go by, for DOOLAE and for a job in this process.
func (f *fixture) pass(d time.Duration) { f.clock.Advance(d) }

// roomsIn returns the room of each record in a collection.
func (f *fixture) roomsIn(collection doolaetest.Collection) (rooms []string) {
	for _, record := range f.Records(collection) {
		var n notice
		require.NoError(f.t, json.Unmarshal(record.JSON, &n))
		rooms = append(rooms, n.RoomID)
	}
	return rooms
}

// requireDone checks that these rooms, and no others, have one bill and one notification.
func (f *fixture) requireDone(rooms ...string) {
	f.t.Helper()
	require.ElementsMatch(f.t, rooms, f.roomsIn(doolaetest.Bills), "bills")
	require.ElementsMatch(f.t, rooms, f.roomsIn(doolaetest.Notifications), "notifications")
}

// leaveInDoubt runs room a, whose notification meets this fault on every attempt.
func (f *fixture) leaveInDoubt(kind doolaetest.FaultKind) {
	f.t.Helper()
	f.Inject(doolaetest.Fault{Kind: kind, Path: notifications, Times: -1})
	require.ErrorContains(f.t, f.bill("a"), "no notice: POST /v1/notifications: 502")
	f.ClearFaults()
}

func manyRooms(n int) []string {
	rooms := make([]string, n)
	for i := range rooms {
		rooms[i] = fmt.Sprintf("room_%03d", i)
	}
	return rooms
}
