package worker

import (
	"cmp"
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

const (
	// After a claim that emptied the queue, the dispatcher rests for gatherTime a row, up to
	// maxGather rows. A stream of events thus shares claims and commits, and a lone one is not delayed.
	gatherTime, maxGather = time.Millisecond, 24
	// streamPause is the silence after which a stream counts as over.
	streamPause = 2 * time.Millisecond
	// recheckAfter is how long a row is left to another replica, before that one is checked to be still live.
	recheckAfter = time.Minute
)

// dispatch keeps the lanes supplied until the engine stops.
func (e *engine) dispatch() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for e.stopping.Err() == nil {
		wait, err := e.step()
		if err != nil {
			e.databaseFailed(err)
		}
		if wait <= 0 {
			continue
		}
		timer.Reset(wait)
		select {
		case <-e.stopping.Done():
		case <-e.woken:
		case <-timer.C:
		}
	}
}

// step polls and claims as need be, and returns how long it has nothing to do.
func (e *engine) step() (time.Duration, error) {
	e.mu.Lock()
	due := e.untilPoll() <= 0
	e.mu.Unlock()
	if due {
		if err := e.poll(); err != nil {
			return 0, err
		}
	}
	if claim, full := e.nextClaim(); len(claim.Wants) > 0 {
		return 0, e.claim(claim, full)
	}
	e.mu.Lock()
	wait, idle := e.untilPoll(), len(e.held) == 0 && len(e.claimable) == 0
	unchecked := len(e.applied) > 0
	e.mu.Unlock()
	switch {
	case e.mode == Forever || !idle || wait <= 0:
		return wait, nil
	case unchecked: // The poll clears what was replaced.
		e.pollIn(0)
		return 0, nil
	}
	return e.finishUnlessBusy()
}

// finishUnlessBusy stops the engine, unless there is work that it has not seen, or that a Drain must wait for.
func (e *engine) finishUnlessBusy() (time.Duration, error) {
	const wait = 5 * time.Millisecond
	busy, err := e.Store.Busy(e.stopping, e.IDs(), e.taker(), e.mode == Drain)
	if err == nil && !busy {
		e.stop(errFinished)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pollAt = time.Now().Add(wait)
	return wait, err
}

func (e *engine) taker() store.Taker {
	if e.mode != Forever {
		return store.Taker{Handlers: e.Handlers, Recheck: e.started}
	}
	return store.Taker{Handlers: e.Handlers, Recheck: e.Now() - recheckAfter.Microseconds()}
}

func (e *engine) claim(c store.Claim, full bool) error {
	// Once begun, a claim is seen through, or its rows would wait out their lease.
	rows, conditions, err := e.Store.Claim(e.working, c)
	if err != nil {
		e.pollIn(0)
		return err
	}
	slices.SortFunc(rows, func(a, b store.Row) int { return cmp.Compare(a.ID, b.ID) })
	more := e.expectMore(c, rows)
	e.admit(rows, conditions)
	if !more && !full && e.mode == Forever {
		e.gather(gatherTime * time.Duration(min(len(rows), maxGather)))
	}
	return nil
}

// gather rests for up to limit, until the stream is over. A batch can hold deliveries up, so a silence during one does not count.
func (e *engine) gather(limit time.Duration) {
	for over, busy := time.After(limit), true; busy; {
		e.silence.Reset(streamPause)
		select {
		case <-over:
			return
		case <-e.silence.C:
		}
		e.mu.Lock()
		busy = e.batches > 0
		e.mu.Unlock()
	}
}

// expectMore keeps claimable the queues that may have more than the claim took.
func (e *engine) expectMore(c store.Claim, rows []store.Row) (more bool) {
	got, bytes := make(map[queueID]store.Want, len(c.Wants)), 0
	for _, row := range rows {
		q := queueID{row.Account, store.Ready}
		if row.Stage == store.StageAfter {
			q.state = store.Owed
		}
		// A row is never due before it was received.
		got[q] = store.Want{Floor: max(got[q].Floor, row.Received), Limit: got[q].Limit + 1}
		bytes += len(row.Payload)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, w := range c.Wants {
		if q := (queueID{w.Account, w.State}); bytes >= c.Bytes || got[q].Limit >= w.Limit {
			e.expect(q, max(w.Floor, got[q].Floor))
			more = true
		}
	}
	return more
}

// admit decodes claimed rows, and sends each on its way.
func (e *engine) admit(rows []store.Row, conditions map[int64]store.Conditions) {
	jobs, now := make([]*job, len(rows)), time.Now()
	e.mu.Lock()
	for i, row := range rows {
		jobs[i] = &job{Row: row, claimed: now}
		jobs[i].alone = e.TxPerEvent || row.Attempts > 0 || row.Crashes >= store.SuspectCrashes
		e.hold(jobs[i])
	}
	e.mu.Unlock()

	var unwanted, toApply []*job
	for _, j := range jobs {
		j.account = e.WithID(j.Account)
		if j.account == nil || e.stopping.Err() != nil {
			unwanted = append(unwanted, j)
			continue
		}
		j.account.PauseUntil(conditions[j.Account].Paused)
		j.elsewhere = j.account.Elsewhere(conditions[j.Account].Elsewhere)
		if j.Crashes > 0 {
			e.takeoverLog.Do(func() { j.account.Log.Warn("taking over events from a replica that has died or stalled") })
		}
		switch err := j.decode(); {
		case err != nil:
			_, end := j.account.Observe(e.working, kit.StepApply, j.EventID, j.Type, j.Trace)
			end(kit.Ending{State: e.fail(j, handler.Failure{Err: handler.Park(err)}), Err: err})
		case j.Stage == store.StageAfter:
			e.work.Go(func() { e.runAfter(j) })
		default:
			toApply = append(toApply, j)
		}
	}
	if len(unwanted) > 0 {
		e.release(unwanted, 0)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, j := range toApply {
		e.push(j)
	}
	e.ready.Signal()
	if len(toApply) > 0 && len(e.held) > 1 && e.Store.NeedsProbe(e.Workers) {
		e.work.Go(func() {
			e.Store.Probe(e.stopping, e.Workers)
			e.wakeWorkers()
		})
	}
}
