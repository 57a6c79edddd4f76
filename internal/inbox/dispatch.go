package inbox

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/store"
)

const (
	// claimRows and claimBytes bound one claim; heldRows and heldBytes, all that an engine holds.
	claimRows, claimBytes = 1024, 4 << 20
	heldRows, heldBytes   = 4096, 8 << 20
	// An account's share of heldRows stays between these.
	minShare, maxShare = 8, 1024
	// After a claim that emptied the queue, the dispatcher rests for gatherTime a
	// row, up to maxGather rows. A stream of events thus shares claims and commits,
	// and a lone one is not delayed.
	gatherTime, maxGather = time.Millisecond, 16
)

// dispatch keeps the lanes supplied until the engine stops.
func (e *engine) dispatch() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for e.stopping.Err() == nil {
		claimed, rest, err := e.claim()
		if err != nil {
			e.trouble(err)
		} else if !e.draining {
			time.Sleep(rest)
		}
		if claimed || err != nil {
			continue
		}
		e.mu.Lock()
		wait, idle := time.Until(e.pollAt), len(e.held) == 0 && len(e.hot) == 0
		e.mu.Unlock()
		if e.draining && idle {
			wait = e.endDrain()
		}
		timer.Reset(wait)
		select {
		case <-e.stopping.Done():
		case <-e.woken:
		case <-timer.C:
		}
	}
}

// endDrain stops the engine, unless another one still has work. It returns the
// time to wait for that.
func (e *engine) endDrain() time.Duration {
	const wait = 5 * time.Millisecond
	if busy, err := e.store.Busy(e.stopping, e.accountIDs(), e.now()); err != nil {
		e.trouble(err)
	} else if !busy {
		e.stop(errDrained)
	}
	e.pollIn(wait)
	return wait
}

func (e *engine) pollIn(wait time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if at := time.Now().Add(wait); at.Before(e.pollAt) {
		e.pollAt = at
	}
}

// poll finds the work that no wake announces: retries, other replicas' rows,
// dead claims, and rows that committed late, below a floor.
func (e *engine) poll() error {
	e.mu.Lock()
	due := !time.Now().Before(e.pollAt)
	if due {
		e.pollAt = time.Now().Add(e.cfg.PollInterval)
	}
	e.mu.Unlock()
	if !due {
		return nil
	}
	accounts, err := e.store.Due(e.stopping, e.accountIDs(), e.now())
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, account := range accounts {
		e.heat(account, 0)
	}
	return err
}

// wants takes the hot accounts that have room. Equal shares keep one account's
// backlog from crowding out another's events. It reports whether they fill a claim.
func (e *engine) wants() (wants []store.Want, full bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	share := min(max(heldRows/max(len(e.hot), len(e.queues), 1), minShare), maxShare)
	rows := 0
	for account, floor := range e.hot {
		held := e.heldOf(account)
		if held > share/2 || (held > 0 && e.bytes > heldBytes) || e.bytes > 2*heldBytes {
			continue
		}
		delete(e.hot, account)
		wants = append(wants, store.Want{Account: account, Floor: floor, Limit: share / 2})
		if rows += share / 2; rows >= claimRows {
			return wants, len(e.hot) > 0
		}
	}
	return wants, false
}

// claim reports whether it asked the database for rows, and how long to rest before the next.
func (e *engine) claim() (claimed bool, rest time.Duration, err error) {
	if err := e.poll(); err != nil {
		return false, 0, err
	}
	wants, full := e.wants()
	wants = slices.DeleteFunc(wants, func(w store.Want) bool { return e.accountByID(w.Account) == nil })
	if len(wants) == 0 {
		return false, 0, nil
	}
	// Once begun, a claim is seen through, or its rows would wait out their lease.
	rows, err := e.store.Claim(e.working, store.Claim{Wants: wants, Owner: e.owner, Now: e.now(), Until: e.after(lease), Bytes: claimBytes})
	if err != nil {
		return false, 0, err
	}
	slices.SortFunc(rows, func(a, b store.Row) int { return cmp.Compare(a.ID, b.ID) })
	if more := e.reheat(wants, rows); !more && !full {
		rest = gatherTime * time.Duration(min(len(rows), maxGather))
	}
	e.admit(rows)
	return true, rest, nil
}

// reheat keeps hot the accounts that may have more than the claim took.
func (e *engine) reheat(wants []store.Want, rows []store.Row) (more bool) {
	got, bytes := make(map[int64]store.Want, len(wants)), 0
	for _, row := range rows {
		w := got[row.Account]
		// A row is never due before it was received.
		got[row.Account], bytes = store.Want{Floor: max(w.Floor, row.Received), Limit: w.Limit + 1}, bytes+len(row.Payload)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, w := range wants {
		if bytes >= claimBytes || got[w.Account].Limit >= w.Limit {
			e.heat(w.Account, max(w.Floor, got[w.Account].Floor))
			more = true
		}
	}
	return more
}

// admit decodes claimed rows, and sends each on its way.
func (e *engine) admit(rows []store.Row) {
	var jobs []*job
	now := time.Now()
	e.mu.Lock()
	for _, row := range rows {
		if e.held[row.ID] == nil { // or else its lease ran out while it was held
			j := &job{Row: row, claimed: now, alone: row.Attempts > 0 || row.Crashes > 0}
			e.hold(j)
			jobs = append(jobs, j)
		}
	}
	e.mu.Unlock()

	var unwanted []*job
	toApply := jobs[:0]
	for _, j := range jobs {
		if j.account = e.accountByID(j.Account); j.account == nil || e.stopping.Err() != nil {
			unwanted = append(unwanted, j)
		} else if err := e.decode(j); err != nil {
			e.fail(j, Park(err))
		} else if j.Stage > 0 {
			e.startAfter(j)
		} else {
			toApply = append(toApply, j)
		}
	}
	e.release(unwanted)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, j := range toApply {
		e.push(j)
	}
	e.ready.Signal()
}

func (e *engine) decode(j *job) (err error) {
	if j.Crashes > min(maxCrashes, e.cfg.MaxAttempts) {
		return errCrashed
	}
	defer recovered(&err)
	if j.task, err = j.account.Source().Decode(j.Payload, strings.HasPrefix(j.Ref, store.TaskRefs)); err == nil {
		j.keys = j.task.Keys()
	}
	return err
}
