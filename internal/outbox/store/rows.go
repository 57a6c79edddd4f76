package store

import "github.com/oncekit/oncekit/kit"

// Stage is what the outbox does next with a write. What a person sees is its [kit.State].
type Stage string

// The stages. Package outbox describes the moves between them.
const (
	// Review has just joined or left a lane, which may therefore need a new head.
	Review Stage = "review"
	// Waiting waits for its turn in a lane, or for a person.
	Waiting Stage = "waiting"
	// Ready may be sent, and has never run.
	Ready Stage = "ready"
	// Sending may be on its way. If it has a Due, nobody awaits its reply, and it may land until then.
	Sending Stage = "sending"
	// Retry is sent again once it is due.
	Retry Stage = "retry"
	// Answered has the vendor's last word, and is owed to OnResult once it is due.
	Answered Stage = "answered"
	// Done is kept only for its ID and outcome.
	Done Stage = "done"
)

// Request is what a write sends.
type Request struct {
	// Type is the method and, if there is one, a space and the route.
	Type string
	// Path is empty if it needs the value of Subject.
	Path    string
	IfMatch string
	// Subject is the [Name] of what the write is about, if it has one.
	Subject string
	Body    []byte
}

// Entry is a write to be queued.
type Entry struct {
	Account          int64
	Ref, Lane, Trace string
	Request
	// Digest stands for the Request once that is dropped.
	Digest   []byte
	Refusals int64
	// WantsResult is set if the outbox that queued it has an OnResult.
	WantsResult bool
	Created     int64
}

// Args lists the entry's fields in order, with those of its Request in its place.
func (e *Entry) Args() []any {
	return []any{e.Account, e.Ref, e.Lane, e.Trace, e.Type, e.Path, e.IfMatch, e.Subject, e.Body, e.Digest, e.Refusals, e.WantsResult, e.Created}
}

// Progress is all that changes in a write.
type Progress struct {
	Stage Stage
	State kit.State
	// Due is 0 for at once. In stage Done it equals Finished.
	Due int64
	// SentAt is the time of the first attempt that may have run, or 0 if none may have.
	SentAt int64
	// Refusals and Successors number the idempotency key.
	Refusals, Successors int64
	// Attempts counts all failures. Faults counts those that were OnResult's own, which began at FailingSince.
	Attempts, Faults, FailingSince int64
	Reason, Cause                  string
	// Refused is set once the vendor has turned it down.
	Refused  bool
	Finished int64
}

// Write is a stored write.
type Write struct {
	ID, Account      int64
	Ref, Lane, Trace string
	WantsResult      bool
	// HasReply is set from the vendor's last word until the write is finished.
	HasReply bool
	Created  int64
	Digest   []byte
	Progress
	// Request has only its Type, and Reply and Known are empty, unless the operation says "whole".
	Request
	Reply []byte
	// Known is the value of the Request's Subject, if there is one.
	Known string
}

// Columns are those that [Write.Fields] scans, of a table called w.
const Columns = `w.id, w.account, w.ref, w.lane, w.trace, w.wants_result, length(w.reply) > 0, w.created, w.digest,
	w.stage, w.state, w.due, w.sent_at, w.refusals, w.successors, w.attempts, w.faults, w.failing_since,
	w.reason, w.cause, w.refused, w.finished, w.type`

// Fields gives the places for [Columns].
func (w *Write) Fields() []any {
	return []any{
		&w.ID, &w.Account, &w.Ref, &w.Lane, &w.Trace, &w.WantsResult, &w.HasReply, &w.Created, &w.Digest,
		(*string)(&w.Stage), (*string)(&w.State), &w.Due, &w.SentAt, &w.Refusals, &w.Successors, &w.Attempts, &w.Faults, &w.FailingSince,
		&w.Reason, &w.Cause, &w.Refused, &w.Finished, &w.Type,
	}
}

// WholeColumns are those that [Write.WholeFields] scans, before the Subject's value.
const WholeColumns = Columns + `, w.path, w.if_match, w.subject, w.body, w.reply`

// WholeFields gives the places for [WholeColumns] and Known.
func (w *Write) WholeFields() []any {
	return append(w.Fields(), &w.Path, &w.IfMatch, &w.Subject, &w.Body, &w.Reply, &w.Known)
}

// Change gives a write new Progress, if it is still in stage From.
//
// A write that moves to Review or Done leaves its lane, except that a pending one joins
// the lane's end. One that is Finished loses its request and reply.
type Change struct {
	ID   int64
	From Stage
	Progress
	// Reply replaces the stored one, unless it is empty.
	Reply []byte
}

// Name is something that the outbox remembers of an account, such as a booking's id.
type Name struct{ Name, Value string }

// Account is a stored account. Its ID is random, so that none is given out twice.
type Account struct {
	ID      int64
	Name    string
	Erasing bool
}

// Fields gives the places for id, name and erasing.
func (a *Account) Fields() []any { return []any{&a.ID, &a.Name, &a.Erasing} }

// Breaker is the state of an account's outage. It is zero while there is none.
type Breaker struct {
	// Failures sets the wait between probes.
	Failures int64
	// Exposed counts the writes that this outage may leave in doubt.
	Exposed int64
	RetryAt int64
	Reason  string
}

// Lease is an account as its sender finds it.
type Lease struct {
	Breaker
	// Now is the database's time.
	Now int64
}

// Fields gives the places for failures, exposed, retry_at, outage and the time.
func (l *Lease) Fields() []any { return []any{&l.Failures, &l.Exposed, &l.RetryAt, &l.Reason, &l.Now} }

// Due is an account that has work.
type Due struct {
	Account int64
	// Leased is set if it has a sender.
	Leased bool
}

// Fields gives the places for its columns.
func (d *Due) Fields() []any { return []any{&d.Account, &d.Leased} }

// ParkedOrInDoubt is a State that only a [Filter] has. It appears in each database's SQL.
const ParkedOrInDoubt kit.State = "either"

// Filter is a [kit.Filter] with its account resolved and its State filled in.
type Filter struct {
	Accounts            []int64
	ID                  int64
	State               kit.State
	Type, Reason, Cause string
	Since, Until        int64
}

// Args lists the filter's fields in order, and then more.
func (f Filter) Args(more ...any) []any {
	return append([]any{f.Accounts, f.ID, string(f.State), f.Type, f.Reason, f.Cause, f.Since, f.Until}, more...)
}

// Cause is a group of writes that failed alike.
type Cause struct {
	Text          string
	Count, Oldest int64
}

// Fields gives the places for its columns.
func (c *Cause) Fields() []any { return []any{&c.Text, &c.Count, &c.Oldest} }

// Stats counts an account's unfinished writes. Oldest is when the oldest pending one was queued.
type Stats struct {
	Name, Outage                              string
	Pending, Failing, Parked, InDoubt, Oldest int64
}

// Fields gives the places for its columns.
func (s *Stats) Fields() []any {
	return []any{&s.Name, &s.Outage, &s.Pending, &s.Failing, &s.Parked, &s.InDoubt, &s.Oldest}
}
