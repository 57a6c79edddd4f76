package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/oncekit/oncekit/birp"
)

var apiReads = metric{name: "reads of the API", unit: count}

func busyJobs(s settings) (jobs []job) {
	const n = 5_120
	oneProperty := small
	oneProperty.properties = 1
	for _, e := range s.engines() {
		name, level := "busy/"+e.name+"/", e.on(ours, n, poolSize, busyStockLevel)
		jobs = append(jobs,
			single(name+"property", target{}, e.on(ours, n, poolSize, applying{feed: oneProperty}.oncekit(timed)),
				e.on(fmt.Sprintf("%d properties", manyProperties), n, poolSize, applying{feed: small}.oncekit(timed))),
			job{rows: []row{compare(name+"stock-level", target{}, level), {name: name + "stock-level-reads", ours: figure{level, apiReads}}}})
	}
	return jobs
}

// busyStockLevel raises one stock level n times, with a webhook for each, and
// ends when all are finished. The mirror must then hold the last quantity.
func busyStockLevel(ctx context.Context, d *database, n int) (sample, error) {
	var quantity, reads atomic.Int64
	level := func(quantity int64) []byte {
		return fmt.Appendf(nil, `{"id":1,"sku":"TWL-0000001","quantity":%d}`, quantity)
	}
	api := http.NewServeMux()
	api.HandleFunc("GET /stock-levels/1", func(w http.ResponseWriter, _ *http.Request) {
		reads.Add(1)
		replyJSON(w, level(quantity.Load()))
	})
	app, err := newBIRPApp(ctx, d, birp.StockLevel, api)
	if err != nil {
		return nil, err
	}
	got, err := timed(ctx, n, func(ctx context.Context) error {
		d.onClose(start(ctx, app.runner))
		if err := inParallel(ctx, senders, n, func(ctx context.Context, i int) error {
			return signed(birpHeader, birpEvent(i, "stock_level.updated", level(quantity.Add(1)))).to(ctx, app.hook)
		}); err != nil {
			return err
		}
		return until(ctx, 10*time.Millisecond, func() (bool, error) {
			pending, err := unfinished(ctx, app.runner)
			return pending == 0, err
		})
	})
	if err != nil {
		return nil, err
	}
	got[apiReads] = float64(reads.Load())
	var held int
	err = d.QueryRowContext(ctx, `SELECT value FROM mirror`).Scan(&held)
	return got, errors.Join(err, expect("the held quantity", held, n))
}
