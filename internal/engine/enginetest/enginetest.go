// Package enginetest is the one suite that every engine passes. Its SQL is what
// the dialects share; it knows nothing of any one engine.
package enginetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/table"
)

// Rows is the size of the table that a Subject provides.
const Rows = 10_000

// Subject is an engine under test.
type Subject struct {
	// Engine can read a table "numbers", partitioned by day, with the columns
	// n (a bigint, from 1 to Rows) and day (2026-01-01 plus n % 10 days).
	Engine engine.Engine
	// Values are the dialect's own types and literals, tried after the shared ones.
	Values []Value
	// Writes are the dialect's own ways to change something. Each must be refused.
	Writes []string
	// Figures is set for an engine that keeps its own record of each query. It
	// waits for the query to end there. The statistics must equal that record,
	// also after a failure or a cancel.
	Figures func(t testing.TB, id string) engine.Stats
}

// Run holds the subject to the contract of engine.Engine.
func Run(t *testing.T, s Subject) {
	for _, c := range []struct {
		name string
		test func(*testing.T)
	}{
		{"every type arrives without loss", s.types},
		{"the session has the query's zone", s.zones},
		{"an empty result has columns", s.empty},
		{"rows come whole and in the query's order", s.order},
		{"only one query is accepted", s.readOnly},
		{"an SQL error names its line", s.sqlErrors},
		{"describing and estimating run nothing", s.noScan},
		{"the same query costs the same and a window costs less", s.costs},
		{"a failed query has statistics", s.failure},
		{"a cancel stops the query", s.cancel},
		{"a watcher sees the cost and can stop the query", s.watch},
		{"a sink's error stops the query", s.sinkErrors},
		{"concurrent queries keep apart", s.concurrent},
	} {
		t.Run(c.name, c.test)
	}
}

// Result is a Sink that keeps everything.
type Result struct {
	Header []table.Column
	Rows   []table.Row
}

// Columns implements engine.Sink.
func (r *Result) Columns(columns []table.Column) error {
	if r.Header != nil {
		return errors.New("the columns came twice")
	}
	r.Header = columns
	return nil
}

// Row implements engine.Sink.
func (r *Result) Row(row table.Row) error {
	if r.Header == nil {
		return errors.New("a row came before the columns")
	}
	r.Rows = append(r.Rows, slices.Clone(row))
	return nil
}

// JSON writes one value of the result as a client would get it.
func (r *Result) JSON(row, column int) string {
	return string(table.Style{}.AppendJSON(nil, r.Header[column].Type, r.Rows[row].At(column)))
}

// Query is sql in UTC.
func Query(sql string) engine.Query { return engine.Query{SQL: sql, Zone: time.UTC} }

// Fetch runs a query that must succeed.
func Fetch(t testing.TB, e engine.Engine, q engine.Query) (*Result, engine.Stats) {
	t.Helper()
	var r Result
	stats, err := e.Run(t.Context(), q, &r)
	if err != nil {
		t.Fatalf("%.500s: %v", q.SQL, err)
	}
	return &r, stats
}

const (
	everyRow = "SELECT n, day FROM numbers"
	total    = "SELECT sum(n) AS total FROM numbers"
	// endless would take hours.
	endless = "SELECT max((a.n + b.n + c.n) % 7) AS m FROM numbers a, numbers b, numbers c"
	// failing cannot fail until it has read every row.
	failing = "SELECT CAST('x' || CAST(sum(n) AS varchar) AS integer) AS m FROM numbers"
)

var errStop = errors.New("stopped by the test")

// agrees checks stats against the engine's own record, if it keeps one.
func (s Subject) agrees(t *testing.T, stats engine.Stats) {
	t.Helper()
	if s.Figures == nil {
		return
	}
	if stats.ID == "" {
		t.Fatalf("the statistics name no query: %+v", stats)
	}
	own := s.Figures(t, stats.ID)
	if !stats.Known || stats.Rows != own.Rows || stats.Bytes != own.Bytes || (stats.CPU-own.CPU).Abs() > own.CPU/100+time.Millisecond {
		t.Errorf("the statistics are %+v, but the engine's own are %+v", stats, own)
	}
}

func (s Subject) empty(t *testing.T) {
	r, stats := Fetch(t, s.Engine, Query(`SELECT n AS "Mixed ""Case", day FROM numbers WHERE n < 0; -- none`))
	want := []table.Column{{Name: `Mixed "Case`, Type: table.Type{Kind: table.Integer}}, {Name: "day", Type: table.Type{Kind: table.Date}}}
	if !table.SameColumns(r.Header, want) || len(r.Rows) != 0 || !stats.Known {
		t.Errorf("got %+v with %+v", r, stats)
	}
}

func (s Subject) order(t *testing.T) {
	for _, extra := range []string{"day", "CAST(day AS timestamp with time zone) AS instant"} {
		r, _ := Fetch(t, s.Engine, Query("SELECT n, "+extra+" FROM numbers ORDER BY n DESC -- newest first"))
		if len(r.Rows) != Rows {
			t.Fatalf("with %s: %d rows", extra, len(r.Rows))
		}
		for i, row := range r.Rows {
			if n, _ := row.At(0).Int(); n != int64(Rows-i) {
				t.Fatalf("with %s: row %d has n = %d", extra, i, n)
			}
		}
	}
}

// errorsOf sends sql through each of the engine's methods.
func (s Subject) errorsOf(ctx context.Context, sql string) map[string]error {
	_, describe := s.Engine.Describe(ctx, Query(sql))
	_, run := s.Engine.Run(ctx, Query(sql), &Result{})
	_, estimate := s.Engine.Estimate(ctx, Query(sql))
	return map[string]error{"Describe": describe, "Run": run, "Estimate": estimate}
}

func (s Subject) readOnly(t *testing.T) {
	for _, sql := range append([]string{
		"", "-- nothing", "DELETE FROM numbers", "/* SELECT */ DROP TABLE numbers", "CREATE TABLE made AS SELECT 1 AS n",
		"INSERT INTO numbers SELECT * FROM numbers", "SELECT 1; DELETE FROM numbers", "DELETE FROM numbers; SELECT 1",
		"EXPLAIN ANALYZE DELETE FROM numbers", "SELECT 1) a, (SELECT 2", "SELECT 1); DROP TABLE numbers; SELECT (1",
	}, s.Writes...) {
		for method, err := range s.errorsOf(t.Context(), sql) {
			if !fault.Is(err, fault.NotReadOnly) {
				t.Errorf("%s(%q) gave %v", method, sql, err)
			}
		}
	}
	r, _ := Fetch(t, s.Engine, Query("SELECT count(*) AS n, '; DROP' AS \"--\" FROM numbers; /* done; */"))
	if got := r.JSON(0, 0); got != fmt.Sprint(Rows) {
		t.Errorf("the table now has %s rows", got)
	}
}

func (s Subject) sqlErrors(t *testing.T) {
	for _, c := range []struct {
		sql, names string
		line       int
	}{
		{"SELECT n,\n  absent\nFROM numbers", "absent", 2},
		{"-- a comment\nSELECT n\nFROM missing_table", "missing_table", 3},
		{"\nSELEC n FROM numbers", "", 2},
		{"SELECT n\nFROM numbers WHERE", "", 2},
	} {
		for method, err := range s.errorsOf(t.Context(), c.sql) {
			f := fault.From(err)
			if f == nil || f.Code != fault.SQLError || f.Transient || f.Details.Line != c.line || !strings.Contains(f.Message, c.names) {
				t.Errorf("%s(%q) gave %#v, want an sql_error at line %d", method, c.sql, f, c.line)
			}
		}
	}
}

func (s Subject) noScan(t *testing.T) {
	for _, sql := range []string{failing, endless} {
		if columns, err := s.Engine.Describe(t.Context(), Query(sql)); err != nil || len(columns) != 1 || columns[0].Type.Kind != table.Integer {
			t.Errorf("%s is described as %v, %v", sql, columns, err)
		}
	}
	for sql, whole := range map[string]bool{failing: true, failing + " WHERE day >= DATE '2026-01-09';": false} {
		e, err := s.Engine.Estimate(t.Context(), Query(sql))
		if err != nil || len(e.Scans) != 1 || !strings.HasSuffix(e.Scans[0].Table, "numbers") || e.Scans[0].Whole != whole {
			t.Errorf("%s is estimated as %+v, %v", sql, e, err)
		}
	}
}

func (s Subject) costs(t *testing.T) {
	_, first := Fetch(t, s.Engine, Query(total))
	_, window := Fetch(t, s.Engine, Query(total+" WHERE day >= DATE '2026-01-09'"))
	_, again := Fetch(t, s.Engine, Query(total))
	if !first.Known || first.Rows != Rows || again.Rows != first.Rows || again.Bytes != first.Bytes {
		t.Errorf("one query cost %+v and then %+v", first, again)
	}
	if !window.Known || window.Rows != Rows/5 || window.Bytes > first.Bytes/2 {
		t.Errorf("a fifth of the table cost %+v, and all of it %+v", window, first)
	}
	_, join := Fetch(t, s.Engine, Query("SELECT a.n FROM numbers a JOIN numbers b ON a.n = b.n + 1 LIMIT 5"))
	for _, stats := range []engine.Stats{first, window, join} {
		s.agrees(t, stats)
	}
}

func (s Subject) failure(t *testing.T) {
	stats, err := s.Engine.Run(t.Context(), Query(failing), &Result{})
	if !fault.Is(err, fault.SQLError) || fault.From(err).Transient {
		t.Errorf("got %#v", err)
	}
	if stats.Known && stats.Rows != Rows {
		t.Errorf("a query that read every row and then failed cost %+v", stats)
	}
	s.agrees(t, stats)
	stats, _ = s.Engine.Run(t.Context(), Query("SELECT absent FROM numbers"), &Result{})
	if !stats.Known || stats.Rows+stats.Bytes != 0 {
		t.Errorf("a query that never began cost %+v", stats)
	}
}

func (s Subject) cancel(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	q := Query(endless)
	if s.Figures == nil {
		defer time.AfterFunc(300*time.Millisecond, func() { cancel(errStop) }).Stop()
	}
	q.Watch = func(stats engine.Stats) error {
		if stats.Rows > 0 {
			cancel(errStop)
		}
		return nil
	}
	stats, err := s.Engine.Run(ctx, q, &Result{})
	if !errors.Is(err, errStop) {
		t.Errorf("got %v", err)
	}
	s.agrees(t, stats)
	for method, err := range s.errorsOf(ctx, total) {
		if !errors.Is(err, errStop) {
			t.Errorf("%s after the cancel gave %v", method, err)
		}
	}
	Fetch(t, s.Engine, Query(total))
}

func (s Subject) watch(t *testing.T) {
	var last engine.Stats
	q := Query(total)
	q.Watch = func(stats engine.Stats) error {
		last = stats
		return nil
	}
	if _, stats := Fetch(t, s.Engine, q); last.Rows != stats.Rows || last.Bytes != stats.Bytes {
		t.Errorf("the watcher last saw %+v of %+v", last, stats)
	}
	q.Watch = func(stats engine.Stats) error {
		if stats.Rows > 0 {
			return errStop
		}
		return nil
	}
	stats, err := s.Engine.Run(t.Context(), q, &Result{})
	if !errors.Is(err, errStop) || !stats.Known || stats.Rows == 0 {
		t.Errorf("got %+v, %v", stats, err)
	}
	s.agrees(t, stats)
}

// picky fails at a given call, counting Columns as the first.
type picky struct{ calls, failAt int }

func (p *picky) Columns([]table.Column) error { return p.Row(nil) }

func (p *picky) Row(table.Row) error {
	p.calls++
	if p.calls >= p.failAt {
		return errStop
	}
	return nil
}

func (s Subject) sinkErrors(t *testing.T) {
	for _, failAt := range []int{1, 2, Rows + 1} {
		sink := &picky{failAt: failAt}
		stats, err := s.Engine.Run(t.Context(), Query(everyRow), sink)
		if !errors.Is(err, errStop) || sink.calls != failAt {
			t.Errorf("a sink that failed at call %d got %d calls, and the run %v", failAt, sink.calls, err)
		}
		if failAt > 1 {
			s.agrees(t, stats)
		}
	}
}

func (s Subject) concurrent(t *testing.T) {
	var group sync.WaitGroup
	for days := 1; days <= 3; days++ {
		group.Go(func() {
			var r Result
			stats, err := s.Engine.Run(t.Context(), Query(fmt.Sprintf("%s WHERE day <= DATE '2026-01-%02d'", everyRow, days)), &r)
			if want := days * Rows / 10; err != nil || len(r.Rows) != want || stats.Rows != int64(want) {
				t.Errorf("%d days gave %d rows for %+v, %v", days, len(r.Rows), stats, err)
			}
		})
	}
	group.Wait()
}
