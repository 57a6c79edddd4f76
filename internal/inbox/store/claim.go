package store

import (
	"context"
	"time"

	"github.com/oncekit/oncekit/internal/db"
	"github.com/oncekit/oncekit/internal/lease"
)

// Head is the first row that an account has in a state.
type Head struct {
	Account int64
	State   State
	Due     int64
	// Now is the database's time, to which a Claimed row's Due belongs.
	Now int64
}

// Heads returns the accounts' heads, for each state up to Parked. It is one statement.
func (s *Store) Heads(ctx context.Context, accounts []int64) (heads []Head, err error) {
	err = s.Peek(ctx, func(q db.Session) error {
		heads, err = db.All(q, func(h *Head) []any { return []any{&h.Account, &h.State, &h.Due, &h.Now} }, s.sql.Heads, accounts, db.FromNow(0))
		return err
	})
	return heads, err
}

// MoveStep is the most rows that one Wake or Expire moves.
const MoveStep = 2000

// Wake makes the accounts' Waiting rows that are due by then claimable, and returns their number.
func (s *Store) Wake(ctx context.Context, accounts []int64, by int64) (int64, error) {
	return s.promptly(ctx, s.sql.Wake, accounts, by, MoveStep)
}

// Expire makes claimable the rows whose lease is over, but for those that owner still holds.
// It passes over rows that are locked, and returns the number that it moved.
func (s *Store) Expire(ctx context.Context, accounts []int64, owner int64, held []int64) (moved int64, err error) {
	return s.promptly(ctx, s.sql.Expire, accounts, db.FromNow(0), MoveStep, owner, held)
}

// promptly runs a statement that other accounts wait for.
func (s *Store) promptly(ctx context.Context, query string, args ...any) (int64, error) {
	ctx, cancel := s.Promptly(ctx)
	defer cancel()
	return s.Change(ctx, query, args...)
}

// Taker says which rows a replica may claim.
type Taker struct {
	// Handlers are those that it has. It takes a row that needs another only if that
	// was left before Recheck, to see whether the other's replica is still live.
	Handlers []string
	Recheck  int64
}

// Claim asks for rows, which become Owner's for a lease.
//
// Of the Owed rows that have the same record, only the oldest is taken, and only while none is Claimed.
// A row at StageAfter is noted as having begun at Now, unless it had or the Taker cannot run it.
type Claim struct {
	Wants []Want
	Taker
	Owner, Now int64
	// Bytes ends the claim once the payloads add up to it.
	Bytes int
}

// Want is one account's share of a [Claim].
type Want struct {
	Account int64
	// State is Ready or Owed.
	State State
	// Floor lets the claim pass over rows that were due before it.
	Floor int64
	Limit int
}

// Conditions is what held for an account when its rows were claimed.
type Conditions struct {
	// Elsewhere has the handlers that the claimer lacks and a live replica has declared.
	Elsewhere []string
	Paused    int64
}

// Claim takes rows, and gives their accounts' conditions.
func (s *Store) Claim(ctx context.Context, c Claim) (rows []Row, conditions map[int64]Conditions, err error) {
	ctx, cancel := s.Promptly(ctx)
	defer cancel()
	err = db.InTx(ctx, s, db.ForBookkeeping, func(tx *db.Tx) error {
		rows, err = s.dialect.Claim(tx.Session, c)
		if err != nil || len(rows) == 0 {
			return err
		}
		conditions, err = s.conditions(tx.Session, db.Column(c.Wants, func(w *Want) int64 { return w.Account }), c.Handlers)
		return err
	})
	return rows, conditions, err
}

// Conditions returns the accounts' conditions for a replica that has these handlers.
func (s *Store) Conditions(ctx context.Context, accounts []int64, handlers []string) (conditions map[int64]Conditions, err error) {
	err = s.Peek(ctx, func(q db.Session) error {
		conditions, err = s.conditions(q, accounts, handlers)
		return err
	})
	return conditions, err
}

func (s *Store) conditions(q db.Session, accounts []int64, handlers []string) (map[int64]Conditions, error) {
	type declared struct {
		account, paused int64
		name            string
	}
	conditions := map[int64]Conditions{}
	note := func(d declared) bool {
		c := conditions[d.account]
		if d.name != "" {
			c.Elsewhere = append(c.Elsewhere, d.name)
		}
		c.Paused = max(c.Paused, d.paused)
		conditions[d.account] = c
		return true
	}
	return conditions, db.Each(q, func(d *declared) []any { return []any{&d.account, &d.name, &d.paused} }, note, s.sql.Declared, accounts, handlers)
}

// Busy reports whether the accounts have a row that t may claim, or if claimed is set one that anybody has.
func (s *Store) Busy(ctx context.Context, accounts []int64, t Taker, claimed bool) (bool, error) {
	highest := Owed
	if claimed {
		highest = Claimed
	}
	return s.exists(ctx, s.sql.Busy, accounts, t.Handlers, t.Recheck, int64(highest))
}

// Renew extends the lease on rows. It passes over those that a transaction has locked, which that protects.
func (s *Store) Renew(ctx context.Context, owner int64, ids []int64) error {
	_, err := s.promptly(ctx, s.sql.Renew, owner, ids, db.FromNow(lease.Length))
	return err
}

// Release gives up rows at a stage, at no cost to them. Anybody may claim them after the delay.
func (s *Store) Release(ctx context.Context, owner int64, stage Stage, ids []int64, delay time.Duration) error {
	_, err := s.Change(ctx, s.sql.Release, owner, ids, db.FromNow(delay), int64(stage))
	return err
}

// Leave gives up rows at a stage, to a replica that has the handler.
func (s *Store) Leave(ctx context.Context, owner int64, stage Stage, ids []int64, handler string, now int64) error {
	_, err := s.Change(ctx, s.sql.Leave, owner, ids, handler, now, int64(stage))
	return err
}

// SetCrashes writes a row's count of crashes.
func (s *Store) SetCrashes(ctx context.Context, owner int64, row *Row, crashes int) error {
	changed, err := s.Change(ctx, s.sql.Crashes, owner, row.ID, int64(row.Stage), crashes)
	return db.Owned(changed, err, 1)
}

// Deferral is where a row that has failed goes.
type Deferral struct {
	// State is Waiting, with Due, or Parked or InDoubt.
	State         State
	Due           int64
	Reason, Cause string
	// Record is the first key of a row at StageApply, for [Store.Behind].
	Record string
}

// Defer gives up a row that has failed, and saves its counts.
func (s *Store) Defer(ctx context.Context, owner int64, row *Row, d Deferral) error {
	if d.State != Waiting {
		d.Due = Never
	}
	changed, err := s.Change(ctx, s.sql.Defer, owner, row.ID, int64(row.Stage),
		int64(d.State), d.Due, row.Attempts, row.Outages, row.FailingSince, d.Reason, d.Cause, d.Record)
	return db.Owned(changed, err, 1)
}

// Owns reports whether the session sees a row as the owner's, and still at its stage.
func (s *Store) Owns(q db.Session, owner int64, row *Row) (bool, error) {
	return q.Changed(s.sql.Owns, owner, row.ID, int64(row.Stage))
}

// Finish ends a row at StageAfter, if it is still the owner's.
func (s *Store) Finish(ctx context.Context, owner, id int64) error {
	changed, err := s.Change(ctx, s.sql.Finish, owner, id)
	return db.Owned(changed, err, 1)
}

// Behind returns up to limit of an account's rows that were parked, unapplied, with one of these records, in order of id.
func (s *Store) Behind(ctx context.Context, account int64, records []string, after int64, limit int) ([]Row, error) {
	return db.Select(ctx, s.DB, (*Row).Fields, s.sql.Behind, account, records, after, limit)
}
