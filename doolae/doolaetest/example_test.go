package doolaetest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/oncekit/oncekit/doolae/doolaetest"
)

// The first reply is lost after the bill was made. The retry gets it back.
func Example() {
	server := doolaetest.NewServer(doolaetest.Config{})
	defer server.Close()
	server.Inject(doolaetest.Fault{Kind: doolaetest.DropAfterCommit})

	for range 2 {
		body := strings.NewReader(`{"room_id": "room_7", "month": "2026-10"}`)
		request, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, server.URL+"/v1/bills", body)
		request.Header.Set("Authorization", "Bearer "+server.APIKey)
		request.Header.Set("Idempotency-Key", "october-room-7")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			fmt.Println("no reply")
			continue
		}
		_ = response.Body.Close()
		fmt.Println(response.Status, "replayed:", response.Header.Get("Idempotent-Replayed"))
	}
	fmt.Println("bills:", len(server.Records(doolaetest.Bills)))
	// Output:
	// no reply
	// 201 Created replayed: true
	// bills: 1
}
