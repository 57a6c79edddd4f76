package inbox

import (
	"github.com/oncekit/oncekit/internal/inbox/account"
	"github.com/oncekit/oncekit/internal/inbox/catchup"
)

// What a vendor's package needs of the inbox's parts.
type (
	Account  = account.Account
	Identity = account.Identity
	Task     = account.Task
	Decision = account.Decision
	FollowUp = account.FollowUp
	Txn      = account.Txn
	CatchUp  = catchup.Run
	Item     = catchup.Item
)

// ErrNotNeeded is the answer of a catch-up that had no reason to ask the vendor.
var ErrNotNeeded = catchup.ErrNotNeeded

// Save replaces the marks under key, as JSON, when the transaction commits.
func Save[T any](t Txn, key string, marks *T) error { return account.Save(t, key, marks) }
