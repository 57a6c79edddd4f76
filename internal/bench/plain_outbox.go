package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
)

const plainName = "plain outbox"

// A plainOutbox is the least that an outbox can be, and stands in for oagudo/outbox. Queueing is
// one insert. One loop reads a page, sends each write in turn, and deletes the page. It refuses
// no duplicate, and after a crash it commits a page's results again.
type plainOutbox struct{ *database }

type plainWrite struct {
	id      string
	payload []byte
}

func newPlainOutbox(ctx context.Context, d *database) (plainOutbox, error) {
	_, err := d.ExecContext(ctx, fmt.Sprintf(`CREATE TABLE plain_outbox (
			id %s PRIMARY KEY, created %[2]s NOT NULL, due %[2]s NOT NULL, attempts integer NOT NULL, payload %s NOT NULL);
		CREATE INDEX plain_outbox_created ON plain_outbox (created)`,
		either(d.engine, "uuid", "text"), either(d.engine, "timestamptz", "datetime"), either(d.engine, "bytea", "blob")))
	return plainOutbox{d}, err
}

func (p plainOutbox) queue(ctx context.Context, numbers ...int) error {
	return inTx(ctx, p.DB, func(tx *sql.Tx) error {
		for _, n := range numbers {
			payload, err := json.Marshal(numberedBill(n).Bill)
			if err != nil {
				return err
			}
			now := time.Now().UTC()
			if _, err := tx.ExecContext(ctx, `INSERT INTO plain_outbox (id, created, due, attempts, payload) VALUES ($1, $2, $3, 0, $4)`,
				uuid.NewString(), now, now, payload); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p plainOutbox) expectQueued(ctx context.Context, want int) error {
	return p.expectCount(ctx, "queued writes", want, `SELECT count(*) FROM plain_outbox`)
}

// drain sends all that is queued, with no pause between pages.
func (p plainOutbox) drain(ctx context.Context, m *mirror, vendor *billVendor) error {
	// With no cancellation to watch, the drivers start no goroutine for a statement.
	ctx = context.WithoutCancel(ctx)
	for {
		page, err := p.readPage(ctx)
		if err != nil || len(page) == 0 {
			return err
		}
		ids := make([]string, len(page))
		for i, w := range page {
			c, err := vendor.post(ctx, w.id, w.payload)
			if err != nil {
				return err
			}
			if err := m.saveAlone(ctx, c); err != nil {
				return err
			}
			ids[i] = w.id
		}
		if _, err := p.ExecContext(ctx, `DELETE FROM plain_outbox WHERE id IN ('`+strings.Join(ids, `','`)+`')`); err != nil {
			return err
		}
	}
}

func (p plainOutbox) readPage(ctx context.Context) (page []plainWrite, err error) {
	rows, err := p.QueryContext(ctx, `SELECT id, payload FROM plain_outbox WHERE due <= $1 ORDER BY created LIMIT 100`, time.Now().UTC())
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var w plainWrite
		if err := rows.Scan(&w.id, &w.payload); err != nil {
			return nil, err
		}
		page = append(page, w)
	}
	return page, rows.Err()
}
