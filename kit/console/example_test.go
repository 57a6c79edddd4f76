package console_test

import (
	"log"
	"net/http"
	"os"

	"github.com/oncekit/oncekit/doolae"
	"github.com/oncekit/oncekit/doorloom"
	"github.com/oncekit/oncekit/kit"
	"github.com/oncekit/oncekit/kit/console"
)

var (
	receiver *doorloom.Receiver
	outbox   *doolae.Outbox
	mux      *http.ServeMux
)

func ExampleNew() {
	pages, err := console.New(console.Config{
		Operators: []kit.Operator{receiver, outbox},
		Authorize: console.Password(os.Getenv("CONSOLE_PASSWORD")),
	})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/admin/events/", pages)
}
