package intake

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/inbox/inboxtest"
	"github.com/oncekit/oncekit/internal/testdb"
	"github.com/oncekit/oncekit/kit"
)

func post(hook http.Handler, body string) int {
	reply := httptest.NewRecorder()
	hook.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
	return reply.Code
}

// slowCommits counts commits, and makes the first one wait.
type slowCommits struct {
	db.Dialect
	wait    time.Duration
	commits atomic.Int32
}

func (s *slowCommits) Commit(ctx context.Context, p db.Purpose, fn func(db.Session) error) error {
	if s.commits.Add(1) == 1 {
		time.Sleep(s.wait)
	}
	return s.Dialect.Commit(ctx, p, fn)
}

func withSlowCommit(t *testing.T, wait time.Duration) (http.Handler, *slowCommits) {
	r := inboxtest.NewReplica(t, testdb.SQLite(t))
	r.Serve("a", inboxtest.Source{})
	slow := &slowCommits{Dialect: r.Store.Dialect, wait: wait}
	r.Store.Dialect = slow
	return New(r.Set).Handler("a"), slow
}

func TestDeliveriesThatArriveDuringACommitShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hook, slow := withSlowCommit(t, time.Millisecond)
		var senders sync.WaitGroup
		for _, id := range inboxtest.Numbered("e", 50) {
			senders.Go(func() { assert.Equal(t, http.StatusOK, post(hook, id)) })
			synctest.Wait()
		}
		senders.Wait()
		require.EqualValues(t, 2, slow.commits.Load())
	})
}

func TestDeliveryDoesNotWaitForACommitThatHasGoneSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hook, _ := withSlowCommit(t, db.Timeout)
		var stuck sync.WaitGroup
		stuck.Go(func() { post(hook, "first") })
		synctest.Wait()
		began := time.Now()
		require.Equal(t, http.StatusOK, post(hook, "second"))
		require.Less(t, time.Since(began), time.Second)
		stuck.Wait()
	})
}

func TestSkippedSequenceAsksForACatchUp(t *testing.T) {
	r := inboxtest.NewReplica(t, testdb.SQLite(t))
	a, hook := r.Serve("a", inboxtest.Source{}), New(r.Set).Handler("a")
	for sequence, gap := range []bool{false, false, true} {
		require.Equal(t, http.StatusOK, post(hook, []string{"1", "2", "4"}[sequence]))
		require.Equal(t, gap, a.Gap.Load())
	}
}

func TestAccountThatTheDatabaseLostIsAddedAgainButAnErasedOneIsNot(t *testing.T) {
	testdb.Each(t, func(t *testing.T, d testdb.Database) {
		r := inboxtest.NewReplica(t, d)
		r.Serve("a", inboxtest.Source{})
		hook := New(r.Set).Handler("a")
		_, err := r.Pool.Exec(`DELETE FROM oncekit_accounts`)
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, post(hook, "e"))
		restarted := inboxtest.NewReplica(t, d)
		require.Equal(t, 1, restarted.Count(restarted.Serve("a", inboxtest.Source{}), kit.StatePending))

		require.NoError(t, restarted.Store.Erase(t.Context(), r.Vendor, "a"))
		require.Equal(t, http.StatusNotFound, post(hook, "f"))
		require.Nil(t, r.Named("a"))
	})
}

func TestRowThatARestoreLostKeepsItsIDWhileTheClockStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inboxtest.NewReplica(t, testdb.SQLite(t))
		r.Serve("a", inboxtest.Source{})
		var ids [2]int64
		for i, event := range []string{"lost", "new"} {
			require.Equal(t, http.StatusOK, post(New(r.Set).Handler("a"), event))
			require.NoError(t, r.Pool.QueryRow(`DELETE FROM oncekit_queue RETURNING id`).Scan(&ids[i]))
		}
		require.NotEqual(t, ids[0], ids[1])
	})
}

func TestBodyThatAMiddlewareHasReadIsNamedInTheLog(t *testing.T) {
	r := inboxtest.NewReplica(t, testdb.SQLite(t))
	r.Serve("a", inboxtest.Source{})
	req, reply := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("e")), httptest.NewRecorder()
	_, err := io.ReadAll(req.Body)
	require.NoError(t, err)
	New(r.Set).Handler("a").ServeHTTP(reply, req)
	require.Equal(t, http.StatusBadRequest, reply.Code)
	require.Contains(t, r.Logs(), "body is missing")
}
