package doolae_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"time"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
)

// exampleClient returns a client of a fake. Their clock makes waits instant.
func exampleClient() (*doolae.Client, *doolaetest.Server) {
	clock := doolaetest.NewClock(time.Now())
	fake := doolaetest.NewServer(doolaetest.Config{Clock: clock})
	client, err := doolae.NewClient(doolae.Config{APIKey: fake.APIKey, BaseURL: fake.URL, Clock: clock})
	exampleCheck(err)
	return client, fake
}

func exampleCheck(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// The reply to a write is lost. The retry sends the same key, so there is one bill.
func Example() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	month, err := doolae.ParseMonth("2026-10")
	exampleCheck(err)

	fake.Inject(doolaetest.Fault{Kind: doolaetest.DropAfterCommit})
	var reply doolae.Response
	bill, err := client.Bills.Create(ctx, doolae.BillParams{RoomID: "room_1", Month: month}, doolae.WithResponse(&reply))

	fmt.Println(bill.ID, err, reply.Attempts, reply.Replayed, len(fake.Records(doolaetest.Bills)))
	// Output: bill_1 <nil> 2 true 1
}

// A rerun of a job finds its earlier work through the natural key.
func ExampleMeterReadings_Create() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	params := doolae.MeterReadingParams{
		RoomID: "room_1", Month: doolae.MonthOf(time.Now()),
		Extra: map[string]int{"your_field": 1204},
	}

	for range 2 {
		reading, err := client.MeterReadings.Create(ctx, params)
		if exists, ok := errors.AsType[*doolae.ExistsError](err); ok {
			reading.ID, err = exists.ExistingID, nil
		}
		fmt.Println(reading.ID == fake.Records(doolaetest.MeterReadings)[0].ID, err)
	}
	// Output:
	// true <nil>
	// true <nil>
}

// A rerun of a job sends the key of the first run.
func ExampleKeyFor() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	notice := map[string]string{"room_id": "room_1", "month": "2026-10"}

	for range 2 {
		key := doolae.KeyFor("bill-notice", "room_1", "2026-10")
		_, err := client.Notifications.Create(ctx, notice, doolae.WithKey(key))
		exampleCheck(err)
	}
	fmt.Println(len(fake.Records(doolaetest.Notifications)))
	// Output: 1
}

// A write whose retries ran out is resumed under the key in its error.
func ExampleWithKey() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	notice := map[string]string{"room_id": "room_1"}
	fake.Inject(doolaetest.Fault{Kind: doolaetest.ServerErrorAfterCommit, Times: 8})

	_, err := client.Notifications.Create(ctx, notice)
	if failed, ok := errors.AsType[*doolae.Error](err); ok && errors.Is(err, doolae.ErrOutcomeUnknown) {
		_, err = client.Notifications.Create(ctx, notice, doolae.WithKey(failed.Key))
	}

	fmt.Println(err, len(fake.Records(doolaetest.Notifications)))
	// Output: <nil> 1
}

// The path and the fields here are the fake's; DOOLAE's own are in its reference.
func ExampleClient_Do() {
	ctx := context.Background()
	client, fake := exampleClient()
	defer fake.Close()
	property, err := client.Properties.Create(ctx, map[string]string{"name": "Riverside", "note": "old"})
	exampleCheck(err)

	type patch struct {
		Name doolae.Opt[string] `json:"name,omitzero"`
		Note doolae.Opt[string] `json:"note,omitzero"`
	}
	var updated patch
	path := "/v1/properties/" + url.PathEscape(property.ID)
	err = client.Do(ctx, http.MethodPatch, path, patch{Note: doolae.Null[string]()}, &updated)

	fmt.Println(updated.Name, updated.Note, err)
	// Output: Riverside unset <nil>
}
