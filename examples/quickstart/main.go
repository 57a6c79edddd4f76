// Quickstart shows what oncekit guarantees, against the fake vendors on loopback
// and a temporary SQLite file. It needs no account:
//
//	go run ./examples/quickstart
//
// Each of its four scenes checks its outcome, and a wrong one exits with status 1.
//
// With -console 127.0.0.1:8080 it then serves the operator's console there, with a
// parked event and a write in doubt to try, until it is interrupted.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	_ "modernc.org/sqlite"
)

const schema = `
CREATE TABLE availability (night text PRIMARY KEY, units integer);
CREATE TABLE products (id text PRIMARY KEY, name text NOT NULL);`

// scene is one demonstration. It returns an error if its outcome is wrong.
type scene func(ctx context.Context, out io.Writer, db *sql.DB) error

func main() {
	address := flag.String("console", "", "a loopback `address`, such as 127.0.0.1:8080, on which to serve the console afterwards")
	flag.Parse()
	err := run(os.Stdout, lostReply, lateCalendar, staleUpdate, repeatedOrder)
	if err == nil && *address != "" {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = withDatabase(ctx, func(db *sql.DB) error { return serveConsole(ctx, os.Stdout, db, *address) })
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, scenes ...scene) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return withDatabase(ctx, func(db *sql.DB) error {
		for _, play := range scenes {
			if err := play(ctx, out, db); err != nil {
				return err
			}
			say(out, "")
		}
		say(out, "All %d outcomes are right.", len(scenes))
		return nil
	})
}

// withDatabase gives use a new SQLite file, and then removes it.
func withDatabase(ctx context.Context, use func(*sql.DB) error) (err error) {
	dir, err := os.MkdirTemp("", "oncekit-quickstart-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	db, err := sql.Open("sqlite", filepath.Join(dir, "quickstart.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return err
	}
	return use(db)
}
