// Package worker applies the inbox's rows. A dispatcher claims them and sorts them into
// lanes, one for each record, from which workers apply them in batches.
package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/internal/lease"
)

// Mode is when an engine ends.
type Mode int

const (
	// Forever ends with its context.
	Forever Mode = iota
	// Once ends when nothing is due.
	Once
	// Drain ends when no replica has anything due or under way. It returns the errors of what failed.
	Drain
)

// pauseAfterError is the least rest after the database has failed.
const pauseAfterError = 200 * time.Millisecond

// engine is one call of [Run].
type engine struct {
	*account.Set
	mode    Mode
	owner   int64
	started int64
	// stopping ends when no new work may start. Work in flight runs under working.
	stopping, working context.Context
	stop              context.CancelCauseFunc
	work              sync.WaitGroup
	woken             chan struct{}
	// silence fires when no row has been announced for streamPause.
	silence *time.Timer
	// suspect is held by the one row, of those suspected of killing the process, that may run.
	suspect                        db.Semaphore
	errorLog, takeoverLog, lockLog rate.Sometimes

	mu    sync.Mutex
	ready sync.Cond
	lanes
	// claimable has the queues that may have rows, each with the floor of its next claim.
	claimable map[queueID]int64
	// pollAt is when to look for rows next, though not before pollRested.
	pollAt, pollRested time.Time
	// costs has the recent time that a row takes, by account, and under 0 of all.
	costs map[int64]time.Duration
	// applied has, by account, the records that have changed since the last poll.
	applied map[int64][]string
	// locked has, by account, since when and until when its rows have been found locked.
	locked   map[int64][2]time.Time
	failures map[int64]error // by row, in a Drain
}

// queueID names an account's rows that are Ready, or those that are Owed.
type queueID struct {
	account int64
	state   store.State
}

var errFinished = errors.New("finished")

// Run applies rows. It finishes the work in flight, and hands back the rest, before it returns.
func Run(ctx context.Context, set *account.Set, mode Mode) error {
	e := &engine{
		Set: set, mode: mode, owner: lease.NewOwner(), started: set.Now(), working: context.WithoutCancel(ctx),
		woken: make(chan struct{}, 1), silence: time.NewTimer(streamPause), suspect: make(db.Semaphore, 1),
		errorLog: paced(), takeoverLog: paced(), lockLog: paced(),
		lanes: newLanes(), claimable: map[queueID]int64{}, costs: map[int64]time.Duration{0: handler.Budget(set.Store) / 8},
		applied: map[int64][]string{}, locked: map[int64][2]time.Time{}, failures: map[int64]error{},
	}
	e.ready.L = &e.mu
	e.stopping, e.stop = context.WithCancelCause(ctx)
	defer e.stop(nil)
	defer set.Listen(e.announced)()
	for range set.Store.MaxWorkers(set.Workers) {
		e.work.Go(e.applyBatches)
	}
	stopRenewing := lease.Keep(lease.Interval, func() {
		e.renew()
		if mode == Forever {
			e.shed()
		}
	})

	e.dispatch()

	e.wakeWorkers()
	e.work.Wait()
	stopRenewing()
	e.release(slices.Collect(maps.Keys(e.held)), 0)
	return e.result()
}

func paced() rate.Sometimes { return rate.Sometimes{Interval: account.LogInterval} }

func (e *engine) result() error {
	if e.mode == Forever {
		return nil
	}
	if cause := context.Cause(e.stopping); !errors.Is(cause, errFinished) {
		return cause
	}
	var failures []error
	for _, id := range slices.Sorted(maps.Keys(e.failures)) {
		failures = append(failures, e.failures[id])
	}
	return errors.Join(failures...)
}

func (e *engine) wakeWorkers() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ready.Broadcast()
}

// announced implements [account.Listener].
func (e *engine) announced(id, floor int64) {
	if id == 0 {
		e.pollIn(0)
		return
	}
	e.mu.Lock()
	e.expect(queueID{id, store.Ready}, floor)
	e.silence.Reset(streamPause)
	e.mu.Unlock()
	account.Signal(e.woken)
}

// expect notes that a queue may have rows that became due at floor or later.
func (e *engine) expect(q queueID, floor int64) {
	if old, ok := e.claimable[q]; !ok || floor < old {
		e.claimable[q] = floor
	}
}

// timeout is how long a handler that starts now may take. In a run that has a deadline to obey, that cuts it short.
func (e *engine) timeout() time.Duration {
	if deadline, bounded := e.stopping.Deadline(); bounded && e.mode == Once {
		return min(e.HandlerTimeout, max(time.Until(deadline), time.Millisecond))
	}
	return e.HandlerTimeout
}

func (e *engine) pastDeadline() bool { return e.mode == Once && e.timeout() <= time.Millisecond }

func (e *engine) renew() {
	var ids []int64
	e.mu.Lock()
	for j := range e.held {
		if time.Since(j.claimed) > lease.Interval/2 {
			ids = append(ids, j.ID)
		}
	}
	e.mu.Unlock()
	if len(ids) == 0 {
		return
	}
	if err := e.Store.Renew(e.working, e.owner, ids); err != nil {
		e.errorLog.Do(func() { e.Log.Warn("database failed; could not renew claims", "error", err) })
	}
}

// release hands back jobs that were not run, for anybody to claim after the delay.
func (e *engine) release(jobs []*job, delay time.Duration) {
	e.handOver(jobs, func(stage store.Stage, ids []int64) error {
		return e.Store.Release(e.working, e.owner, stage, ids, delay)
	})
	e.pollIn(delay)
}

// leaveTo hands jobs to a replica that has the handler.
func (e *engine) leaveTo(handlerName string, jobs []*job) {
	e.handOver(jobs, func(stage store.Stage, ids []int64) error {
		return e.Store.Leave(e.working, e.owner, stage, ids, handlerName, e.Now())
	})
}

// handOver lets go of jobs whether or not write succeeds. If it fails, their leases run out.
func (e *engine) handOver(jobs []*job, write func(store.Stage, []int64) error) {
	byStage := map[store.Stage][]int64{}
	for _, j := range jobs {
		byStage[j.Stage] = append(byStage[j.Stage], j.ID)
	}
	for stage, ids := range byStage {
		if err := write(stage, ids); err != nil {
			e.errorLog.Do(func() { e.Log.Warn("database failed; could not hand back claims", "error", err) })
		}
	}
	e.forget(jobs...)
}

// databaseFailed deals with a failure that is no row's fault.
func (e *engine) databaseFailed(err error) {
	if e.stopping.Err() != nil {
		return
	}
	if e.mode != Forever && e.Store.Classify(err) != db.Contended && !errors.Is(err, context.DeadlineExceeded) {
		e.stop(err)
		return
	}
	e.errorLog.Do(func() { e.Log.Warn("database failed; will try again", "error", err) })
	select {
	case <-e.stopping.Done():
	case <-time.After(pauseAfterError):
	}
}

// forget drops jobs that have ended or been handed back.
func (e *engine) forget(jobs ...*job) {
	e.mu.Lock()
	for _, j := range jobs {
		e.drop(j)
	}
	if len(e.turns) > 0 {
		e.ready.Signal()
	}
	waiting := len(e.claimable) > 0 || (e.mode != Forever && len(e.held) == 0)
	e.mu.Unlock()
	if waiting {
		account.Signal(e.woken)
	}
}
