package main

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oncekit/oncekit/kit"
	"github.com/oncekit/oncekit/kit/console"
)

// serve answers requests and applies events until ctx ends, or one of its parts fails.
func serve(ctx context.Context, cfg config, vendors []vendor, log *slog.Logger) error {
	work, ctx := errgroup.WithContext(ctx)
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", healthHandler(vendors, log))
	var operators []kit.Operator
	for _, v := range vendors {
		operators = append(operators, v)
		mux.Handle("POST /"+v.name, v.Handler(v.name))
		work.Go(func() error { return v.Run(ctx) })
		if v.atStart != nil {
			work.Go(func() error { v.atStart(ctx); return nil })
		}
	}
	work.Go(func() error { return listen(ctx, "listening", cfg.listen, mux, log) })
	if cfg.console != "" {
		work.Go(func() error {
			pages, err := console.New(console.Config{Operators: operators, Authorize: console.Password(cfg.password), Logger: log})
			if err != nil {
				return err
			}
			return listen(ctx, "serving the console", cfg.console, pages, log)
		})
	}
	<-ctx.Done()
	log.Info("shutting down")
	return work.Wait()
}

// listen logs the announcement with its address, and serves handler until ctx ends.
func listen(ctx context.Context, announcement, address string, handler http.Handler, log *slog.Logger) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	log.Info(announcement, "address", listener.Addr().String())
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		log.Warn("cutting off slow requests; a vendor will send its deliveries again")
		return server.Close()
	}
	return nil
}
