package kit_test

import (
	"database/sql"
	"encoding/json"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/oncekit/oncekit/kit"
)

func date(t *testing.T, text string) kit.Date {
	d, err := kit.ParseDate(text)
	require.NoError(t, err)
	return d
}

// throughSQL stores in in a column of this type, and scans it into out.
func throughSQL(t *testing.T, column string, in, out any) error {
	db, err := sql.Open("sqlite", ":memory:")
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	db.SetMaxOpenConns(1)
	_, err = db.ExecContext(t.Context(), "CREATE TABLE t (v "+column+"); INSERT INTO t VALUES (?)", in)
	require.NoError(t, err)
	return db.QueryRowContext(t.Context(), "SELECT v FROM t").Scan(out)
}

// FuzzDate holds dates and months to package time's reading.
func FuzzDate(f *testing.F) {
	for _, text := range []string{
		"2026-10-01", "0001-01-01", "9999-12-31", "2024-02-29", "2026-02-29", "1900-02-29", "2026-04-31", "2026-12-32",
		"0000-01-01", "2026-00-10", "2026-13-01", "2026-1-01", "+026-10-01", "2026/10/01", "01-10-2026", "๒๕๖๙-10-01",
		"2026-10-01T00:00:00Z", " 2026-10-01", "", "2026-10", "2026-01", "2026-13", "2026-1",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, wantErr := time.Parse(time.DateOnly, text)
		day, err := kit.ParseDate(text)
		if require.Equal(t, wantErr == nil && want.Year() > 0, err == nil); err == nil {
			require.Equal(t, text, day.String())
			require.Equal(t, want, day.In(time.UTC))
			require.Equal(t, kit.DateOf(want.AddDate(0, 0, 1)), day.AddDays(1))
		}
		want, wantErr = time.Parse("2006-01", text)
		month, err := kit.ParseMonth(text)
		if require.Equal(t, wantErr == nil && want.Year() > 0, err == nil); err == nil {
			require.Equal(t, text, month.String())
			require.Equal(t, kit.MonthOf(want), month)
		}
	})
}

func TestDateAndMonthAreThoseOfTheTimesOwnZone(t *testing.T) {
	at := time.Date(2026, 11, 1, 1, 0, 0, 0, time.FixedZone("", 7*3600))
	assert.Equal(t, "2026-11-01 2026-11", kit.DateOf(at).String()+" "+kit.MonthOf(at).String())
	assert.Equal(t, "2026-10-31 2026-10", kit.DateOf(at.UTC()).String()+" "+kit.MonthOf(at.UTC()).String())
}

func TestDatesCountAcrossTheWholeCalendar(t *testing.T) {
	first, last := date(t, "0001-01-01"), date(t, "9999-12-31")
	assert.Equal(t, 3_652_058, last.Sub(first))
	assert.Equal(t, first, last.AddDays(-3_652_058))
	assert.Equal(t, []int{-1, 0, 1}, []int{first.Compare(last), first.Compare(date(t, "0001-01-01")), last.Compare(first)})
}

func TestDayWithNoMidnightStartsOnThatDay(t *testing.T) {
	for zone, want := range map[string]string{
		"America/Santiago": "2026-09-06T01:00:00-03:00", "Asia/Beirut": "2026-03-29T01:00:00+03:00",
	} {
		loc, err := time.LoadLocation(zone)
		require.NoError(t, err)
		assert.Equal(t, want, date(t, want[:10]).In(loc).Format(time.RFC3339))
	}
}

func TestDatesAndMonthsSurviveJSONWhenZeroToo(t *testing.T) {
	type stay struct {
		Day   kit.Date
		Month kit.Month
	}
	for want, in := range map[string]stay{
		`{"Day":"","Month":""}`:                  {},
		`{"Day":"2026-01-01","Month":"2026-01"}`: {date(t, "2026-01-01"), kit.MonthOf(time.Date(2026, 1, 9, 0, 0, 0, 0, time.UTC))},
	} {
		data, err := json.Marshal(in)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(data))
		var out stay
		require.NoError(t, json.Unmarshal(data, &out))
		assert.Equal(t, in, out)
	}
}

func TestDateSurvivesSQL(t *testing.T) {
	for _, column := range []string{"TEXT", "DATE", "BLOB"} {
		for _, in := range []kit.Date{{}, date(t, "2026-10-01")} {
			out := date(t, "1999-01-01")
			require.NoError(t, throughSQL(t, column, in, &out))
			assert.Equal(t, in, out)
		}
	}
	require.ErrorContains(t, throughSQL(t, "INTEGER", 20261001, new(kit.Date)), "YYYY-MM-DD")
}
