package integration

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doolae/doolaetest"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/kit"
)

// From version 2 on, a dump also has:
//
//	Doorloom "b"  e2 October 10 to 12, applied; e1 October 9 to 13, late, with only its After left
//	DOOLAE "a"    "done", sent; "lost", whose reply was; and "next", behind that in its lane

// lostKey is the idempotency key under which "lost" went out.
const lostKey = "bdbc63e4-b0a2-51c6-9f27-88247c59925f"

func notice(id string) doolae.Write {
	return doolae.Write{Account: "a", ID: id, Lane: "room", Call: doolae.CreateNotification(map[string]string{"about": id})}
}

func (w *world) notifier() (*doolae.Outbox, *doolaetest.Server) {
	vendor := doolaetest.NewServer(doolaetest.Config{})
	w.t.Cleanup(vendor.Close)
	client, err := doolae.NewClient(doolae.Config{APIKey: vendor.APIKey, BaseURL: vendor.URL})
	require.NoError(w.t, err)
	outbox, err := doolae.NewOutbox(w.t.Context(), doolae.OutboxConfig{DB: w.pool(), Clock: w.clock, Logger: w.logger()})
	require.NoError(w.t, err)
	require.NoError(w.t, outbox.Add(w.t.Context(), doolae.Account{Name: "a", Client: client}))
	return outbox, vendor
}

func (w *world) queue(outbox *doolae.Outbox, id string) {
	require.NoError(w.t, outbox.Tx(w.t.Context(), func(ctx context.Context, tx *sql.Tx) error { return outbox.Queue(ctx, tx, notice(id)) }))
}

func resumeVersion2(t *testing.T, w *world) {
	var afters []string
	r := w.doorloom(doorloom.ReceiverConfig{After: func(_ context.Context, e doorloom.Event) error {
		afters = append(afters, fmt.Sprint(e.Meta().Window, e.Meta().Late))
		return nil
	}})
	_, err := r.Add(t.Context(), doorloom.Account{Name: "b", Secrets: []string{secret}, NoCatchUp: true})
	require.NoError(t, err)
	w.drain(r)
	require.Equal(t, []string{"{2026-10-09 2026-10-09} true", "{2026-10-13 2026-10-13} true"}, afters)
	items, err := r.Lookup(t.Context(), "b", "e2")
	require.NoError(t, err)
	require.Equal(t, []kit.Item{{ID: kit.NoID, Account: "b", Ref: "e2", Type: "availability.changed", State: kit.StateApplied, CreatedAt: start, FinishedAt: start}}, items)

	outbox, vendor := w.notifier()
	w.queue(outbox, "done") // a repeat
	w.drain(outbox)
	sent := vendor.Requests()
	require.Len(t, sent, 2)
	require.Equal(t, []string{lostKey, `{"about":"lost"}`, `{"about":"next"}`},
		[]string{sent[0].Header.Get("Idempotency-Key"), string(sent[0].Body), string(sent[1].Body)})
}
