package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	"github.com/oncekit/oncekit/kit"
)

// health is the body of GET /healthz.
type health struct {
	Pending           int64         `json:"pending"`
	OldestPending     time.Duration `json:"oldest_pending_ns"`
	Failing           int64         `json:"failing"`
	Parked            int64         `json:"parked"`
	InDoubt           int64         `json:"in_doubt"`
	SignatureFailures int64         `json:"signature_failures"`
	Accounts          []kit.Stats   `json:"accounts"`
}

func healthHandler(vendors []vendor, log *slog.Logger) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		w.Header().Set("Content-Type", "application/json")
		h, err := readHealth(ctx, vendors)
		if err != nil {
			log.Error("health check failed", "error", err)
			w.WriteHeader(http.StatusServiceUnavailable)
			_ = json.NewEncoder(w).Encode(map[string]string{"error": "the database is unavailable"})
			return
		}
		_ = json.NewEncoder(w).Encode(h)
	}
}

func readHealth(ctx context.Context, vendors []vendor) (h health, err error) {
	for _, v := range vendors {
		accounts, err := v.Stats(ctx)
		if err != nil {
			return h, err
		}
		h.Accounts = append(h.Accounts, accounts...)
	}
	for _, a := range h.Accounts {
		h.Pending += a.Pending
		h.OldestPending = max(h.OldestPending, a.OldestPending)
		h.Failing += a.Failing
		h.Parked += a.Parked
		h.InDoubt += a.InDoubt
		h.SignatureFailures += a.SignatureFailures
	}
	return h, nil
}
