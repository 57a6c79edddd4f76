package birp_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/oncekit/oncekit/birp"
	"github.com/oncekit/oncekit/birp/birptest"
)

// Product is the caller's own type. BIRP's reference has the real fields.
type Product struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// exampleClient returns a client of a fake that has two products.
func exampleClient() (*birp.Client, *birptest.Server) {
	fake := birptest.NewServer(birptest.Config{})
	exampleCheck(fake.Put("product", "p1", map[string]string{"name": "Tea"}))
	exampleCheck(fake.Put("product", "p2", map[string]string{"name": "Coffee"}))
	client, err := birp.NewClient(birp.Config{APIKey: fake.APIKey, BaseURL: fake.URL})
	exampleCheck(err)
	return client, fake
}

func exampleCheck(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func ExampleGet() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()

	product, err := birp.Get[Product](ctx, client, birp.Product, "p1")
	fmt.Println(product.Name, err)
	// Output: Tea <nil>
}

func ExampleList() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()

	recent := birp.ListParams{UpdatedSince: time.Now().Add(-time.Hour)}
	for product, err := range birp.List[Product](ctx, client, birp.Product, recent) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(product.Name)
	}
	// Output:
	// Tea
	// Coffee
}

func ExampleParseEvent() {
	_, fake := exampleClient()
	defer fake.Close()
	sent := fake.Take()[0]
	header, body := fake.Webhook(sent).Header, sent.Body

	verify, err := birp.NewVerifier(birp.VerifierConfig{Secrets: []string{fake.Secret}})
	exampleCheck(err)
	exampleCheck(verify(header, body))
	event, err := birp.ParseEvent(header, body)
	exampleCheck(err)
	var product Product
	exampleCheck(event.Decode(&product))
	fmt.Println(event.Type, product.Name)
	// Output: product.created Tea
}

// An update arrives after the deletion that followed it.
func ExampleMarks() {
	stored := map[string]birp.Marks{}
	for _, body := range []string{
		`{"id":"e2","type":"order.deleted","occurred_at":"2026-10-01T16:05:00+07:00","data":{"id":7}}`,
		`{"id":"e1","type":"order.updated","occurred_at":"2026-10-01T09:00:00Z","data":{"id":7,"updated_at":"2026-10-01T09:00:00Z"}}`,
	} {
		event, err := birp.ParseEvent(nil, []byte(body))
		exampleCheck(err)
		key := birp.OrderKey(event)
		marks := stored[key]
		decision := marks.Admit(event)
		stored[key] = marks
		fmt.Printf("%s %+v\n", event.Type, decision)
	}
	// Output:
	// order.deleted {Apply:true Unsure:false}
	// order.updated {Apply:false Unsure:false}
}
