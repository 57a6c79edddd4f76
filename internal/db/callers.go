package db

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"

	"github.com/oncekit/oncekit/kit"
)

// Join returns a session in the caller's own transaction.
func (d *DB) Join(ctx context.Context, tx kit.Tx) (Session, error) {
	s := Session{Ctx: ctx, Dialect: d.Dialect}
	switch tx := tx.(type) {
	case *sql.Tx:
		if tx != nil {
			s.On, s.Prepared = tx, map[string]*sql.Stmt{}
			return s, nil
		}
	case interface{ Rollback(context.Context) error }:
		value := reflect.ValueOf(tx)
		s.native = nativeTx{value.MethodByName("Exec"), value.MethodByName("Query")}
		if d.Concurrent() && fits[commandTag](s.native.execMethod) && fits[nativeRows](s.native.queryMethod) {
			return s, nil
		}
	}
	return s, fmt.Errorf("a %T is not a transaction on this database: give a non-nil *sql.Tx, or on PostgreSQL a pgx.Tx", tx)
}

// nativeTx calls a pgx.Tx by reflection: its methods return pgx's own types, so no
// interface can name them without importing it.
type nativeTx struct{ execMethod, queryMethod reflect.Value }

type commandTag interface{ RowsAffected() int64 }

type nativeRows interface {
	Next() bool
	Scan(into ...any) error
	Err() error
	Close()
}

// fits reports whether method is a func(ctx, string, ...any) (R, error).
func fits[R any](method reflect.Value) bool {
	if !method.IsValid() {
		return false
	}
	t := method.Type()
	return t.NumIn() == 3 && t.IsVariadic() && t.NumOut() == 2 && t.Out(0).Implements(reflect.TypeFor[R]())
}

func call[R any](method reflect.Value, st Statement) (result R, err error) {
	out := method.CallSlice([]reflect.Value{reflect.ValueOf(st.Ctx), reflect.ValueOf(st.Text), reflect.ValueOf(st.Args)})
	result, _ = out[0].Interface().(R)
	err, _ = out[1].Interface().(error)
	return result, err
}

func (n nativeTx) exec(st Statement) (int64, error) {
	tag, err := call[commandTag](n.execMethod, st)
	if err != nil {
		return 0, err
	}
	return tag.RowsAffected(), nil
}

func (n nativeTx) query(st Statement) (rows, error) {
	found, err := call[nativeRows](n.queryMethod, st)
	return closingRows{found}, err
}

type closingRows struct{ nativeRows }

func (r closingRows) Close() error {
	r.nativeRows.Close()
	return nil
}
