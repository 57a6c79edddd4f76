package main

import (
	"context"
	"database/sql"
	"errors"
	"net/http"

	"github.com/oncekit/oncekit/birp"
)

// newBIRPApp mirrors one resource of api, and reconciles only when it is told to.
func newBIRPApp(ctx context.Context, d *database, resource birp.Resource, api http.Handler) (a birpApp, err error) {
	if a.mirror, err = newMirror(ctx, d); err != nil {
		return a, err
	}
	handlers := birp.HandleRecords(
		func(ctx context.Context, tx *sql.Tx, r birp.Record[record]) error {
			return a.save(ctx, tx, change{r.Data.ID, r.Data.Quantity, r.Data.ID})
		},
		refuseDeletion)
	err = connectBIRP(ctx, d, &a, map[birp.Resource]birp.RecordHandlers{resource: handlers}, api)
	return a, err
}

func refuseDeletion(context.Context, *sql.Tx, birp.Deletion) error {
	return birp.Park(errors.New("nothing was deleted"))
}

// connectBIRP gives an app its receiver and account.
func connectBIRP(ctx context.Context, d *database, a *birpApp, records map[birp.Resource]birp.RecordHandlers, api http.Handler) (err error) {
	if a.runner, err = birp.NewReceiver(ctx, birp.ReceiverConfig{DB: d.DB, Records: records}); err != nil {
		return err
	}
	client, err := birpClient(d.serve(api))
	if err != nil {
		return err
	}
	a.hook, err = a.runner.Add(ctx, birp.Account{Name: account, Client: client, Secrets: []string{secret}, NoCatchUp: true})
	return err
}
