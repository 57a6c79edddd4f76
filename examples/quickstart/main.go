// Quickstart shows what oncekit guarantees, against the fake vendors on loopback
// and a temporary SQLite file. It needs no account:
//
//	go run ./examples/quickstart
//
// Each of its four scenes checks its outcome, and a wrong one exits with status 1.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"
)

const schema = `
CREATE TABLE availability (night text PRIMARY KEY, units integer);
CREATE TABLE products (id text PRIMARY KEY, name text NOT NULL);`

// scene is one demonstration. It returns an error if its outcome is wrong.
type scene func(ctx context.Context, out io.Writer, db *sql.DB) error

func main() {
	if err := run(os.Stdout, lostReply, lateCalendar, staleUpdate, repeatedOrder); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, scenes ...scene) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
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

	for _, play := range scenes {
		if err := play(ctx, out, db); err != nil {
			return err
		}
		say(out, "")
	}
	say(out, "All %d outcomes are right.", len(scenes))
	return nil
}
