package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/oncekit/oncekit/birp"
)

func importJobs(s settings) (jobs []job) {
	const n = 20_000
	for _, e := range s.engines() {
		jobs = append(jobs, job{rounds: s.pick(3, 1), cold: true, rows: []row{compare("import/"+e.name+"/foreign-keys", target{within, 1.5},
			e.on(ours, n, poolSize, importing{foreignKeys: true}.run), e.on("no foreign keys", n, poolSize, importing{}.run))}})
	}
	return jobs
}

// importing is the first reconcile of a catalogue, with a table for each resource.
type importing struct{ foreignKeys bool }

// A table holds one resource. The ids of all tables together are 1 to n.
type table struct {
	resource   birp.Resource
	name, path string
	// Its ids follow after, and there are size of them.
	after, size int
	parent      *table
}

// catalogue has products in categories, and stock levels and orders of products.
func catalogue(n int) []*table {
	categories := &table{birp.Category, "categories", "/categories", 0, n / 200, nil}
	products := &table{birp.Product, "products", "/products", n / 200, n/10 - n/200, categories}
	levels := &table{birp.StockLevel, "stock_levels", "/stock-levels", n / 10, (n - n/10) / 2, products}
	orders := &table{birp.Order, "orders", "/orders", levels.after + levels.size, n - levels.after - levels.size, products}
	return []*table{categories, products, levels, orders}
}

// child is the caller's own type for a record of any of the tables.
type child struct {
	ID     int64 `json:"id"`
	Parent int64 `json:"parent_id"`
}

func (t *table) appendRecord(page []byte, n int) []byte {
	parent := 0
	if t.parent != nil {
		parent = t.parent.after + 1 + n%t.parent.size
	}
	return fmt.Appendf(page, `{"id":%d,"parent_id":%d,"name":"No. %d of %s","updated_at":"%s"}`, t.after+n, parent, n, t.name, birpTime)
}

// create makes the table, and returns handlers that insert into it. A record that came twice would fail.
func (i importing) create(ctx context.Context, d *database, t *table, m *mirror) (handlers birp.RecordHandlers, err error) {
	references := ""
	if i.foreignKeys && t.parent != nil {
		references = " REFERENCES " + t.parent.name
	}
	if _, err := d.ExecContext(ctx, `CREATE TABLE `+t.name+` (id integer PRIMARY KEY, parent integer NOT NULL`+references+`)`); err != nil {
		return handlers, err
	}
	insert := `INSERT INTO ` + t.name + ` (id, parent) VALUES ($1, $2)` //nolint:gosec // The name is one of the catalogue's.
	if references != "" {
		if _, err := d.ExecContext(ctx, insert, 0, 0); err == nil {
			return handlers, errors.New("foreign keys are not enforced")
		}
	}
	return birp.HandleRecords(func(ctx context.Context, tx *sql.Tx, r birp.Record[child]) error {
		m.enter()
		_, err := tx.ExecContext(ctx, insert, r.Data.ID, r.Data.Parent)
		return err
	}, refuseDeletion), nil
}

func (i importing) run(ctx context.Context, d *database, n int) (got sample, err error) {
	app, api := birpApp{mirror: &mirror{db: d.DB}}, http.NewServeMux()
	records := map[birp.Resource]birp.RecordHandlers{}
	var selects []string
	for _, t := range catalogue(n) {
		if records[t.resource], err = i.create(ctx, d, t, app.mirror); err != nil {
			return nil, err
		}
		api.Handle(t.path, recordListing(t.path, t.size, t.appendRecord))
		selects = append(selects, `SELECT 1 AS applied, id AS checksum FROM `+t.name)
	}
	if _, err := d.ExecContext(ctx, `CREATE VIEW mirror AS `+strings.Join(selects, ` UNION ALL `)); err != nil {
		return nil, err
	}
	if err := connectBIRP(ctx, d, &app, records, api); err != nil {
		return nil, err
	}
	return app.apply(ctx, timed, n, tallyOf(0, n, 1), func(ctx context.Context) error {
		return app.runner.Reconcile(ctx, account, birp.ReconcileOptions{})
	})
}
