package handler

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/kit"
)

func TestBlame(t *testing.T) {
	broken, outage := errors.New("broken"), &kit.Error{Transient: true}
	for name, c := range map[string]struct {
		Failure
		want Verdict
	}{
		"a handler's error":                 {Failure{Err: broken}, Attempt},
		"a constraint":                      {Failure{Err: broken, Class: db.Rejected}, Attempt},
		"a vendor's refusal":                {Failure{Err: &kit.Error{Status: 401}}, Attempt},
		"a constraint that fails at commit": {Failure{Err: broken, Phase: Committing, Class: db.Rejected}, Attempt},
		"an outage met after its time-out":  {Failure{Err: fmt.Errorf("%w: %w", errTimedOut, outage)}, Attempt},
		"its own deadline":                  {Failure{Err: context.DeadlineExceeded, Disconnected: true}, Attempt},
		"a connection that it always loses": {Failure{Err: broken, Disconnected: true, Outages: maxDisconnects}, Attempt},
		"ignoring its context, in a batch":  {Failure{Err: errAbandoned, Shared: true}, Attempt},

		"a vendor's outage":       {Failure{Err: outage, Outages: 1000}, Outage},
		"a marked error":          {Failure{Err: Transient(broken)}, Outage},
		"a full disk":             {Failure{Err: broken, Class: db.Unavailable}, Outage},
		"a deadlock":              {Failure{Err: broken, Class: db.Contended}, Outage},
		"a lost connection":       {Failure{Err: broken, Disconnected: true}, Outage},
		"a commit with no answer": {Failure{Err: broken, Phase: Committing}, Outage},

		"Park":                       {Failure{Err: Park(outage)}, Parked},
		"a rollback":                 {Failure{Err: EndedError{}, Ending: db.EndedCleanly}, Parked},
		"a rollback in SQL":          {Failure{Err: EndedError{}, Ending: db.EndedBySQL, Shared: true}, InDoubt},
		"a commit":                   {Failure{Err: EndedError{broken}, Ending: db.EndedBySQL, Committed: true}, Committed},
		"a commit that was blocked":  {Failure{Err: EndedError{}, Ending: db.EndedCleanly, Shared: true}, RerunAlone},
		"any error in a batch":       {Failure{Err: Park(broken), Shared: true}, RerunAlone},
		"a batch that lost some row": {Failure{Err: db.ErrNotOwner, Phase: Preparing, Shared: true}, RerunAlone},
		"a row that was taken over":  {Failure{Err: db.ErrNotOwner, Phase: Preparing}, Lost},
		"the SDK's own statement":    {Failure{Err: broken, Phase: Preparing, Class: db.Rejected}, Rerun},
		"a batch that was too large": {Failure{Err: ErrOverran, Shared: true}, Rerun},
	} {
		assert.Equal(t, c.want, Blame(c.Failure), name)
	}
}

func TestCauseLeavesOutWhatDiffersBetweenItems(t *testing.T) {
	for reason, want := range map[string]string{
		`read product "p17": GET /products/p17: 502 Bad Gateway (2 attempts)`: `read product …: GET /products/…: 502 Bad Gateway (… attempts)`,
		`ERROR: column "price" does not exist (SQLSTATE 42703)`:               `ERROR: column "price" does not exist (SQLSTATE 42703)`,
		"no room room_9f3 on 2026-10-01":                                      "no room … on …",
	} {
		assert.Equal(t, want, Cause(reason))
	}
}
