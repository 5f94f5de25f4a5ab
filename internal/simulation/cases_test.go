package simulation

import (
	"context"
	"slices"
	"testing"

	"tideline/internal/api"
	"tideline/internal/engine/duckdb"
	"tideline/internal/service"
	"tideline/queries"
)

// Cases that random histories meet seldom or never. Each is a backfill and then a
// refresh of a source that has not changed, on DuckDB.
func TestRareResultsAreLoadedWholeAndKept(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	if !duckdb.Available {
		t.Skip("this build has no DuckDB")
	}
	t.Parallel()
	for _, c := range []struct {
		name, definition, asOf string
		rows, inWindow         int64
		warning                string
	}{
		{"the hour between two midnights belongs to the day that they begin", `
policy: replace_window
timezone: America/Havana
lookback: 0d
backfill_sql: |
  SELECT * FROM (VALUES (1, TIMESTAMPTZ '2025-11-02 03:59:59+00'), (2, '2025-11-02 04:00:00+00'), (3, '2025-11-02 05:30:00+00')) AS v(id, t)
  WHERE {{ window "t" }}`, "2025-11-02T12:00:00Z", 3, 2, ""},
		{"a date that has two midnights is in its own window", `
policy: replace_window
timezone: America/Havana
lookback: 0d
backfill_sql: SELECT * FROM (VALUES (1, DATE '2025-11-01'), (2, '2025-11-02')) AS v(id, t)`, "2025-11-02T12:00:00Z", 2, 1, ""},
		{"text that names a month is in that month's window", `
policy: replace_window
grain: month
lookback: 1mo
backfill_sql: SELECT * FROM (VALUES (1, '2025-09'), (2, '2025-10'), (3, '2025-11')) AS v(id, t)`, "2025-11-20T12:00:00Z", 3, 2, ""},
		{"a row without a time is kept from whichever piece returns it", `
start: 2025-11-01
batch: 1d
lookback: 0d
backfill_sql: |
  SELECT id, t FROM (VALUES (1, DATE '2025-11-01', DATE '2025-11-01'), (2, '2025-11-02', NULL), (3, '2025-11-03', '2025-11-03')) AS v(id, day, t)
  WHERE {{ window "day" }}`, "2025-11-03T12:00:00Z", 3, 1, "null_time"},
		{"a row without a time that every piece returns is no duplicate", `
start: 2025-11-01
batch: 1d
lookback: 0d
backfill_sql: SELECT * FROM (VALUES (1, DATE '2025-11-01'), (2, NULL)) AS v(id, t) WHERE {{ window "t" }} OR t IS NULL`,
			"2025-11-03T12:00:00Z", 2, 1, "null_time"},
		{"plain SQL that groups by a longer period than the grain is warned of", `
lookback: 3d
backfill_sql: SELECT * FROM (VALUES (1, DATE '2025-09-01'), (2, '2025-10-01'), (3, '2025-11-01')) AS v(id, t)`,
			"2025-11-20T12:00:00Z", 3, 0, "grain_too_fine"},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := serveOnDuckDB(t, "primary_key: id\ntime_column: t"+c.definition)
			backfill := run(c.asOf)
			var warnings []string
			for _, w := range backfill.Warnings {
				warnings = append(warnings, w.Code)
			}
			if want := slices.DeleteFunc([]string{c.warning}, func(code string) bool { return code == "" }); !slices.Equal(warnings, want) {
				t.Errorf("the backfill warned of %v, want %v", backfill.Warnings, want)
			}
			if backfill.Rows.Inserted != c.rows {
				t.Errorf("the backfill inserted %d rows, want %d", backfill.Rows.Inserted, c.rows)
			}
			if got, want := run(c.asOf).Rows, (api.Counts{Read: c.inWindow, Unchanged: c.inWindow}); got != want {
				t.Errorf("the refresh did %+v, want %+v", got, want)
			}
		})
	}
}

// serveOnDuckDB registers a definition, and gives what refreshes it.
func serveOnDuckDB(t *testing.T, definition string) func(asOf string) api.Run {
	t.Helper()
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	e, err := duckdb.OverTables(duckdb.Config{TempDir: t.TempDir(), Threads: 1}, nil)
	check(err)
	s := &server{config: service.Config{DataDir: t.TempDir(), Sources: map[string]service.Source{"default": {Engine: e}}}}
	s.open(t)
	t.Cleanup(func() { s.close(t); check(e.Close()) })
	d, err := queries.Parse([]byte(definition), "rare")
	check(err)
	_, _, err = s.Put(context.Background(), admin, d, api.PutOptions{NoRun: true})
	check(err)
	return func(asOf string) api.Run {
		run, err := s.StartRun(admin, d.Name, api.RunRequest{AsOf: asOf})
		check(err)
		run, err = s.WaitRun(context.Background(), admin, run.ID)
		if check(err); run.Error != nil {
			t.Fatal(run.Error)
		}
		return run
	}
}
