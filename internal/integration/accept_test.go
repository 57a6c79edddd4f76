package integration

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/doorloom/doorloomtest"
)

func TestEventSentBy32GoroutinesToTwoReplicasAppliesOnce(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		replicas := []*bookings{w.bookings(doorloom.ReceiverConfig{}), w.bookings(doorloom.ReceiverConfig{})}
		w.run(replicas[0])
		w.run(replicas[1])
		var senders sync.WaitGroup
		for i := range 32 {
			senders.Go(func() { assert.Equal(t, http.StatusOK, w.post(replicas[i%2].hook, booking(1, 1, 1))) })
		}
		senders.Wait()
		w.drain(replicas[0])
		require.Equal(t, []string{"e1"}, w.effects())
	})
}

func TestAnsweredEventIsAppliedByAnotherProcess(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		w.bookings(doorloom.ReceiverConfig{}).deliver(booking(1, 1, 1))
		w.drain(w.bookings(doorloom.ReceiverConfig{}))
		require.Equal(t, []string{"e1"}, w.effects())
	})
}

func TestTwoAccountsWithSequenceOneDoNotCollide(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		b.deliver(booking(1, 7, 5))
		require.Equal(t, http.StatusOK, w.post(b.add("b'; --"), booking(1, 7, 2)))
		w.drain(b)
		require.Equal(t, map[string]string{"a/7": "5", "b'; --/7": "2"}, w.held())
	})
}

func TestBadDeliveriesAreRefusedAndNotStored(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b, body := w.bookings(doorloom.ReceiverConfig{}), []byte(booking(1, 1, 1))
		chunked := doorloomtest.SignedWebhook(secret, start, make([]byte, 4<<20+1))
		chunked.ContentLength = -1
		for name, c := range map[string]struct {
			req  *http.Request
			want int
		}{
			"wrong secret":     {doorloomtest.SignedWebhook("other", start, body), http.StatusUnauthorized},
			"old":              {doorloomtest.SignedWebhook(secret, start.Add(-time.Hour), body), http.StatusUnauthorized},
			"unsigned":         {httptest.NewRequest(http.MethodPost, "/", strings.NewReader(string(body))), http.StatusUnauthorized},
			"GET":              {httptest.NewRequest(http.MethodGet, "/", nil), http.StatusMethodNotAllowed},
			"large":            {doorloomtest.SignedWebhook(secret, start, make([]byte, 4<<20+1)), http.StatusRequestEntityTooLarge},
			"large in secret":  {chunked, http.StatusRequestEntityTooLarge},
			"ping is answered": {doorloomtest.SignedWebhook(secret, start, []byte(`{"type":"ping"}`)), http.StatusOK},
		} {
			assert.Equal(t, c.want, serve(b.hook, c.req), name)
		}
		require.Equal(t, doorloom.Stats{Account: "a", SignatureFailures: 3}, w.stats(b))
	})
}

func TestSignedDataThatCannotBeReadIsParkedWithItsCause(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		cases := [][2]string{
			{``, "EOF"},
			{"<html>\x00\xff", "bad JSON"},
			{strings.Repeat("[", 100_000), "at "},
			{`{"id":"a\u0000b","sequence":1,"type":"booking.changed"}`, "control character"},
			{`{"id":"` + strings.Repeat("x", 256) + `","sequence":1,"type":"x"}`, "longer than 255"},
			{`{"id":"e2","type":"booking.changed","data":{"id":1}}`, "sequence is missing"},
			{`{"id":"e3","sequence":3,"type":"booking.changed","data":{"id":1,"check_in":"31/10/2026"}}`, "check_in"},
			{`{"id":"e4","sequence":4,"type":"rates.changed","property":{"doorloom_id":1},"window":{"from":"0001-01-01","to":"9999-12-31"}}`, "366"},
			{`{"id":"e5","sequence":5,"type":"x","data":` + strings.Repeat("[", 100_000), "depth"},
		}
		for _, c := range cases {
			b.deliver(c[0], c[0])
		}
		b.deliver(booking(9, 1, 1))
		require.ErrorIs(t, w.tryDrain(b), doorloom.ErrInvalidEvent)
		parked := w.parked(b)
		require.Len(t, parked, len(cases))
		for i, c := range cases {
			assert.Contains(t, parked[i].Reason, c[1])
			assert.Equal(t, c[0], string(parked[i].Body))
		}
		require.Equal(t, []string{"e9"}, w.effects())
	})
}

func TestLargeEventsApply(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		for n := 1; n <= 5; n++ {
			body := booking(n, n, 1)
			b.deliver(body + strings.Repeat(" ", 4<<20-len(body)))
		}
		w.drain(b)
		require.Len(t, w.effects(), 5)
	})
}

func TestSequenceOfAnotherEventIsParkedLoudly(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		other := strings.Replace(booking(1, 2, 1), `"e1"`, `"after-reset"`, 1)
		b.deliver(booking(1, 1, 1), other, other)
		w.drain(b)
		parked := w.parked(b)
		require.Len(t, parked, 1)
		assert.Equal(t, "after-reset", parked[0].EventID)
		assert.Contains(t, parked[0].Reason, "reset")
		assert.Contains(t, w.logs.String(), `level=ERROR msg="event parked"`)
		require.Equal(t, []string{"e1"}, w.effects())
	})
}

func TestConcurrentEventsWithOneSequenceAreAllKept(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		var senders sync.WaitGroup
		for i := range 32 {
			body := strings.Replace(booking(1, 1, 1), `"e1"`, fmt.Sprintf(`"id%d"`, i%8), 1)
			senders.Go(func() { assert.Equal(t, http.StatusOK, w.post(b.hook, body)) })
		}
		senders.Wait()
		w.drain(b)
		require.Len(t, w.effects(), 1)
		require.Len(t, w.parked(b), 7)
	})
}

func TestReplacingAnAccountRotatesItsSecretAndRemovingItStopsIt(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		b.deliver(booking(1, 1, 1))
		_, err := b.Add(t.Context(), doorloom.Account{Name: "a", Secrets: []string{"new"}, NoCatchUp: true})
		require.NoError(t, err)
		assert.Equal(t, http.StatusUnauthorized, w.post(b.hook, booking(2, 2, 1)))
		assert.Equal(t, http.StatusOK, serve(b.hook, doorloomtest.SignedWebhook("new", start, []byte(booking(2, 2, 1)))))

		b.Remove("a")
		assert.Equal(t, http.StatusNotFound, w.post(b.hook, booking(3, 3, 1)))
		w.drain(b)
		require.Empty(t, w.effects())

		w.run(b)
		b.add("a")
		eventually(t, []string{"e1", "e2"}, w.effects)
	})
}

func TestSlowSendersHoldUpNobody(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{Options: doorloom.ReceiverOptions{MaxInFlight: 1, Workers: 1}})
		server := httptest.NewServer(b.hook)
		defer server.Close()
		for range 50 {
			conn, err := net.Dial("tcp", server.Listener.Addr().String())
			require.NoError(t, err)
			defer func() { require.NoError(t, conn.Close()) }()
			_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 4000000\r\n\r\n{")
			require.NoError(t, err)
			line, err := bufio.NewReader(conn).ReadString('\n') // It comes once the handler reads.
			require.NoError(t, err)
			require.Contains(t, line, "100 Continue")
		}
		b.deliver(booking(1, 1, 1) + strings.Repeat(" ", 1<<20))
		w.drain(b)
		require.Equal(t, []string{"e1"}, w.effects())
	})
}

func TestBodiesInFlightAreBoundedInBytes(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		b := w.bookings(doorloom.ReceiverConfig{})
		var senders sync.WaitGroup
		var open []*io.PipeWriter
		for range 8 {
			body, sender := io.Pipe()
			open = append(open, sender)
			senders.Go(func() { serve(b.hook, httptest.NewRequest(http.MethodPost, "/", body)) })
			_, err := sender.Write(make([]byte, 4<<20))
			require.NoError(t, err)
		}
		large := booking(1, 1, 1) + strings.Repeat(" ", 3<<20)
		assert.Equal(t, http.StatusServiceUnavailable, w.post(b.hook, large))
		assert.Equal(t, http.StatusOK, w.post(b.hook, booking(2, 2, 1)), "a usual body is not counted")
		for _, sender := range open {
			require.NoError(t, sender.Close())
		}
		senders.Wait()
		assert.Equal(t, http.StatusOK, w.post(b.hook, large))
	})
}
