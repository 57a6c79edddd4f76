package inbox

import (
	"slices"
	"time"

	"github.com/oncekit/oncekit/internal/inbox/store"
)

// job is a claimed row.
type job struct {
	store.Row
	account *Account
	task    Task
	keys    []string
	lane    *lane
	claimed time.Time
	// alone gives it a transaction of its own, so that a failure is surely its fault.
	alone bool
}

// lane holds the jobs of one record, which run in turn.
type lane struct {
	queue *accountQueue
	key   string
	jobs  []*job
	// users counts the jobs that are out of the lane and may come back.
	users int
}

// accountQueue holds the jobs of one account.
type accountQueue struct {
	held  int
	byKey map[string]*lane
	// ready has the lanes that have jobs and no user.
	ready         []*lane
	reads, afters outlet
}

// lanes is all that an engine holds. The engine's mutex guards it.
type lanes struct {
	held   map[int64]*job
	bytes  int
	queues map[int64]*accountQueue
	// turns has the accounts with ready lanes, in the order that they are served.
	turns []*accountQueue
}

func newLanes() lanes { return lanes{held: map[int64]*job{}, queues: map[int64]*accountQueue{}} }

func (s *lanes) heldOf(account int64) int {
	if q := s.queues[account]; q != nil {
		return q.held
	}
	return 0
}

func (s *lanes) hold(j *job) {
	if s.queues[j.Account] == nil {
		s.queues[j.Account] = &accountQueue{byKey: map[string]*lane{}}
	}
	s.queues[j.Account].held++
	s.held[j.ID], s.bytes = j, s.bytes+len(j.Payload)
}

// drop forgets a job. It must not be waiting in a lane, unless the engine has stopped.
func (s *lanes) drop(j *job) {
	s.leave(j)
	delete(s.held, j.ID)
	s.bytes -= len(j.Payload)
	if q := s.queues[j.Account]; q.held > 1 {
		q.held--
	} else {
		delete(s.queues, j.Account)
	}
}

// push adds a held job to the end of its record's lane.
func (s *lanes) push(j *job) {
	q := s.queues[j.Account]
	l := &lane{queue: q}
	if len(j.keys) > 0 {
		if l.key = j.keys[0]; q.byKey[l.key] != nil {
			l = q.byKey[l.key]
		}
		q.byKey[l.key] = l
	}
	if l.jobs = append(l.jobs, j); len(l.jobs) == 1 && l.users == 0 {
		s.markReady(l)
	}
}

func (s *lanes) markReady(l *lane) {
	if l.queue.ready = append(l.queue.ready, l); len(l.queue.ready) == 1 {
		s.turns = append(s.turns, l.queue)
	}
}

// take removes up to limit jobs that may share a transaction, a lane from each
// account in turn.
func (s *lanes) take(limit int) (batch []*job) {
	for len(s.turns) > 0 && len(batch) < limit {
		q := s.turns[0]
		l := q.ready[0]
		if l.jobs[0].alone {
			if len(batch) > 0 {
				break
			}
			limit = 1
		}
		if q.ready, s.turns = q.ready[1:], s.turns[1:]; len(q.ready) > 0 {
			s.turns = append(s.turns, q)
		}
		for len(l.jobs) > 0 && len(batch) < limit && (l.users == 0 || !l.jobs[0].alone) {
			l.jobs[0].lane = l
			batch, l.jobs, l.users = append(batch, l.jobs[0]), l.jobs[1:], l.users+1
		}
	}
	return batch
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
	switch l.users--; {
	case l.users > 0:
	case len(l.jobs) > 0:
		s.markReady(l)
	default:
		delete(l.queue.byKey, l.key)
	}
}
