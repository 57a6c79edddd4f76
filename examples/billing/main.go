// Billing bills each room for a month and then notifies it, through a DOOLAE outbox. See README.md.
package main

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/kit"
	_ "modernc.org/sqlite"
)

// notice is a notification's body. It is illustrative: DOOLAE documents no fields.
type notice struct {
	RoomID string       `json:"room_id"`
	Month  doolae.Month `json:"month"`
}

// entry is where a room stands. Its State is "bill" or "notice" while that write is queued, with the
// entry's JSON as its ID, and then "sent". A ledger of JSON lines also has "sending" and "unsent".
type entry struct {
	notice
	State, Refusal string
	Key            int
	At             time.Time `json:",omitzero"`
}

type job struct {
	*doolae.Outbox
	client       *doolae.Client
	assume       string
	out          *log.Logger
	rooms        []string
	ended, tries int
}

var schema = `CREATE TABLE IF NOT EXISTS rooms (month text, room text, entry text, PRIMARY KEY (month, room));`
var firstWait = 200 * time.Millisecond
var errTooOld = errors.New("its notification may have gone out, and is too old to retry: rerun with -assume sent or -assume unsent")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.
	api := doolae.Config{APIKey: os.Getenv("DOOLAE_API_KEY"), BaseURL: os.Getenv("DOOLAE_BASE_URL")}
	if err := run(ctx, os.Args[1:], api, log.New(os.Stdout, "", 0)); err != nil && !errors.Is(err, flag.ErrHelp) {
		log.New(os.Stderr, "billing: ", 0).Fatal(err)
	}
}

func run(ctx context.Context, args []string, api doolae.Config, out *log.Logger) error {
	j, month := &job{out: out}, doolae.Month{}
	flags := flag.NewFlagSet("DOOLAE_API_KEY=... billing -month YYYY-MM -ledger FILE ROOM_ID...", flag.ContinueOnError)
	flags.TextVar(&month, "month", month, "the month to bill, as `YYYY-MM`")
	path := flags.String("ledger", "", "the SQLite `file` that records what was sent")
	workers := flags.Int("workers", 8, "how many requests to make at once")
	flags.StringVar(&j.assume, "assume", "", "settle notifications that are too old to retry, as `sent|unsent`")
	err := flags.Parse(args)
	j.rooms = slices.Compact(slices.Sorted(slices.Values(flags.Args())))
	switch {
	case err != nil || month.IsZero() || *path == "" || len(j.rooms) == 0 || api.APIKey == "":
		return cmp.Or(err, errors.New("usage: "+flags.Name()))
	case *workers < 1 || !slices.Contains([]string{"", "sent", "unsent"}, j.assume):
		return errors.New("-workers must be at least 1, and -assume must be sent or unsent")
	case slices.ContainsFunc(j.rooms, func(id string) bool { return strings.HasPrefix(id, "-") }) && args[len(args)-flags.NArg()-1] != "--":
		return errors.New("put flags before the rooms, and -- before the rooms if an id starts with -")
	}
	lock, db := open(*path+".lock"), open(*path)
	defer func() { _, _ = db.Close(), lock.Close() }()
	if err := j.openLedger(ctx, lock, *path); err != nil {
		return fmt.Errorf("ledger %q: %w", *path, err)
	}
	if j.client, err = doolae.NewClient(api); err == nil {
		j.Outbox, err = doolae.NewOutbox(ctx, doolae.OutboxConfig{
			DB: db, Clock: api.Clock, OnResult: j.onResult, Options: doolae.OutboxOptions{Concurrency: *workers},
			Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: roomForID})),
		})
	}
	if err == nil {
		err = j.Add(ctx, doolae.Account{Name: "billing", Client: j.client})
	}
	for first, more := true, true; err == nil; first = false {
		var failures []error
		for _, room := range j.rooms {
			if err := j.advance(ctx, db, notice{room, month}, first); err != nil {
				failures = append(failures, fmt.Errorf("  %q: %w", room, err))
			}
		}
		if len(failures) == 0 {
			break
		} else if !more {
			return fmt.Errorf("%d of %d rooms failed:\n%w", len(failures), len(j.rooms), errors.Join(failures...))
		}
		time.Sleep(firstWait<<j.tries - firstWait)
		j.tries++ // Each result resets them.
		more = j.Drain(ctx) != nil && ctx.Err() == nil && j.tries < 6
	}
	return err
}

// advance queues what a room needs, and says why it is not done. Only a run's first call retries a refusal.
func (j *job) advance(ctx context.Context, db *sql.DB, n notice, first bool) error {
	e, text, steady := entry{notice: n, State: "bill"}, "", context.WithoutCancel(ctx)
	err := db.QueryRow(schema+`SELECT coalesce(max(entry), '{}') FROM rooms WHERE month = ? AND room = ?`, n.Month.String(), n.RoomID).Scan(&text)
	err = cmp.Or(err, json.Unmarshal([]byte(text), &e))
	writes, _ := j.Lookup(steady, "", text) // If it fails, so does what follows.
	write, tooOld := append(writes, kit.Item{})[0], e.State == "sending" && time.Since(e.At).Abs() > 23*time.Hour
	switch {
	case err != nil, e.State == "sent" && !first:
		return err
	case (write.State == kit.StateInDoubt || tooOld) && j.assume == "":
		return errTooOld
	case write.State == kit.StateInDoubt:
		_, err = j.Resolve(steady, kit.Filter{ID: write.ID}, j.assume == "sent")
	case tooOld:
		e.State = j.assume
	case e.State == "sending": // Only the key that it was sent under can settle it.
		key := doolae.KeyFor("bill-notice", n.RoomID, n.Month.String(), fmt.Sprint(e.Key))
		if _, err = j.client.Notifications.Create(ctx, n, doolae.WithKey(key)); errors.Is(err, doolae.ErrNoWork) {
			e.State, err = "unsent", nil
		} else {
			e.State = "sent"
		}
	case e.Refusal != "" && first:
		e.Refusal, e.Key = "", e.Key+1
	case e.Refusal != "" || write.State != "":
		return fmt.Errorf("no %s: %s", e.State, cmp.Or(e.Refusal, write.Reason, "it was not sent"))
	}
	if err == nil {
		err = j.Tx(steady, func(ctx context.Context, tx *sql.Tx) error { return j.put(ctx, tx, e) })
	}
	if err == nil && e.State != "sent" {
		return fmt.Errorf("no %s yet", e.State)
	}
	return err
}

func (j *job) onResult(ctx context.Context, tx *sql.Tx, r doolae.Result) error {
	var e entry
	err := json.Unmarshal([]byte(r.ID), &e)
	j.tries = 0
	switch refusal, refused := errors.AsType[*doolae.Error](r.Err); {
	case !refused || errors.Is(refusal, doolae.ErrResourceExists):
		e = entry{notice: e.notice, State: map[string]string{"bill": "notice", "notice": "sent"}[e.State]}
	case refusal.Replayed: // It was stored for a run whose ledger is lost, which went on to the next key.
		e.Key++
	default:
		e.Refusal = refusal.Error()
	}
	return cmp.Or(err, j.put(ctx, tx, e))
}

// put records an entry, and queues its write if it has one.
func (j *job) put(ctx context.Context, tx *sql.Tx, e entry) error {
	call := doolae.CreateNotification(e.notice)
	switch e.State {
	case "bill":
		call = doolae.CreateBill(doolae.BillParams{RoomID: e.RoomID, Month: e.Month})
	case "unsent":
		e = entry{notice: e.notice, State: "notice"}
	case "sent":
		j.ended++
		j.out.Printf("[%d/%d] %q: billed and notified", j.ended, len(j.rooms), e.RoomID)
	}
	text, _ := json.Marshal(e)
	if _, err := tx.Exec(`REPLACE INTO rooms VALUES (?, ?, ?)`, e.Month.String(), e.RoomID, string(text)); err != nil || e.State == "sent" || e.Refusal != "" {
		return err
	}
	err := j.Queue(ctx, tx, doolae.Write{Account: "billing", ID: string(text), Call: call})
	return cmp.Or(errors.Unwrap(err), err) // The cause alone, as the ID means nothing to the operator.
}

// roomForID makes the outbox's log name a write by its room.
func roomForID(_ []string, a slog.Attr) slog.Attr {
	var e entry
	if a.Key == "id" && json.Unmarshal([]byte(a.Value.String()), &e) == nil {
		return slog.String("room", e.RoomID)
	}
	return a
}

// openLedger waits for any other run. It then turns a ledger of JSON lines into SQLite, in one rename.
func (j *job) openLedger(ctx context.Context, lock *sql.DB, path string) error {
	_, err := lock.ExecContext(ctx, `BEGIN IMMEDIATE`) // It ends with the process, even a killed one.
	for say := j.out.Print; err != nil && strings.Contains(err.Error(), "database is locked"); say = func(...any) {} {
		say("waiting for another run to release the ledger")
		_, err = lock.ExecContext(ctx, `PRAGMA busy_timeout = 100; BEGIN IMMEDIATE`)
	}
	data, _ := os.ReadFile(path) //nolint:gosec // The operator names it. If it cannot be read, SQLite fails too.
	if err != nil || len(data) == 0 || bytes.HasPrefix(data, []byte("SQLite format 3")) {
		return err
	}
	entries := []entry{}
	for i, line := range slices.Collect(bytes.Lines(data)) {
		var e entry
		err := json.Unmarshal(line, &e)
		torn := err != nil && !bytes.HasSuffix(line, []byte("\n")) && (i > 0 || line[0] == '{' || line[0] == 0)
		if err == nil && e.RoomID != "" && !e.Month.IsZero() && slices.Contains([]string{"sending", "sent", "unsent"}, e.State) {
			entries = append(entries, e)
		} else if !torn && len(bytes.TrimSpace(line)) > 0 {
			return fmt.Errorf("line %d is not a ledger entry", i+1)
		}
	}
	list, _ := json.Marshal(entries)
	staged := open(path + ".new")
	_, err = staged.Exec(schema+`REPLACE INTO rooms SELECT value->>'month', value->>'room_id', value FROM json_each(?) ORDER BY key`, string(list))
	if err := errors.Join(err, staged.Close(), os.Chmod(path+".new", 0o600)); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func open(path string) *sql.DB {
	db, _ := sql.Open("sqlite", "file:"+url.PathEscape(path)) // It fails only for an unknown driver.
	return db
}
