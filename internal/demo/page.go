package demo

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/text"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/display"
	"tideline/queries"
)

// The columns have fixed widths, since a row is printed before the next is known.
const (
	width     = 100
	runRow    = "  %-6s  %-11s  %-25s  %7s %7s %7s %7s  %8s%1s %6s"
	totalsRow = "  %-16s %9s %9s %7s   %12s %9s %7s"
)

// page lays out the demo's output.
type page struct{ out io.Writer }

func (p page) line(format string, args ...any) {
	fmt.Fprintln(p.out, strings.TrimRight(fmt.Sprintf(format, args...), " "))
}

func (p page) heading(title string) { p.line("\n%s", title) }

func (p page) runsHeader() {
	p.line("\n"+runRow, "as of", "run", "window", "rows", "new", "updated", "deleted", "CU", "", "saving")
}

// apiHeading says how an API refreshes.
func (p page) apiHeading(s *queries.Spec) {
	how := fmt.Sprintf("%s, lookback %s", s.Policy, s.Lookback)
	switch {
	case len(s.Refs) > 0:
		how = "computed from the cached rows of " + s.Refs[0].Name + ", at no cost to the warehouse"
	case s.Probe != nil:
		how = fmt.Sprintf("probes %s, and fetches each %s that changed", s.ProbeLookback, s.Grain)
	case s.Policy.ReloadsAll():
		how = "read whole"
	}
	if snapshots := s.Definition.Snapshots; snapshots != nil {
		how += ", with a snapshot of each " + snapshots.Every
	}
	p.line("%s (%s)", s.Name, how)
}

func (p page) run(o outcome) {
	saving := display.Percent(o.saving)
	if o.Kind == api.Backfill {
		saving = ""
	}
	p.row(o.AsOf.Format("Jan _2"), string(o.Kind), o.Run, saving)
}

// fullRuns adds up runs that have no window to show, since each reads everything.
func (p page) fullRuns(runs []outcome) {
	var sum api.Run
	for _, o := range runs {
		sum.Rows.Read += o.Rows.Read
		sum.Rows.Inserted += o.Rows.Inserted
		sum.Rows.Updated += o.Rows.Updated
		sum.Rows.Deleted += o.Rows.Deleted
		sum.Cost = sum.Cost.Add(o.Cost)
		sum.Warnings = append(sum.Warnings, o.Warnings...)
	}
	p.row("daily", fmt.Sprintf("%d in all", len(runs)), sum, display.Percent(runs[len(runs)-1].saving))
}

func (p page) row(asOf, kind string, run api.Run, saving string) {
	rows, checked := run.Rows, ""
	if run.CheckCU > 0 {
		checked = "*"
	}
	p.line(runRow, asOf, kind, window(run),
		display.Count(rows.Read), display.Count(rows.Inserted), display.Count(rows.Updated), display.Count(rows.Deleted), display.Units(run.Cost.Figure()), checked, saving)
	for _, w := range run.Warnings {
		const indent = "    "
		p.line(indent+"%s", strings.ReplaceAll(text.WrapSoft(w.Code+": "+w.Message, width-len(indent)), "\n", "\n"+indent))
	}
}

func (p page) step(name, result string) { p.line("  %-6s  %s", name, result) }

func (p page) auditStep(run api.Run, result string) {
	p.step(string(run.Kind), fmt.Sprintf("%-25s  %8s CU  %s", window(run), display.Units(run.Cost.Figure()), result))
}

func (p page) totalsHeader() {
	p.heading("Totals in CU, against full refreshes. Spent counts every query: backfills, checks and audits too")
	p.line("  %-16s %27s   %30s", "", "------- one refresh -------", "------ the whole replay ------")
	p.line(totalsRow, "", "if full", "latest", "saving", "if all full", "spent", "saving")
}

func (p page) total(name string, fullCU float64, r costing.Report) {
	p.line(totalsRow, name, display.Units(&fullCU), display.Units(r.LastIncrementalCU), display.Percent(r.LastSaving),
		display.Units(&r.FullRefreshCU), display.Units(&r.SpentCU), display.Percent(r.Saving))
}

// window is the days that a run read. One with no start is cut short, to fit its column.
func window(run api.Run) string {
	if run.Idle {
		return "idle"
	}
	if run.Window.Start.IsZero() {
		return "all history"
	}
	return display.Span(run.Window, time.UTC)
}
