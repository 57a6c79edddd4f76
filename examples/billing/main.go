//go:build unix

// Billing is a month-end job for DOOLAE. For each room it creates the month's
// bill and then sends one notification. Killed and rerun, it repeats nothing.
//
//	DOOLAE_API_KEY=... billing -month 2026-10 -ledger FILE ROOM_ID...
//
// DOOLAE_BASE_URL is optional. The notification's body, room_id and month, is
// illustrative: DOOLAE documents no fields, so put your own in [notice].
//
// It works on 8 rooms at once (-workers), and prints a line as each ends. It exits
// with status 1 and names the rooms that failed; rerun the same command to finish
// them. SIGINT or SIGTERM starts no more rooms, and gives those under way 3 seconds.
//
// # What stops a repeat
//
// A bill: DOOLAE allows one for a room and month, so one that exists counts as
// done, whoever made it. A room is notified only once it has its bill.
//
// A notification: the ledger, for as long as you keep it. Without the ledger, the
// idempotency keys do, for 24 hours from the first attempt to notify that room.
// A room that DOOLAE refused can be fixed and rerun at once.
//
// # The ledger
//
// It is a file of JSON lines, synced before and after each notification. One file
// serves every month of one account. It is locked with flock, so billing needs
// Unix, and a second run waits for the first. A last line that a crash cut short
// is dropped. Any other damage stops the job before it sends anything.
//
// # A notification in doubt
//
// If a run ends without learning whether a notification went out, a rerun settles
// it under the same key. DOOLAE keeps a key for 24 hours, so after 23 the job no
// longer tries, and fails that room. Find out whether it was notified, and say so:
//
//	billing -month 2026-10 -ledger FILE -assume sent ROOM_ID
//	billing -month 2026-10 -ledger FILE -assume unsent ROOM_ID
//
// The first records it as done, and the second sends it. Neither affects a room
// that is not in such doubt.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/oncekit/oncekit/doolae"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.
	api := doolae.Config{APIKey: os.Getenv("DOOLAE_API_KEY"), BaseURL: os.Getenv("DOOLAE_BASE_URL")}
	if err := run(ctx, os.Args[1:], api, log.New(os.Stdout, "", 0)); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "billing:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, api doolae.Config, progress *log.Logger) error {
	opts, err := parseOptions(args)
	if err != nil {
		return err
	}
	if api.APIKey == "" {
		return errors.New("DOOLAE_API_KEY is not set")
	}
	client, err := doolae.NewClient(api)
	if err != nil {
		return err
	}
	book, err := openLedger(ctx, opts.ledgerPath, progress)
	if err != nil {
		return fmt.Errorf("ledger %q: %w", opts.ledgerPath, err)
	}
	j := job{options: opts, client: client, ledger: book, progress: progress}
	return errors.Join(j.run(ctx), book.close())
}

type options struct {
	month      doolae.Month
	ledgerPath string
	workers    int
	assume     state
	// rooms has no repeats.
	rooms []string
}

func parseOptions(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("billing -month YYYY-MM -ledger FILE ROOM_ID...", flag.ContinueOnError)
	flags.TextVar(&o.month, "month", doolae.Month{}, "the month to bill, as `YYYY-MM`")
	flags.StringVar(&o.ledgerPath, "ledger", "", "the `file` that records what was sent")
	flags.IntVar(&o.workers, "workers", 8, "how many rooms to work on at once")
	flags.StringVar((*string)(&o.assume), "assume", "", "settle notifications that are too old to retry, as `sent|unsent`")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.rooms = slices.Compact(slices.Sorted(slices.Values(flags.Args())))
	likeFlag := func(room string) bool { return strings.HasPrefix(room, "-") }
	switch {
	case o.month.IsZero() || o.ledgerPath == "" || len(o.rooms) == 0:
		return o, errors.New("usage: " + flags.Name())
	case o.workers < 1:
		return o, errors.New("-workers must be at least 1")
	case o.assume != "" && o.assume != sent && o.assume != unsent:
		return o, errors.New("-assume must be sent or unsent")
	case slices.ContainsFunc(o.rooms, likeFlag) && args[len(args)-flags.NArg()-1] != "--":
		return o, errors.New("put flags before the rooms, and -- before the rooms if an id starts with -")
	}
	return o, nil
}
