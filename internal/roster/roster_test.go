package roster

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// table is a user's list of accounts, with what has been made of it.
type table struct {
	names   []string
	err     error
	queries int
	served  map[string]bool
}

var errInvalid = errors.New("invalid")

func (l *table) roster() *Roster {
	l.served = map[string]bool{}
	return New(func(context.Context) ([]string, error) {
		l.queries++
		return l.names, l.err
	}, func(name string) string { return name }, func(_ context.Context, name string) error {
		if name == "invalid" {
			return errInvalid
		}
		l.served[name] = true
		return nil
	}, func(name string) { delete(l.served, name) })
}

func TestCallersShareARefreshThatBeganAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &table{}
		r := l.roster()
		require.NoError(t, r.Refresh(t.Context()))
		l.names = []string{"new"}
		var callers sync.WaitGroup
		for range 1000 {
			callers.Go(func() { assert.NoError(t, r.Refresh(t.Context())) })
		}
		callers.Wait()
		require.Equal(t, 2, l.queries)
		require.True(t, l.served["new"])
		require.NoError(t, r.Freshen(t.Context(), time.Second))
		require.Equal(t, 2, l.queries)
	})
}

func TestOnlyAListThatSucceedsRemovesAnAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &table{names: []string{"a", "b"}}
		r := l.roster()
		require.NoError(t, r.Refresh(t.Context()))
		l.names, l.err = nil, errors.New("down")
		require.ErrorIs(t, For("a", r.Refresh(t.Context())), l.err)
		require.Len(t, l.served, 2)

		l.names, l.err = []string{"invalid", "b"}, nil
		err := r.Refresh(t.Context())
		require.Equal(t, []error{errInvalid, nil}, []error{For("invalid", err), For("b", err)})
		require.Equal(t, map[string]bool{"b": true}, l.served)
	})
}
