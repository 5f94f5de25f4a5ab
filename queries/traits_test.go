package queries

import (
	"slices"
	"testing"

	"tideline/internal/fault"
)

func TestOnlyAWindowFunctionAcrossPeriodsIsWarnedOf(t *testing.T) {
	for over, want := range map[string]bool{
		"PARTITION BY day ORDER BY n DESC":         false,
		`PARTITION BY shop, t."day" ORDER BY n`:    false,
		"PARTITION BY id ORDER BY day DESC":        false, // the latest state of each key
		"PARTITION BY id ORDER BY day":             true,
		"ORDER BY day ROWS 6 PRECEDING":            true,
		"PARTITION BY shop ORDER BY day DESC":      true,
		"PARTITION BY 'day' ORDER BY n /* day */ ": true,
	} {
		s, err := Compile(Definition{Name: "a", PrimaryKey: []string{"id"}, TimeColumn: "day", Lookback: "1d",
			BackfillSQL: "SELECT *, rank() OVER (" + over + `) AS r FROM t WHERE {{ window "day" }}`})
		if err != nil {
			t.Fatal(err)
		}
		if got := slices.ContainsFunc(s.Warnings, func(w fault.Warning) bool { return w.Code == "window_function" }); got != want {
			t.Errorf("OVER (%s): warned %t", over, got)
		}
	}
}

func TestAWindowInACommentLeavesTheSQLPlain(t *testing.T) {
	for timeColumn, derived := range map[string]bool{"day": true, "": false} {
		s, err := Compile(Definition{Name: "a", PrimaryKey: []string{"id"}, TimeColumn: timeColumn, Lookback: "1d",
			BackfillSQL: `SELECT * FROM t /* WHERE {{ window "day" }} */`})
		if err != nil || s.Backfill.Windowed || s.Incremental.Derived != derived || len(s.Warnings) != 1 || s.Warnings[0].Code != "window_in_comment" {
			t.Errorf("with the time column %q: %+v, %v", timeColumn, s, err)
		}
	}
}
