package worker

import (
	"errors"
	"time"

	"github.com/oncekit/oncekit/internal/handler"
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/store"
	"github.com/oncekit/oncekit/kit"
)

// job is a claimed row.
type job struct {
	store.Row
	account *account.Account
	// elsewhere has the handlers that only other replicas had when it was claimed.
	elsewhere []string
	claimed   time.Time
	// task is nil at [store.StageNone].
	task account.Task
	keys []string
	rank int
	// alone gives it a transaction of its own, so that a failure is surely its fault.
	alone bool

	lane  *lane
	phase *phase
}

// maxCrashes is how often a suspect may take the process down.
const maxCrashes = 4

var errCrashed = errors.New("the process died each time that it ran this event")

func (j *job) decode() (err error) {
	if j.Crashes >= store.SuspectCrashes+maxCrashes {
		return errCrashed
	}
	if j.Refusal != "" {
		return errors.New(j.Refusal)
	}
	if j.Stage == store.StageNone {
		return nil
	}
	defer handler.Recover(&err)
	if j.task, err = j.account.Source().Decode(j.Payload, store.IsTask(j.Ref)); err != nil {
		return err
	}
	j.keys = j.task.Keys()
	if ranked, ok := j.task.(account.Ranked); ok {
		j.rank = ranked.Rank()
	}
	return nil
}

// record returns the job's first key, or "" if it has none.
func (j *job) record() string {
	if len(j.keys) == 0 {
		return ""
	}
	return j.keys[0]
}

func (j *job) decide(txn account.Txn) (d account.Decision, err error) {
	if j.task == nil {
		return account.Decision{Outcome: kit.StateApplied}, nil
	}
	defer handler.Recover(&err)
	txn.Elsewhere = j.elsewhere
	return j.task.Decide(txn)
}
