package doorloomtest_test

import (
	"fmt"
	"log"

	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

// A stay across the end of a month makes an availability event for each month.
func Example() {
	server := doorloomtest.NewServer(doorloomtest.Config{})
	defer server.Close()
	property, err := server.AddProperty("lakeside", 3)
	if err != nil {
		log.Panic(err)
	}
	if _, err := server.Book(property.ID, "2026-10-31", "2026-11-02"); err != nil {
		log.Panic(err)
	}

	for _, event := range server.Pending() {
		fmt.Println(event.Sequence, event.Type)
	}
	fmt.Println(server.Availability(property.ID))
	// Output:
	// 1 booking.changed
	// 2 availability.changed
	// 3 availability.changed
	// map[2026-10-31:2 2026-11-01:2]
}
