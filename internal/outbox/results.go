package outbox

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/outbox/store"
	"github.com/oncekit/oncekit/kit"
)

const (
	// slowBatch is how long a batch of results may run before another starts beside it.
	slowBatch = 100 * time.Millisecond
	// rerunRest is the pause after the SDK's own statements have failed for a lone result.
	rerunRest = 100 * time.Millisecond
	// maxLostRaces is how often a deadlock or a failure to serialize is rerun with no backoff.
	maxLostRaces = 3
)

// results are the answered writes that a shift has read.
type results struct {
	answered    []*result
	resultsRead time.Time
	// handling has those of the batches that are running, the newest of which began at batchBegan.
	handling   map[int64]bool
	batches    int
	batchBegan time.Time
	// failedResults are for the next step to record.
	failedResults []store.Change
}

type result struct {
	store.Write
	reply Reply
	// unreadable is set if the stored reply is damaged.
	unreadable error
	// alone is set if it may fail, and so must not share a transaction.
	alone     bool
	lostRaces int
}

func newResults(writes []store.Write) []*result {
	return db.Column(writes, func(w *store.Write) *result {
		r := &result{Write: *w, alone: w.Faults > 0}
		r.unreadable = json.Unmarshal(w.Reply, &r.reply)
		return r
	})
}

// startResults lets results gather behind a running batch, unless that is slow or they fill one of their own.
func (s *shift) startResults(ctx context.Context) {
	if s.stopping && len(s.answered) > 0 {
		s.answered = nil
		s.want(nothing)
	}
	for len(s.answered) > 0 && s.batches < s.db.MaxWorkers(0) {
		size := handler.BatchSize(s.db, time.Duration(s.resultCost.Load()))
		if s.batches > 0 && len(s.answered) < size && time.Since(s.batchBegan) < slowBatch {
			return
		}
		batch := s.answered[:min(size, len(s.answered))]
		if i := slices.IndexFunc(batch, func(r *result) bool { return r.alone }); i >= 0 {
			batch = batch[:max(i, 1)]
		}
		s.answered, s.batchBegan = s.answered[len(batch):], time.Now()
		s.batches++
		for _, r := range batch {
			s.handling[r.ID] = true
		}
		s.spawn(func() func() {
			again, failed := s.runBatch(ctx, batch)
			return func() { s.endBatch(batch, again, failed) }
		})
	}
}

func (s *shift) endBatch(batch, again []*result, failed []store.Change) {
	s.batches--
	for _, r := range batch {
		delete(s.handling, r.ID)
	}
	s.answered, s.failedResults = slices.Concat(again, s.answered), append(s.failedResults, failed...)
	s.want(agenda{review: true, after: nothing.after}) // The results have left their lanes, and may have queued writes.
	s.stopping = s.stopping || s.broken()
}

// runBatch returns the results that are still to run, and what to record of one that failed.
// It runs beside the shift's goroutine.
func (s *shift) runBatch(ctx context.Context, batch []*result) (again []*result, failed []store.Change) {
	if s.batchesRunning.Add(1) > 1 && s.db.NeedsProbe(0) {
		s.db.Probe(ctx, 0)
	}
	defer s.batchesRunning.Add(-1)
	spans := &spans{}
	run := s.newBatch(batch, spans).Run(ctx, s.db)
	if run.Cost > 0 {
		s.resultCost.Store(int64(run.Cost))
	}
	if run.Err == nil {
		s.progressed.Store(true)
		spans.end(batch, run.Ran, -1, kit.Ending{})
		return batch[run.Ran:], nil
	}
	if run.Disconnected {
		s.warnDatabase(ctx, run.Err)
	}
	blamed := min(run.Ran, len(batch)-1)
	r := batch[blamed]
	run.Outages = int(r.Attempts - r.Faults)
	ending, committed := kit.Ending{State: kit.StateRerun, Err: run.Err}, 0
	verdict := handler.Blame(run.Failure)
	if verdict == handler.Outage && run.Class == db.Contended && r.lostRaces < maxLostRaces {
		verdict = handler.Rerun
		r.lostRaces++
	}
	switch verdict {
	case handler.Committed:
		s.log.ErrorContext(ctx, "OnResult committed its transaction", "account", s.account.name, "id", r.Ref)
		s.progressed.Store(true)
		again, committed = batch[blamed+1:], blamed+1
	case handler.Lost:
	case handler.Rerun, handler.RerunAlone:
		again = batch
		s.prepareRerun(ctx, batch, r, &run)
	default:
		change := s.rules().afterFailedResult(&r.Write, verdict, run.Err)
		ending.State = change.State
		s.report(ctx, s.account, &r.Write, change.State, run.Err)
		again, failed = slices.Concat(batch[:blamed], batch[blamed+1:]), []store.Change{change}
	}
	spans.end(batch, committed, blamed, ending)
	return again, failed
}

// prepareRerun sets apart the result that failed, or all of them if any may have.
func (s *shift) prepareRerun(ctx context.Context, batch []*result, blamed *result, run *handler.Result) {
	for _, r := range batch {
		r.alone = r.alone || r == blamed || run.Phase != handler.Running
	}
	if len(batch) > 1 || ctx.Err() != nil {
		return
	}
	if run.Class != db.Contended {
		s.warnDatabase(ctx, run.Err)
		s.reportDatabase(run.Err)
	}
	time.Sleep(rerunRest)
}

func (s *shift) newBatch(batch []*result, spans *spans) handler.Batch {
	return handler.Batch{
		Size: len(batch), Timeout: s.cfg.Options.HandlerTimeout,
		Record: func(tx db.Session, from, to int) error {
			rules := s.rules()
			saved, err := s.store.Save(tx, db.Column(batch[from:to], func(r **result) store.Change {
				return rules.afterResult(&(*r).Write, (*r).reply.Refusal)
			}))
			return db.Owned(saved, err, to-from)
		},
		Recorded: func(tx db.Session, i int) (bool, error) {
			open, err := s.store.Unfinished(tx, batch[i].ID)
			return !open && err == nil, err
		},
		Handler: func(i int) func(context.Context, *sql.Tx) error {
			return func(ctx context.Context, tx *sql.Tx) error {
				r := batch[i]
				if r.unreadable != nil {
					return handler.Park(r.unreadable)
				}
				if s.cfg.Observer != nil {
					ctx = spans.start(s.observe(ctx, kit.StepResult, s.account.name, &r.Write))
				}
				return s.cfg.OnResult(ctx, tx, Result{
					Account: s.account.name, ID: r.Ref, Sender: s.account.currentSender(),
					Request: r.Request, Known: r.Known, Refused: r.Refused, Reply: r.reply,
				})
			}
		},
	}
}

// spans are the observed runs of one batch, in order. A handler that was given up on may start one late.
type spans struct {
	mu   sync.Mutex
	ends []func(kit.Ending)
}

func (s *spans) start(ctx context.Context, end func(kit.Ending)) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ends = append(s.ends, end)
	return ctx
}

// end gives the first so many their write's outcome, the blamed one its ending, and the rest a rerun.
func (s *spans) end(batch []*result, committed, blamed int, ending kit.Ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, end := range s.ends {
		switch {
		case i < committed && batch[i].Refused:
			end(kit.Ending{State: kit.StateRefused})
		case i < committed:
			end(kit.Ending{State: kit.StateSent})
		case i == blamed:
			end(ending)
		default:
			end(kit.Ending{State: kit.StateRerun})
		}
	}
}
