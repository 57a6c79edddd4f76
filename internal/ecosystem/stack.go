package ecosystem

import (
	"database/sql"
	"testing"

	"github.com/XSAM/otelsql"
	"github.com/stretchr/testify/require"
)

// Stack is one way to reach a database.
type Stack struct {
	Name string
	// Create makes an empty database, and returns its source.
	Create func(testing.TB) string
	// Connect returns a new pool, as a replica would have.
	Connect func(t testing.TB, source string) (*sql.DB, error)
}

// Registered returns the stacks of a registered driver: plain, and under otelsql.
func Registered(name, driver string, create func(testing.TB) string) (plain, traced Stack) {
	plain = Stack{name, create, func(_ testing.TB, source string) (*sql.DB, error) { return sql.Open(driver, source) }}
	traced = Stack{name + "+otelsql", create, func(_ testing.TB, source string) (*sql.DB, error) { return otelsql.Open(driver, source) }}
	return plain, traced
}

// Each runs test on each of the stacks.
func Each(t *testing.T, stacks []Stack, test func(*testing.T, Stack)) {
	for _, s := range stacks {
		t.Run(s.Name, func(t *testing.T) { test(t, s) })
	}
}

func (s Stack) open(t testing.TB, source string) *sql.DB {
	t.Helper()
	db, err := s.Connect(t, source)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}
