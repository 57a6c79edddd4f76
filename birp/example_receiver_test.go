package birp_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
)

// exampleDB returns a new SQLite database, and the function that removes it.
func exampleDB() (*sql.DB, func()) {
	dir, err := os.MkdirTemp("", "example")
	exampleCheck(err)
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
	exampleCheck(err)
	_, err = db.Exec(`CREATE TABLE products (account text, id text, name text, PRIMARY KEY (account, id))`)
	exampleCheck(err)
	return db, func() {
		exampleCheck(db.Close())
		exampleCheck(os.RemoveAll(dir))
	}
}

func printProducts(db *sql.DB) {
	var names string
	exampleCheck(db.QueryRow(`SELECT group_concat(name, ', ' ORDER BY id) FROM products`).Scan(&names))
	fmt.Println(names)
}

func saveProduct(ctx context.Context, tx *sql.Tx, r birp.Record[Product]) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO products VALUES ($1, $2, $3)
		ON CONFLICT (account, id) DO UPDATE SET name = excluded.name`, r.Account, r.ID, r.Data.Name)
	return err
}

func removeProduct(ctx context.Context, tx *sql.Tx, d birp.Deletion) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM products WHERE account = $1 AND id = $2`, d.Account, d.ID)
	return err
}

var records = map[birp.Resource]birp.RecordHandlers{birp.Product: birp.HandleRecords(saveProduct, removeProduct)}

// Events arrive repeated and in any order. The table ends equal to BIRP's.
func ExampleReceiver() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()

	receiver, err := birp.NewReceiver(ctx, birp.ReceiverConfig{DB: db, Records: records})
	exampleCheck(err)
	hook, err := receiver.Add(ctx, birp.Account{Name: "shop", Client: client, Secrets: []string{fake.Secret}})
	exampleCheck(err)
	endpoint := httptest.NewServer(hook)
	defer endpoint.Close()

	fake.Flush()
	exampleCheck(fake.Put("product", "p1", map[string]string{"name": "Green tea"}))
	exampleCheck(fake.Delete("product", "p2"))
	exampleCheck(fake.DeliverWith(ctx, endpoint.URL, birptest.Chaos{Seed: 1, Repeat: 0.5, Shuffle: true}))
	exampleCheck(receiver.Drain(ctx))

	printProducts(db)
	// Output: Green tea
}

// A shop holds two products from an import. One has since been deleted.
func ExampleReceiver_Adopt() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	_, err := db.Exec(`INSERT INTO products VALUES ('shop', 'p0', 'Cocoa'), ('shop', 'p1', 'Tea')`)
	exampleCheck(err)
	receiver, err := birp.NewReceiver(ctx, birp.ReceiverConfig{DB: db, Records: records})
	exampleCheck(err)
	_, err = receiver.Add(ctx, birp.Account{Name: "shop", Client: client, Secrets: []string{fake.Secret}})
	exampleCheck(err)
	imported := time.Now().Add(-time.Hour)

	held := map[string]time.Time{"p0": imported, "p1": imported} // each id's updated_at
	err = receiver.Adopt(ctx, "shop", birp.Product, held)

	exampleCheck(err)
	exampleCheck(receiver.Reconcile(ctx, "shop", birp.ReconcileOptions{})) // Run does these two by itself.
	exampleCheck(receiver.Drain(ctx))
	printProducts(db)
	// Output: Tea, Coffee
}

// A confirmed order sends one DOOLAE notification, however often it is delivered.
func ExampleReceiverConfig_after() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	fakeRooms := doolaetest.NewServer(doolaetest.Config{})
	defer fakeRooms.Close()
	rooms, err := doolae.NewClient(doolae.Config{APIKey: fakeRooms.APIKey, BaseURL: fakeRooms.URL})
	exampleCheck(err)

	receiver, err := birp.NewReceiver(ctx, birp.ReceiverConfig{
		DB: db,
		After: func(ctx context.Context, e birp.Event) error {
			if e.Type != "order.confirmed" {
				return nil
			}
			key := doolae.KeyFor("order-confirmed", e.Account, e.ID)
			_, err := rooms.Notifications.Create(ctx, map[string]string{"order": e.RecordID}, doolae.WithKey(key))
			return err
		},
	})

	exampleCheck(err)
	hook, err := receiver.Add(ctx, birp.Account{Name: "shop", Client: client, Secrets: []string{fake.Secret}})
	exampleCheck(err)
	exampleCheck(fake.Put("order", "o1", nil))
	exampleCheck(fake.Step("order", "o1", "confirmed"))
	for range 3 {
		for _, event := range fake.Events() {
			hook.ServeHTTP(httptest.NewRecorder(), fake.Webhook(event))
		}
		exampleCheck(receiver.Drain(ctx))
	}
	fmt.Println(len(fakeRooms.Records(doolaetest.Notifications)))
	// Output: 1
}
