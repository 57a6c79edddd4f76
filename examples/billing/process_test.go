//go:build unix

package main

import (
	"bufio"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae/doolaetest"
)

// gate holds back replies, after their work is done.
type gate struct {
	// passes is how many notifications get their reply before the rest are held.
	passes atomic.Int64
	held   chan struct{}
	open   chan struct{}
}

func setupGate(t *testing.T) (*fixture, *gate) {
	g := &gate{held: make(chan struct{}, 1), open: make(chan struct{})}
	return setup(t, doolaetest.Config{OnReply: func(r *http.Request) {
		if r.URL.Path != notifications {
			return
		}
		left := g.passes.Add(-1)
		if left == -1 {
			g.held <- struct{}{}
		}
		if left < 0 {
			select {
			case <-g.open:
			case <-r.Context().Done():
			}
		}
	}}), g
}

// startUntilHeld starts cmd, and returns once DOOLAE holds back a reply to it.
func (g *gate) startUntilHeld(t *testing.T, cmd *exec.Cmd, passes int) {
	t.Helper()
	g.passes.Store(int64(passes))
	require.NoError(t, cmd.Start())
	select {
	case <-g.held:
	case <-time.After(time.Minute):
		t.Fatal("the job sent too few notifications")
	}
}

// lapseLease spares the next run the three seconds that it would wait for a killed one.
func (f *fixture) lapseLease() {
	db := open(f.ledger)
	_, err := db.Exec(`UPDATE oncekit_outbox_accounts SET lease = 0`)
	require.NoError(f.t, errors.Join(err, db.Close()))
}

func TestKilledRunsRepeatNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it kills processes")
	}
	t.Parallel()
	f, g := setupGate(t)
	rooms := manyRooms(150)
	for kill := range 8 {
		cmd := f.command(rooms...)
		g.startUntilHeld(t, cmd, kill)
		require.NoError(t, cmd.Process.Kill())
		require.EqualError(t, cmd.Wait(), "signal: killed")
		f.lapseLease()
		if kill == 4 {
			require.NoError(t, os.Remove(f.ledger))
		}
	}
	require.Less(t, len(f.Records(doolaetest.Notifications)), len(rooms))

	close(g.open)
	g.passes.Store(-1)
	out, err := f.command(rooms...).Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "[150/150]")
	f.requireDone(rooms...)

	f.pass(twoDays)
	require.NoError(t, f.command(rooms...).Run())
	f.requireDone(rooms...)
}

func TestInterruptNamesTheUnfinishedRooms(t *testing.T) {
	t.Parallel()
	f, g := setupGate(t)
	cmd := f.command("-workers", "1", "a", "b", "c")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	g.startUntilHeld(t, cmd, 1)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.EqualError(t, cmd.Wait(), "exit status 1")
	require.Regexp(t, `[23] of 3 rooms failed:\n(  "a": .*\n)?  "b": no notice.*\n  "c": no (bill|notice)`, stderr.String())
	require.Contains(t, stderr.String(), "room=b")

	close(g.open)
	require.NoError(t, f.bill("a", "b", "c"))
	f.requireDone("a", "b", "c")
}

func TestSecondRunWaitsForTheFirst(t *testing.T) {
	f, g := setupGate(t)
	rooms := manyRooms(20)
	first, second := f.command(rooms...), f.command(rooms...)
	g.startUntilHeld(t, first, 0)
	out, err := second.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, second.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "waiting for another run")

	close(g.open)
	require.NoError(t, first.Wait())
	require.NoError(t, second.Wait())
	f.requireDone(rooms...)
	require.Len(t, f.Requests(), 2*len(rooms))
}
