package main

import (
	"context"
	"database/sql"
	"encoding/json"
)

// handWritten is the receiver that a team would write for itself: it dedupes,
// orders by night and applies in one transaction, before it answers.
type handWritten struct {
	*mirror
	see, mark *sql.Stmt
}

// raiseMark changes no row if something newer covers the night. It is the least
// work for the windows of one night that this peer is given.
const raiseMark = `INSERT INTO marks (property, type, night, sequence) VALUES ($1, $2, $3, $4)
	ON CONFLICT (property, type, night) DO UPDATE SET sequence = excluded.sequence WHERE marks.sequence < excluded.sequence`

func newHandWritten(ctx context.Context, d *database) (h handWritten, err error) {
	if h.mirror, err = newMirror(ctx, d); err != nil {
		return h, err
	}
	if _, err := d.ExecContext(ctx, `CREATE TABLE seen (sequence integer PRIMARY KEY, event_id text NOT NULL);
		CREATE TABLE marks (property bigint, type text, night text, sequence bigint NOT NULL, PRIMARY KEY (property, type, night))`+
		either(d.engine, "", " WITHOUT ROWID")); err != nil {
		return h, err
	}
	if h.see, err = d.PrepareContext(ctx, `INSERT INTO seen (sequence, event_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`); err != nil {
		return h, err
	}
	h.mark, err = d.PrepareContext(ctx, raiseMark)
	return h, err
}

func (h handWritten) handle(ctx context.Context, body []byte) error {
	var event peerEvent[peerAvailability]
	if err := json.Unmarshal(body, &event); err != nil {
		return err
	}
	// With no cancellation to watch, the drivers start no goroutine for a statement.
	ctx = context.WithoutCancel(ctx)
	return inTx(ctx, h.db, func(tx *sql.Tx) error {
		if fresh, err := changes(ctx, tx, h.see, event.Sequence, event.ID); !fresh {
			return err
		}
		nights := event.Data.Dates[:0]
		for _, night := range event.Data.Dates {
			if newest, err := changes(ctx, tx, h.mark, event.Property.ID, event.Type, night.Date, event.Sequence); err != nil {
				return err
			} else if newest {
				nights = append(nights, night)
			}
		}
		if len(nights) == 0 {
			return nil
		}
		return h.save(ctx, tx, event.change(nights))
	})
}

// changes runs stmt, and reports whether it changed a row.
func changes(ctx context.Context, tx *sql.Tx, stmt *sql.Stmt, args ...any) (bool, error) {
	result, err := tx.StmtContext(ctx, stmt).ExecContext(ctx, args...) //nolint:sqlclosecheck // It closes with tx.
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}
