package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
)

var newConnections = metric{name: "new connections", unit: count, worst: true}

func writeJobs(s settings) (jobs []job) {
	for _, callers := range []int{1, 64} {
		name, n := fmt.Sprintf("write/%d/", callers), s.pick(2_000, 1_500)
		us, bare := writing(ours, n, callers, oncekitWriter), writing("net/http", n, callers, bareWriter)
		sdks := []*side{writing("stripe-go", n, callers, stripeWriter), writing("openai-go", n, callers, openaiWriter)}
		rows := []row{
			compare(name+"sdks", target{faster, 2}, us, sdks...),
			compare(name+"sdks-generated", target{}, us,
				writing("stripe-go, generated", n, callers, stripeGeneratedWriter), writing("openai-go, generated", n, callers, openaiGeneratedWriter)),
			compare(name+"bare", target{within, 1.3}, us, bare),
			{name: name + "new-connections", ours: figure{us, newConnections}, target: target{kind: none}},
		}
		if callers == 1 { // A lone caller spends most of its time in net/http, whatever the SDK.
			overhead := compare(name+"overhead", target{within, 1.0 / 3}, us, sdks...)
			overhead.floor, rows[0].target = &figure{bare, perUnit}, target{}
			rows = append(rows, overhead)
		}
		jobs = append(jobs, job{rounds: s.pick(15, 9), rows: rows})
	}
	return jobs
}

func writing(name string, n, callers int, connect func(baseURL string) (writer, error)) *side {
	return &side{name: name, n: n, run: func(ctx context.Context, n int) (sample, error) {
		stub := &billStub{warmUp: int64(callers), warm: make(chan struct{})}
		server := httptest.NewUnstartedServer(stub)
		server.Config.ConnState = stub.countConnection
		server.Start()
		defer server.Close()
		write, err := connect(server.URL)
		if err != nil {
			return nil, err
		}
		call := func(ctx context.Context, _ int) error {
			id, err := write(ctx)
			if err != nil {
				return err
			}
			return expect("the bill's id", id, billID)
		}
		if err := inParallel(ctx, callers, callers, call); err != nil {
			return nil, err
		}
		opened := stub.connections.Load()
		got, err := timed(ctx, n, func(ctx context.Context) error { return inParallel(ctx, callers, n, call) })
		got[newConnections] = float64(stub.connections.Load() - opened)
		return got, errors.Join(err, expect("keyed writes", stub.writes.Load(), int64(callers+n)))
	}}
}

const (
	billID    = "bill_8f3a2c71"
	billReply = `{"id":"` + billID + `","room_id":"` + billRoom + `","month":"` + billMonth + `"}`
)

// billStub answers any keyed POST with a bill. It holds the first warmUp of
// them until all have come, so that each caller opens a connection.
type billStub struct {
	warmUp              int64
	warm                chan struct{}
	writes, connections atomic.Int64
}

func (b *billStub) countConnection(_ net.Conn, state http.ConnState) {
	if state == http.StateNew {
		b.connections.Add(1)
	}
}

func isKeyedWrite(r *http.Request) bool {
	return r.Method == http.MethodPost && r.Header.Get("Idempotency-Key") != "" && r.Header.Get("Authorization") == "Bearer "+apiKey
}

func (b *billStub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	size, err := io.Copy(io.Discard, r.Body)
	if err != nil || size == 0 || !isKeyedWrite(r) {
		http.Error(w, "not a keyed write", http.StatusBadRequest)
		return
	}
	if nth := b.writes.Add(1); nth == b.warmUp {
		close(b.warm)
	} else if nth < b.warmUp {
		_, _ = receive(r.Context(), b.warm) // A caller that has left needs no answer.
	}
	replyJSON(w, []byte(billReply))
}
