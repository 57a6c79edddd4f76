package outboxtest

import (
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/oncekit/oncekit/internal/testdb"
)

var seed = flag.Uint64("seed", 1, "the seed of the simulation and of the kills")

func TestMain(m *testing.M) {
	if job := os.Getenv(jobVariable); job != "" {
		log.Fatal(runJob(job))
	}
	goleak.VerifyTestMain(m)
}

func seeded(stream int) *rand.Rand {
	return rand.New(rand.NewPCG(*seed, uint64(stream))) //nolint:gosec // It is meant to repeat.
}

func from(d testdb.Database) Database { return Database{Postgres: d.IsPostgres(), Open: d.Open} }

func TestSQLite(t *testing.T) { Run(t, func(t *testing.T) Database { return from(testdb.SQLite(t)) }) }

func TestPostgres(t *testing.T) {
	Run(t, func(t *testing.T) Database { return from(testdb.Postgres(t)) })
}
