// Mirror is a service that keeps a copy of Doorloom and BIRP in SQLite or PostgreSQL.
//
//	mirror -listen ADDR -db FILE_OR_POSTGRES_URL [-console ADDR] [-reconcile]
//
// A -db that starts with postgres:// or postgresql:// is PostgreSQL, which any
// number of replicas may share, with up to 16 connections each. PGPASSWORD keeps
// its password off the command line. Any other -db is an SQLite file.
//
// It logs the address that it listens on, so port 0 works. It serves plain HTTP,
// for use behind a proxy that has TLS. SIGINT or SIGTERM finishes the work in
// flight and exits. A kill loses no event that was answered with 200.
//
// # Vendors
//
// A vendor is on when its secret is set. A secret is one value, never a list.
//
//	DOORLOOM_WEBHOOK_SECRET  turns on POST /doorloom
//	DOORLOOM_API_KEY         optional; without it, a missed event stays missed
//	DOORLOOM_BASE_URL        optional
//	BIRP_WEBHOOK_SECRET      turns on POST /birp
//	BIRP_API_KEY             required for BIRP
//	BIRP_BASE_URL            required for BIRP
//
// A database serves one account of each vendor. Doorloom is caught up at start,
// after a gap and every 10 seconds (-doorloom-interval). BIRP is reconciled at
// start and every minute (-birp-interval), and in full once a day.
//
// The flag -reconcile forces a full reconcile at start, which also finds missed
// deletions. If it fails, that is logged and the service goes on. It refuses a
// listing that shares no id with what is held, as a wrong key would give. If that
// listing is right, start once with -trust-api, which implies -reconcile.
//
// An event that fails is retried for three days and then parked, and one that cannot
// be decoded is parked at once. Mend the cause, and retry it in the console, or start
// once with -retry-parked. That flag leaves the events that are in doubt.
//
// # Console
//
// The flag -console serves the operator's console on a listener of its own, with payloads
// hidden. It asks for the password in CONSOLE_PASSWORD, under any user name. It too is
// plain HTTP, so keep it on loopback or behind TLS.
//
// # Tables
//
// They are created at start, beside the SDK's oncekit_ tables.
//
//	availability(property_id, night, available_units, total_units, is_blocked)
//	rates(property_id, night, base_price)
//	restrictions(property_id, night, min_nights, max_nights, stop_sell)
//	bookings(id, revision, status, check_in, check_out)
//	records(resource, id, data)
//	steps(event_id, type, record_id)
//
// A value that the vendor left out is NULL. Dates and prices are date and numeric
// on PostgreSQL, and text on SQLite, so a price is exact on both. The table records
// has BIRP's products, categories, orders and stock levels, with the resource as in
// an event's type and the record's JSON as text. Events of other resources are
// logged. The table steps has a row for each step, such as order.confirmed, and no
// unique key, so that a double would show.
//
// # Health
//
// GET /healthz answers 503 if the database is down, and otherwise 200 with the
// totals and each account's stats. It has no authentication, so keep it private.
//
//	{"pending": 0, "oldest_pending_ns": 0, "failing": 0, "parked": 0, "in_doubt": 0, "signature_failures": 0,
//	 "accounts": [{"account": "doorloom", "pending": 0, "cursor": 12, ...}]}
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.
	if err := run(ctx, os.Args[1:], os.Getenv, log); err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Error("mirror failed", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, getenv func(string) string, log *slog.Logger) (err error) {
	cfg, err := parseConfig(args, getenv)
	if err != nil {
		return err
	}
	db, schema, err := openDatabase(cfg.db)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	var vendors []vendor
	if cfg.doorloom.secret != "" {
		v, err := newDoorloom(ctx, cfg, db, log)
		if err != nil {
			return err
		}
		vendors = append(vendors, v)
	}
	if cfg.birp.secret != "" {
		v, err := newBIRP(ctx, cfg, db, log)
		if err != nil {
			return err
		}
		vendors = append(vendors, v)
	}
	if err := createTables(ctx, vendors[0], schema); err != nil {
		return err
	}
	if cfg.retryParked {
		for _, v := range vendors {
			if err := retryParked(ctx, v, log); err != nil {
				return err
			}
		}
	}
	return serve(ctx, cfg, vendors, log)
}
