package inbox

import (
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/catchup"
)

// Account is [account.Account].
type Account = account.Account

// Identity is [account.Identity].
type Identity = account.Identity

// Task is [account.Task].
type Task = account.Task

// Decision is [account.Decision].
type Decision = account.Decision

// FollowUp is [account.FollowUp].
type FollowUp = account.FollowUp

// Txn is [account.Txn].
type Txn = account.Txn

// CatchUp is [catchup.Run].
type CatchUp = catchup.Run

// Item is [catchup.Item].
type Item = catchup.Item

// ErrNotNeeded is the answer of a catch-up that had no reason to ask the vendor.
var ErrNotNeeded = catchup.ErrNotNeeded

// Save replaces the marks under key, as JSON, when the transaction commits.
func Save[T any](t Txn, key string, marks *T) error { return account.Save(t, key, marks) }
