package otelkit_test

import (
	"context"
	"database/sql"
	"log"

	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/kit/otelkit"
)

var (
	db          *sql.DB
	saveBooking func(context.Context, *sql.Tx, doorloom.BookingChanged) error
)

func ExampleNew() {
	ctx := context.Background()
	observer := otelkit.New(otelkit.Config{})
	receiver, err := doorloom.NewReceiver(ctx, doorloom.ReceiverConfig{DB: db, OnBooking: saveBooking, Observer: observer})
	if err != nil {
		log.Fatal(err)
	}
	log.Print(receiver.Run(ctx))
}
