package birp_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/oncekit/oncekit/birp"
)

// searchIndex stands for a store outside the database.
type searchIndex struct{ products sync.Map }

func (s *searchIndex) Put(_ context.Context, id string, product Product) error {
	s.products.Store(id, product)
	return nil
}

func (s *searchIndex) Delete(_ context.Context, id string) error {
	s.products.Delete(id)
	return nil
}

// A search index gets the products of the first import, which have no events.
func ExampleReceiverConfig_afterChange() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	var index searchIndex

	receiver, err := birp.NewReceiver(ctx, birp.ReceiverConfig{
		DB: db, Records: records,
		AfterChange: func(ctx context.Context, c birp.Change) error {
			if c.Removed {
				return index.Delete(ctx, c.ID)
			}
			var product Product
			if err := c.Decode(&product); err != nil {
				return err
			}
			return index.Put(ctx, c.ID, product)
		},
	})

	exampleCheck(err)
	_, err = receiver.Add(ctx, birp.Account{Name: "shop", Client: client, Secrets: []string{fake.Secret}})
	exampleCheck(err)
	exampleCheck(receiver.Reconcile(ctx, "shop", birp.ReconcileOptions{})) // Run does these two by itself.
	exampleCheck(receiver.Drain(ctx))
	fmt.Println(index.products.Load("p2"))
	// Output: {p2 Coffee} true
}

// Plan shows what a first import would do, and Rebuild refills a table that was emptied.
func ExampleReceiver_Plan() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	db, remove := exampleDB()
	defer remove()
	receiver, err := birp.NewReceiver(ctx, birp.ReceiverConfig{DB: db, Records: records})
	exampleCheck(err)
	_, err = receiver.Add(ctx, birp.Account{Name: "shop", Client: client, Secrets: []string{fake.Secret}})
	exampleCheck(err)

	for change, err := range receiver.Plan(ctx, "shop", birp.ReconcileOptions{Full: true}) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(change.Resource, change.ID, "removed:", change.Removed)
	}

	exampleCheck(receiver.Reconcile(ctx, "shop", birp.ReconcileOptions{Full: true}))
	exampleCheck(receiver.Drain(ctx))
	_, err = db.Exec(`DELETE FROM products`)
	exampleCheck(err)

	err = receiver.Rebuild(ctx, "shop", birp.Product)

	exampleCheck(err)
	exampleCheck(receiver.Drain(ctx))
	printProducts(db)
	// Output:
	// product p1 removed: false
	// product p2 removed: false
	// Tea, Coffee
}
