package outboxtest

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/internal/roster"
	"github.com/oncekit/oncekit/internal/testdb"
)

func TestOldListBringsNoErasedAccountBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, pool := t.Context(), testdb.SQLite(t).Open(t)
		client, err := doolae.NewClient(doolae.Config{APIKey: "unused", BaseURL: "http://127.0.0.1:1"})
		require.NoError(t, err)
		var listFails error
		console, err := doolae.NewOutbox(ctx, doolae.OutboxConfig{DB: pool, Accounts: func(context.Context) ([]doolae.Account, error) {
			return []doolae.Account{{Name: home, Client: client}}, listFails
		}})
		require.NoError(t, err)
		stored := func() (accounts int) {
			_, err := console.Stats(ctx)
			require.NoError(t, err)
			require.NoError(t, pool.QueryRow(`SELECT count(*) FROM oncekit_outbox_accounts`).Scan(&accounts))
			return accounts
		}
		require.Equal(t, 1, stored())

		other, err := doolae.NewOutbox(ctx, doolae.OutboxConfig{DB: pool})
		require.NoError(t, err)
		require.NoError(t, other.Erase(ctx, home))
		listFails = errors.New("the table is down")
		time.Sleep(2 * roster.Interval)
		require.Zero(t, stored())
	})
}
