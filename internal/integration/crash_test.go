package integration

import (
	"context"
	"database/sql"
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
	"github.com/oncekit/oncekit/internal/testdb"
)

const (
	childVariable = "ONCEKIT_TEST_CHILD"
	killed        = 42
)

type child struct {
	Database testdb.Database
	Now      time.Time
	// InAfter moves the fatal step from the handler to After.
	InAfter bool
}

// runChild drains the database, and dies at the event e3.
func runChild() {
	var c child
	must(json.Unmarshal([]byte(os.Getenv(childVariable)), &c))
	db, err := sql.Open(c.Database.Driver, c.Database.Source)
	must(err)
	die := func(e doorloom.Event, inAfter bool) {
		if e.Meta().ID == "e3" && inAfter == c.InAfter {
			os.Exit(killed)
		}
	}
	ctx := context.Background()
	r, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{
		DB: db, Clock: doorloomtest.NewClock(c.Now),
		OnBooking: func(ctx context.Context, tx *sql.Tx, e doorloom.BookingChanged) error {
			defer die(e, false)
			return addEffect(ctx, tx, e.Meta().ID)
		},
		After: func(_ context.Context, e doorloom.Event) error {
			die(e, true)
			return nil
		},
	})
	must(err)
	_, err = r.Add(ctx, doorloom.Account{Name: "a", Secrets: []string{secret}, NoCatchUp: true})
	must(err)
	log.Print(r.Drain(ctx))
	os.Exit(0)
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func TestEventThatKillsTheProcessIsParkedAndItsNeighboursAreNot(t *testing.T) {
	for name, inAfter := range map[string]bool{"in the handler": false, "in After": true} {
		t.Run(name, func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				b := w.bookings(doorloom.ReceiverConfig{})
				want := b.deliverRange(1, 9)
				deaths := 0
				for ; deaths < 12; deaths++ {
					w.clock.Advance(time.Minute)
					w.endLeases()
					settings, err := json.Marshal(child{w.d, w.clock.Now(), inAfter})
					require.NoError(t, err)
					process := exec.CommandContext(t.Context(), os.Args[0]) //nolint:gosec // It is this test's own binary.
					process.Env = append(os.Environ(), childVariable+"="+string(settings))
					output, err := process.CombinedOutput()
					if err == nil {
						break
					}
					require.Equal(t, killed, process.ProcessState.ExitCode(), string(output))
				}
				require.GreaterOrEqual(t, deaths, 5)
				parked := w.parked(b)
				require.Len(t, parked, 1)
				require.Equal(t, "e3", parked[0].EventID)
				require.Contains(t, parked[0].Reason, "process died")
				if !inAfter {
					want = append(want[:2], want[3:]...)
				}
				require.Equal(t, want, w.effects())
				require.Zero(t, w.stats(b).Pending)
			})
		})
	}
}

func TestDeathsDuringAReadAreNotCountedAgainstTheEvent(t *testing.T) {
	eachShop(t, func(t *testing.T, w *world, s *shop) {
		s.deliver(s.put("stock_level", "s1", 1))
		w.exec(`UPDATE oncekit_queue SET owner = 2, state = 2, due = 0`) // as a dead process leaves it
		paused, resume := s.pauseReply()
		w.run(s)
		<-paused
		require.Equal(t, []string{"1"}, w.column(`SELECT crashes FROM oncekit_queue`), "only the death that it was held at")
		resume()
		eventually(t, s.truth(), w.held)
	})
}
