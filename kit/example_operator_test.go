package kit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/oncekit/oncekit/kit"
)

// These stand for any receiver and any outbox.
var receiver, outbox kit.Operator

func ExampleOperator_lookup() {
	ctx := context.Background()
	items, err := receiver.Lookup(ctx, "lakeside", "evt_42")
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range items {
		fmt.Println(item.State, item.Attempts, item.Reason)
	}
}

func ExampleOperator_retryAll() {
	ctx := context.Background()
	unmapped := kit.Filter{State: kit.StateParked, Account: "lakeside", Reason: "no room is mapped"}
	retried, err := receiver.RetryAll(ctx, unmapped)
	fmt.Println(retried, err)
}

func ExampleOperator_resolve() {
	ctx := context.Background()
	var item kit.Item
	var foundAtVendor bool
	resolved, err := outbox.Resolve(ctx, kit.Filter{ID: item.ID}, foundAtVendor)
	fmt.Println(resolved, err)
}
