package operations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/oncekit/oncekit/kit"
)

var errPlanned = errors.New("a planned failure")

func accountName(account int) string { return fmt.Sprint("account-", account) }

func accountOf(name string) int {
	account, _ := strconv.Atoi(strings.TrimPrefix(name, "account-"))
	return account
}

// write is what a handler does: it notes an event's effect, and sets a value or, if that is empty,
// deletes it. It leaves out either part that has no name.
type write struct{ account, effect, name, value string }

func (r *replica) store(ctx context.Context, tx *sql.Tx, w write) (err error) {
	if w.effect != "" {
		_, err = tx.ExecContext(ctx, `INSERT INTO effects VALUES ($1, $2, $3, `+r.world.db.settings()+`, $4)`, //nolint:gosec // It joins constants.
			w.account, w.effect, w.value, int64(r.world.elapsed()))
	}
	switch {
	case err != nil || w.name == "":
	case w.value == "":
		_, err = tx.ExecContext(ctx, `DELETE FROM held WHERE account = $1 AND name = $2`, w.account, w.name)
	default:
		_, err = tx.ExecContext(ctx, `INSERT INTO held VALUES ($1, $2, $3) ON CONFLICT (account, name) DO UPDATE SET value = $3`, w.account, w.name, w.value)
	}
	return err
}

// handle is every handler. While its account has a fault, it misbehaves for two writes in three.
func (r *replica) handle(ctx context.Context, tx *sql.Tx, w write) error {
	sleep(ctx, r.world.plan.work)
	if err := r.store(ctx, tx, w); err != nil {
		return err
	}
	// Ids differ from run to run, so they have no part in the choice.
	choice := crc32.ChecksumIEEE([]byte(w.name + r.world.about(w.effect)))
	for _, k := range handlerFaults {
		if choice%3 > 0 && r.world.meets(accountOf(w.account), k) {
			r.log.Info(string(k), "account", w.account, "event_id", eventID(ctx), "name", w.name)
			return r.misbehave(ctx, tx, k, accountOf(w.account), choice/3)
		}
	}
	return nil
}

var settingChanges = []string{`SET LOCAL search_path = pg_catalog`, `SET search_path = pg_catalog`, `SET LOCAL ROLE pg_monitor`, `SET ROLE pg_monitor`}

func (r *replica) misbehave(ctx context.Context, tx *sql.Tx, k kind, account int, choice uint32) (err error) {
	w := r.world
	switch k {
	case handlerFails:
		return errPlanned
	case handlerPanics:
		panic(errPlanned)
	case handlerHangs, handlerIgnoresCtx:
		w.hanging.Add(1)
		defer w.hanging.Add(-1)
		if k == handlerIgnoresCtx {
			ctx = context.WithoutCancel(ctx)
		}
		w.hang(ctx, account, k)
		return ctx.Err()
	case handlerSets:
		if w.db.IsPostgres() {
			_, err = tx.ExecContext(ctx, settingChanges[int(choice)%len(settingChanges)])
		}
		return err
	default:
	}
	w.locked(func() { w.enders[ender{account, eventID(ctx)}] = true })
	switch k {
	case handlerCommits:
		return tx.Commit()
	case handlerCommitsFails:
		return errors.Join(tx.Commit(), errPlanned)
	case handlerRollsBack:
		return tx.Rollback()
	case handlerCommitsSQL:
		_, err = tx.ExecContext(ctx, `COMMIT`)
	default:
		_, err = tx.ExecContext(ctx, `ROLLBACK`)
	}
	return err
}

// ender is an event whose handler has ended its transaction. What a reconcile found has no id.
type ender struct {
	account int
	id      string
}

// afterRun is one call of After.
type afterRun struct {
	// began is on the true clock, and ended is 0 unless it succeeded.
	began time.Time
	ended time.Duration
}

func (r *replica) after(ctx context.Context, account, id string) error {
	w, run := r.world, &afterRun{began: r.world.now()}
	if !r.link.awake() {
		return errRefused
	}
	w.locked(func() { w.afters[id] = append(w.afters[id], run) })
	sleep(ctx, w.plan.work)
	if w.meets(accountOf(account), afterHangs) {
		w.hang(ctx, accountOf(account), afterHangs)
		return errPlanned
	}
	if w.meets(accountOf(account), afterFails) || !r.link.awake() {
		return errPlanned
	}
	w.locked(func() { run.ended = w.elapsed() })
	return nil
}

// observer tells a record's handlers which event they are running for.
type observer struct{}

type eventKey struct{}

func (observer) Start(ctx context.Context, a kit.Activity) (context.Context, func(kit.Ending)) {
	if strings.Contains(a.Type, " ") { // Work on a record, such as "product reconcile", is no event.
		a.Ref = ""
	}
	return context.WithValue(ctx, eventKey{}, a.Ref), func(kit.Ending) {}
}

func (observer) Trace(context.Context) string { return "" }
func (observer) Watch(kit.Operator) func()    { return func() {} }

func eventID(ctx context.Context) string {
	id, _ := ctx.Value(eventKey{}).(string)
	return id
}
