package cli

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/display"
)

// windowOf writes the window that a run read.
func windowOf(run api.Run, zone *time.Location) string {
	if run.Idle {
		return "idle"
	}
	return display.Window(run.Window, zone)
}

// drawInputs shows which table made which periods due.
func (s *session) drawInputs(run api.Run, zone *time.Location) {
	if len(run.Inputs) == 0 {
		return
	}
	const maxRanges = 4
	s.out.Printf("")
	t := s.out.Table("TABLE", "STATE", "DUE", "WHY")
	for _, in := range run.Inputs {
		var due []string
		for _, r := range in.Periods[:min(maxRanges, len(in.Periods))] {
			due = append(due, display.Span(r, zone))
		}
		if more := len(in.Periods) - maxRanges; more > 0 {
			due = append(due, display.Count(int64(more))+" more")
		}
		t.Row(cmp.Or(in.Table, display.None), in.State, cmp.Or(strings.Join(due, "; "), display.None), in.Reason)
	}
	t.Flush()
}

// drawWatchability is the part of a comparison that is about watch.
func (s *session) drawWatchability(w *costing.Watchability) {
	if w == nil {
		return
	}
	s.out.Printf("\n%s%s", w.Reason, when(w.IdleCU != nil, " An idle refresh costs "+inUnits(w.IdleCU)+"."))
	if slices.ContainsFunc(w.Tables, func(t costing.WatchedTable) bool { return t.Reason != "" }) || len(w.Tables) > 1 {
		t := s.out.Table("TABLE", "WATCHED", "")
		for _, table := range w.Tables {
			t.Row(table.Table, strings.ReplaceAll(table.Method, "_", " "), table.Reason)
		}
		t.Flush()
	}
}

// drawIdle keeps a fast schedule from passing for a large saving.
func (s *session) drawIdle(t costing.Totals) {
	if t.IdleRefreshes > 0 {
		s.out.Printf("  The saving includes %s from %s, which had nothing to read.", inUnits(&t.IdleSavedCU), display.Plural(t.IdleRefreshes, "idle refresh"))
	}
}
