package worker

import (
	"slices"

	"github.com/oncekit/oncekit/internal/inbox/store"
)

// lane holds the jobs of one record, which run in turn.
type lane struct {
	queue *accountQueue
	key   string
	jobs  []*job
	// users counts the jobs that are out of the lane and may come back.
	users int
}

// phase is a run of jobs of one rank. Only those of an account's first phase are in lanes.
type phase struct {
	rank, held int
	waiting    []*job
}

// accountQueue holds the jobs of one account.
type accountQueue struct {
	id int64
	// jobs counts those to apply, afters the rest, and batches those that workers have.
	jobs, afters, batches int
	byKey                 map[string]*lane
	// ready has the lanes that have jobs and no user.
	ready  []*lane
	phases []*phase
	reads  breaker
}

// lanes is all that an engine holds. The engine's mutex guards it.
type lanes struct {
	held           map[*job]struct{}
	bytes, batches int
	queues         map[int64]*accountQueue
	// turns has the accounts with ready lanes, in the order that they are served.
	turns []*accountQueue
}

func newLanes() lanes { return lanes{held: map[*job]struct{}{}, queues: map[int64]*accountQueue{}} }

func (s *lanes) isApplying(account int64) bool {
	q := s.queues[account]
	return q != nil && q.batches > 0
}

func (q *accountQueue) count(j *job) *int {
	if j.Stage == store.StageAfter {
		return &q.afters
	}
	return &q.jobs
}

func (s *lanes) hold(j *job) {
	if s.queues[j.Account] == nil {
		s.queues[j.Account] = &accountQueue{id: j.Account, byKey: map[string]*lane{}}
	}
	*s.queues[j.Account].count(j)++
	s.held[j] = struct{}{}
	s.bytes += len(j.Payload)
}

// drop forgets a job. It must not be waiting in a lane or a phase, unless the engine has stopped.
func (s *lanes) drop(j *job) {
	q := s.queues[j.Account]
	s.leave(j)
	s.leavePhase(q, j)
	delete(s.held, j)
	s.bytes -= len(j.Payload)
	*q.count(j)--
	if q.jobs == 0 && q.afters == 0 {
		delete(s.queues, j.Account)
	}
}

// push adds a held job to the end of its record's lane, now or when its phase comes.
func (s *lanes) push(j *job) {
	q := s.queues[j.Account]
	if j.rank != 0 {
		if len(q.phases) == 0 || q.phases[len(q.phases)-1].rank != j.rank {
			q.phases = append(q.phases, &phase{rank: j.rank})
		}
		j.phase = q.phases[len(q.phases)-1]
		j.phase.held++
		if j.phase != q.phases[0] {
			j.phase.waiting = append(j.phase.waiting, j)
			return
		}
	}
	s.enterLane(q, j)
}

func (s *lanes) leavePhase(q *accountQueue, j *job) {
	if j.phase == nil {
		return
	}
	j.phase.held--
	for len(q.phases) > 0 && q.phases[0].held == 0 {
		q.phases = q.phases[1:]
	}
	if len(q.phases) > 0 {
		for _, waiting := range q.phases[0].waiting {
			s.enterLane(q, waiting)
		}
		q.phases[0].waiting = nil
	}
}

func (s *lanes) enterLane(q *accountQueue, j *job) {
	l := q.byKey[j.record()]
	if l == nil {
		l = &lane{queue: q, key: j.record()}
	}
	if l.key != "" {
		q.byKey[l.key] = l
	}
	l.jobs = append(l.jobs, j)
	if len(l.jobs) == 1 && l.users == 0 {
		s.markReady(l)
	}
}

func (s *lanes) markReady(l *lane) {
	q := l.queue
	q.ready = append(q.ready, l)
	if len(q.ready) == 1 {
		s.turns = append(s.turns, q)
	}
}

// next returns the place in turns of the account to serve, or -1. The last few of the
// workers are kept for accounts that have none, so that one whose handlers hang stops no other.
func (s *lanes) next(workers, kept int) int {
	if s.batches >= workers {
		return -1
	}
	return slices.IndexFunc(s.turns, func(q *accountQueue) bool { return q.batches == 0 || s.batches < workers-kept })
}

// take removes up to limit jobs, which may share a transaction, of the account at a place in
// turns. Call done when the transaction is over.
func (s *lanes) take(place, limit int) (batch []*job, done func()) {
	q := s.turns[place]
	s.turns = slices.Delete(s.turns, place, place+1)
	for len(q.ready) > 0 && len(batch) < limit {
		l := q.ready[0]
		if l.jobs[0].alone {
			if len(batch) > 0 {
				break
			}
			limit = 1
		}
		q.ready = q.ready[1:]
		for len(l.jobs) > 0 && len(batch) < limit && (l.users == 0 || !l.jobs[0].alone) {
			batch = append(batch, l.takeFirst())
		}
	}
	if len(q.ready) > 0 {
		s.turns = append(s.turns, q)
	}
	q.batches++
	s.batches++
	return batch, func() {
		q.batches--
		s.batches--
	}
}

func (l *lane) takeFirst() *job {
	j := l.jobs[0]
	j.lane, l.jobs = l, l.jobs[1:]
	l.users++
	return j
}

// withFollowers returns taken jobs, and takes those that wait behind them in their lanes.
func withFollowers(jobs []*job) []*job {
	for _, j := range slices.Clone(jobs) {
		for j.lane != nil && len(j.lane.jobs) > 0 {
			jobs = append(jobs, j.lane.takeFirst())
		}
	}
	return jobs
}

// putBack returns taken jobs to the front of their lanes.
func (s *lanes) putBack(jobs []*job) {
	for _, j := range slices.Backward(jobs) {
		j.lane.jobs = slices.Insert(j.lane.jobs, 0, j)
		s.leave(j)
	}
}

// leave ends a taken job's use of its lane.
func (s *lanes) leave(j *job) {
	l := j.lane
	if l == nil {
		return
	}
	j.lane = nil
	l.users--
	switch {
	case l.users > 0:
	case len(l.jobs) > 0:
		s.markReady(l)
	default:
		delete(l.queue.byKey, l.key)
	}
}
