package main

import (
	"errors"
	"flag"
	"strings"
	"time"
)

type config struct {
	listen, db          string
	console, password   string
	reconcile, trustAPI bool
	retryParked         bool
	doorloom, birp      vendorConfig
}

type vendorConfig struct {
	baseURL, apiKey, secret string
	interval                time.Duration
}

func parseConfig(args []string, getenv func(string) string) (config, error) {
	fromEnv := func(prefix string) vendorConfig {
		return vendorConfig{baseURL: getenv(prefix + "BASE_URL"), apiKey: getenv(prefix + "API_KEY"), secret: getenv(prefix + "WEBHOOK_SECRET")}
	}
	c := config{doorloom: fromEnv("DOORLOOM_"), birp: fromEnv("BIRP_"), password: strings.TrimSpace(getenv("CONSOLE_PASSWORD"))}
	flags := flag.NewFlagSet("mirror -listen ADDR -db FILE_OR_POSTGRES_URL [-console ADDR] [-reconcile]", flag.ContinueOnError)
	flags.StringVar(&c.listen, "listen", "", "the `address` to serve, such as 127.0.0.1:8080")
	flags.StringVar(&c.db, "db", "", "an SQLite `file`, or a postgres:// URL")
	flags.StringVar(&c.console, "console", "", "an `address` on which to serve the operator's console, behind CONSOLE_PASSWORD")
	flags.BoolVar(&c.reconcile, "reconcile", false, "reconcile BIRP in full at start")
	flags.BoolVar(&c.trustAPI, "trust-api", false, "as -reconcile, but believe a listing that would delete every record")
	flags.BoolVar(&c.retryParked, "retry-parked", false, "queue every parked event again at start")
	flags.DurationVar(&c.doorloom.interval, "doorloom-interval", 10*time.Second, "the time between Doorloom catch-ups")
	flags.DurationVar(&c.birp.interval, "birp-interval", time.Minute, "the time between BIRP reconciles")
	if err := flags.Parse(args); err != nil {
		return c, err
	}
	c.reconcile = c.reconcile || c.trustAPI
	switch {
	case c.listen == "" || c.db == "" || flags.NArg() > 0:
		return c, errors.New("usage: " + flags.Name())
	case c.console != "" && c.password == "":
		return c, errors.New("-console needs a password in CONSOLE_PASSWORD")
	case min(c.doorloom.interval, c.birp.interval) <= 0:
		return c, errors.New("an interval must be positive")
	case c.doorloom.secret == "" && c.birp.secret == "":
		return c, errors.New("no vendor is on: set DOORLOOM_WEBHOOK_SECRET or BIRP_WEBHOOK_SECRET")
	case c.birp.secret != "" && (c.birp.baseURL == "" || c.birp.apiKey == ""):
		return c, errors.New("BIRP needs BIRP_BASE_URL and BIRP_API_KEY, to settle events whose order is unclear")
	}
	return c, nil
}
