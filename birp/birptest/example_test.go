package birptest_test

import (
	"fmt"
	"log"
	"time"

	"github.com/oncekit/oncekit/birp/birptest"
)

// A record that is deleted before its events go out is heard of only by its
// deletion.
func Example() {
	clock := birptest.NewClock(time.Date(2026, time.October, 1, 9, 0, 0, 0, time.UTC))
	server := birptest.NewServer(birptest.Config{Clock: clock})
	defer server.Close()
	for _, id := range []string{"tea", "milk"} {
		if err := server.Put("product", id, map[string]int{"price": 40}); err != nil {
			log.Panic(err)
		}
	}
	if err := server.Delete("product", "milk"); err != nil {
		log.Panic(err)
	}

	for _, event := range server.Pending() {
		fmt.Println(event.Type)
	}
	fmt.Printf("%s\n", server.Records("product"))
	// Output:
	// product.created
	// product.deleted
	// map[tea:{"id":"tea","price":40,"updated_at":"2026-10-01T09:00:00Z"}]
}
