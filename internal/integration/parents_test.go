package integration

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
)

var importSize = flag.Int("import", 1000, "how many records the first import has")

// catalogue holds four resources in tables of their own, whose rows refer to a parent.
type catalogue struct {
	*shop
	failures atomic.Int32
}

type childRecord struct {
	Parent *string `json:"parent"`
}

// parents has the table that each resource's rows refer to.
var parents = [][2]string{{"category", ""}, {"product", "category"}, {"stock_level", "product"}, {"order", "product"}}

func newCatalogue(w *world, foreignKeys bool, order ...birp.Resource) *catalogue {
	c := &catalogue{shop: new(newShopWith(w, birptest.Config{PageSize: 100}))}
	exec := func(ctx context.Context, tx *sql.Tx, query string, args ...any) error {
		_, err := tx.ExecContext(ctx, query, args...)
		if err != nil {
			c.failures.Add(1)
		}
		return err
	}
	handlers := birp.HandleRecords(func(ctx context.Context, tx *sql.Tx, r birp.Record[childRecord]) error {
		return exec(ctx, tx, `INSERT INTO "`+string(r.Resource)+`" VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET parent = $2`, r.ID, r.Data.Parent)
	}, func(ctx context.Context, tx *sql.Tx, d birp.Deletion) error {
		return exec(ctx, tx, `DELETE FROM "`+string(d.Resource)+`" WHERE id = $1`, d.ID)
	})
	records := map[birp.Resource]birp.RecordHandlers{}
	for _, pair := range parents {
		reference := ""
		if foreignKeys && pair[1] != "" {
			reference = "REFERENCES " + pair[1]
		}
		w.exec(fmt.Sprintf(`CREATE TABLE %q (id text PRIMARY KEY, parent text %s)`, pair[0], reference))
		records[birp.Resource(pair[0])] = handlers
	}
	if !w.d.IsPostgres() {
		w.d.Source += "?_pragma=foreign_keys(1)"
	}
	var err error
	c.Receiver, err = birp.NewReceiver(w.t.Context(), birp.ReceiverConfig{DB: w.pool(), Clock: w.clock, Logger: w.logger(), Records: records, Order: order})
	require.NoError(w.t, err)
	c.hook, err = c.Add(w.t.Context(), birp.Account{Name: "a", Client: c.client, Secrets: []string{secret}, NoCatchUp: true})
	require.NoError(w.t, err)
	return c
}

// fill makes n records of each resource. The first children have the last parents.
func (c *catalogue) fill(n int) {
	for _, pair := range parents {
		require.NoError(c.w.t, c.vendor.Seed(pair[0], n, func(i int) (string, any) {
			if pair[1] == "" {
				return fmt.Sprint(i), nil
			}
			return fmt.Sprint(i), childRecord{new(fmt.Sprint(n - 1 - i))}
		}))
	}
}

func (c *catalogue) rows() string {
	return c.w.column(`SELECT (SELECT count(*) FROM category) + (SELECT count(*) FROM product) +
		(SELECT count(*) FROM stock_level) + (SELECT count(*) FROM "order")`)[0]
}

// With -import=20000 -v, it gives the times with foreign keys and without.
func TestImportSavesParentsFirstAndRemovesThemLast(t *testing.T) {
	for _, foreignKeys := range []bool{false, true} {
		t.Run(fmt.Sprint("foreign keys ", foreignKeys), func(t *testing.T) {
			eachWorld(t, func(t *testing.T, w *world) {
				c, n := newCatalogue(w, foreignKeys), *importSize/4
				c.fill(n)
				began := time.Now()
				stop := w.run(c)
				tick := func(birp.ReconcileProgress) { w.clock.Advance(time.Millisecond) } // The queue is in order of time.
				require.NoError(t, c.Reconcile(t.Context(), "a", birp.ReconcileOptions{Progress: tick}))
				stop()
				w.drain(c)
				t.Logf("%d records in %v", 4*n, time.Since(began))
				require.Equal(t, fmt.Sprint(4*n), c.rows())

				for i := range 20 {
					c.remove("category", fmt.Sprint(i))
					c.remove("product", fmt.Sprint(n-1-i))
					c.remove("stock_level", fmt.Sprint(i))
					c.remove("order", fmt.Sprint(i))
				}
				c.reconcile(birp.ReconcileOptions{Full: true, Progress: tick})
				require.Equal(t, fmt.Sprint(4*(n-20)), c.rows())
				require.Zero(t, c.failures.Load())
			})
		})
	}
}

func TestCallersOrderOfResourcesComesFirst(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := newCatalogue(w, false, birp.Order, birp.Product)
		c.reconcile(full)
		var paths []string
		for _, request := range c.vendor.Requests() {
			paths = append(paths, request.Path)
		}
		require.Equal(t, []string{"/orders", "/products", "/categories", "/stock-levels"}, paths)

		_, err := birp.NewReceiver(t.Context(), birp.ReceiverConfig{DB: w.pool(), OnStep: noteStep, Order: []birp.Resource{"goods"}})
		require.ErrorContains(t, err, `"goods"`)
	})
}

func TestChildThatComesBeforeItsParentAppliesOnceTheParentHas(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := newCatalogue(w, true)
		parent := c.change(func() error { return c.vendor.Put("category", "c1", nil) })
		c.deliver(c.change(func() error { return c.vendor.Put("product", "p1", childRecord{new("c1")}) }))
		for range 20 {
			require.Error(t, w.tryDrain(c))
		}
		c.deliver(parent)
		_ = w.tryDrain(c) // The child may be tried first.
		w.drain(c)
		require.Equal(t, "2", c.rows())
		require.Empty(t, w.parked(c))
	})
}

func TestParkedEventIsClearedOnceAReconcileHasRepairedItsRecord(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		base := newShop(w)
		cfg := birp.ReceiverConfig{Options: birp.ReceiverOptions{MaxAttempts: 1}, OnStep: func(context.Context, *sql.Tx, birp.Event) error { return errBroken }}
		s := base.replica(cfg, nil)
		w.exec(`ALTER TABLE held RENAME TO away`)
		s.deliver(s.put("product", "same", 1), s.put("product", "newer", 1), s.put("stock_level", "s1", 1), s.put("order", "o1", 1))
		s.deliver(s.change(func() error { return s.vendor.Step("order", "o1", "confirmed") }))
		require.Error(t, w.tryDrain(s))
		require.Len(t, w.parked(s), 5)

		w.exec(`ALTER TABLE away RENAME TO held`)
		s.put("product", "newer", 2)
		s.put("stock_level", "s1", 2)
		s.reconcile(full)
		require.Equal(t, s.truth(), w.held())
		w.run(s)
		eventually(t, 1, func() int {
			w.clock.Advance(time.Minute)
			return len(w.parked(s))
		})
		require.Contains(t, string(w.parked(s)[0].Body), "order.confirmed", "a step is still owed")
	})
}
