package main

import (
	"context"
	"database/sql"
	"net/http"

	"github.com/oncekit/oncekit/doorloom"
)

// vendor is a receiver with one account.
type vendor struct {
	receiver
	// name is the account's, and the path of its webhook.
	name string
	// atStart, if set, runs once beside the receiver.
	atStart func(context.Context)
}

// receiver is what the receivers of doorloom and birp have in common.
type receiver interface {
	Handler(account string) http.Handler
	Run(context.Context) error
	Stats(context.Context) ([]stats, error)
	Tx(context.Context, func(context.Context, *sql.Tx) error) error
}

// stats is the same type as birp.Stats.
type stats = doorloom.Stats
