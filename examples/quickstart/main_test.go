package main

import (
	"context"
	"database/sql"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func Example() {
	main()
	// Output:
	// 1. DOOLAE creates a bill, and the connection drops before the reply.
	//    The client retried under the same key, and got bill_1.
	//    ok  requests sent: 2
	//    ok  the reply was a replay: true
	//    ok  bills at DOOLAE: 1
	//
	// 2. Doorloom's availability events arrive newest first.
	//    Sequence 3 applies to 2026-11-01 through 2026-11-30.
	//    Sequence 2 applies to 2026-10-10 through 2026-10-12.
	//    Sequence 1 applies to 2026-10-01 through 2026-10-09.
	//    Sequence 1 applies to 2026-10-13 through 2026-10-31.
	//    ok  nights held: 61
	//    ok  the calendar equals Doorloom's: true
	//
	// 3. BIRP renames a product twice, and the older update arrives last.
	//    ok  stale events skipped: 1
	//    ok  name held: Jasmine tea
	//
	// 4. BIRP delivers order.confirmed three times, and a DOOLAE reply is lost.
	//    The handler queued a notification in its own transaction.
	//    ok  the outbox's first try failed: true
	//    ok  notifications at DOOLAE: 1
	//
	// All 4 outcomes are right.
}

func TestWrongOutcomeFailsTheRunAndLeavesNoFile(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	addStrayNight := func(ctx context.Context, _ io.Writer, db *sql.DB) error {
		_, err := db.ExecContext(ctx, `INSERT INTO availability VALUES ('2026-12-01', 1)`)
		return err
	}
	var out strings.Builder

	err := run(&out, addStrayNight, lateCalendar)

	require.ErrorContains(t, err, "the calendar equals Doorloom's: got false, want true")
	require.NotContains(t, out.String(), "outcomes are right")
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	require.Empty(t, left)
}
