package main

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/oncekit/oncekit/birp"
)

const birpAccount = "birp"

func newBIRP(ctx context.Context, cfg config, db *sql.DB, log *slog.Logger) (v vendor, err error) {
	client, err := birp.NewClient(birp.Config{APIKey: cfg.birp.apiKey, BaseURL: cfg.birp.baseURL})
	if err != nil {
		return v, err
	}
	keep := birp.HandleRecords(saveRecord, deleteRecord)
	r, err := birp.NewReceiver(ctx, birp.ReceiverConfig{
		DB:      db,
		Records: map[birp.Resource]birp.RecordHandlers{birp.Product: keep, birp.Category: keep, birp.Order: keep, birp.StockLevel: keep},
		OnStep:  saveStep,
		OnOther: func(_ context.Context, _ *sql.Tx, e birp.Event) error {
			log.Warn("ignoring an event of a resource that is not mirrored", "vendor", "birp", "type", e.Type, "event_id", e.ID)
			return nil
		},
		CatchUpInterval: cfg.birp.interval,
		Logger:          log,
		Options:         birp.ReceiverOptions{Workers: workers},
	})
	if err != nil {
		return v, err
	}
	v = vendor{Receiver: r, name: birpAccount}
	if cfg.reconcile {
		v.atStart = func(ctx context.Context) { reconcile(ctx, r, cfg.trustAPI, log) }
	}
	_, err = r.Add(ctx, birp.Account{Name: birpAccount, Client: client, Secrets: []string{cfg.birp.secret}})
	return v, err
}

// reconcile only logs a failure, because webhooks must still be taken.
func reconcile(ctx context.Context, r *birp.Receiver, trustAPI bool, log *slog.Logger) {
	err := r.Reconcile(ctx, birpAccount, birp.ReconcileOptions{
		Full:     true,
		TrustAPI: trustAPI,
		Progress: func(p birp.ReconcileProgress) {
			log.Info("reconciling", "resource", p.Resource, "listed", p.Listed, "changed", p.Changed, "missing", p.Missing)
		},
	})
	switch {
	case err == nil:
		log.Info("full reconcile finished; its changes are queued")
	case ctx.Err() == nil:
		log.Error("full reconcile failed; the service goes on", "error", err)
	}
}

// saveRecord stores the raw JSON, so it needs no field decoded.
func saveRecord(ctx context.Context, tx *sql.Tx, r birp.Record[struct{}]) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO records (resource, id, data) VALUES ($1, $2, $3)
		ON CONFLICT (resource, id) DO UPDATE SET data = $3`, string(r.Resource), r.ID, string(r.Raw))
	return err
}

func deleteRecord(ctx context.Context, tx *sql.Tx, d birp.Deletion) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM records WHERE resource = $1 AND id = $2`, string(d.Resource), d.ID)
	return err
}

func saveStep(ctx context.Context, tx *sql.Tx, e birp.Event) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO steps (event_id, type, record_id) VALUES ($1, $2, $3)`, e.ID, e.Type, e.RecordID)
	return err
}
