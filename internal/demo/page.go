package demo

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jedib0t/go-pretty/v6/text"

	"tideline/costing"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/service"
	"tideline/queries"
)

// The columns have fixed widths, since a row is printed before the next is known.
const (
	width     = 100
	runRow    = "  %-6s  %-11s  %-24s  %7s %7s %7s %7s  %8s  %6s"
	totalsRow = "  %-16s %9s %9s %7s   %12s %9s %7s"
	none      = "-"
)

// page lays out the demo's output.
type page struct{ out io.Writer }

func (p page) line(format string, args ...any) {
	fmt.Fprintln(p.out, strings.TrimRight(fmt.Sprintf(format, args...), " "))
}

func (p page) heading(title string) { p.line("\n%s", title) }

func (p page) runsHeader() {
	p.line("\n"+runRow, "as of", "run", "window", "rows", "new", "updated", "deleted", "CU", "saving")
}

// apiHeading says how an API refreshes.
func (p page) apiHeading(s *queries.Spec) {
	how := fmt.Sprintf("%s, lookback %s", s.Policy, s.Lookback)
	switch {
	case len(s.Refs) > 0:
		how = "computed from the cached rows of " + s.Refs[0].Name + ", at no cost to the warehouse"
	case s.Probe != nil:
		how = fmt.Sprintf("probes %s, and fetches each %s that changed", s.ProbeLookback, s.Grain)
	case s.Policy == queries.Full:
		how = "read whole"
	}
	if snapshots := s.Definition.Snapshots; snapshots != nil {
		how += ", with a snapshot of each " + snapshots.Every
	}
	p.line("%s (%s)", s.Name, how)
}

func (p page) run(o outcome) {
	saving := percent(o.saving)
	if o.Kind == plan.Backfill {
		saving = ""
	}
	p.row(o.AsOf.Format("Jan _2"), string(o.Kind), o.Run, saving)
}

// fullRuns adds up runs that have no window to show, since each reads everything.
func (p page) fullRuns(runs []outcome) {
	var sum service.Run
	for _, o := range runs {
		sum.Rows.Read += o.Rows.Read
		sum.Rows.Inserted += o.Rows.Inserted
		sum.Rows.Updated += o.Rows.Updated
		sum.Rows.Deleted += o.Rows.Deleted
		sum.Cost = sum.Cost.Add(o.Cost)
		sum.Warnings = append(sum.Warnings, o.Warnings...)
	}
	p.row("daily", fmt.Sprintf("%d in all", len(runs)), sum, percent(runs[len(runs)-1].saving))
}

func (p page) row(asOf, kind string, run service.Run, saving string) {
	rows := run.Rows
	p.line(runRow, asOf, kind, window(run.Window),
		humanize.Comma(rows.Read), humanize.Comma(rows.Inserted), humanize.Comma(rows.Updated), humanize.Comma(rows.Deleted), units(run.Cost.Figure()), saving)
	for _, w := range run.Warnings {
		const indent = "    "
		p.line(indent+"%s", strings.ReplaceAll(text.WrapSoft(w.Code+": "+w.Message, width-len(indent)), "\n", "\n"+indent))
	}
}

func (p page) step(name, result string) { p.line("  %-6s  %s", name, result) }

func (p page) auditStep(run service.Run, result string) {
	p.step(string(run.Kind), fmt.Sprintf("%-24s  %8s CU  %s", window(run.Window), units(run.Cost.Figure()), result))
}

func (p page) totalsHeader() {
	p.heading("Totals in CU, against full refreshes. Spent counts every query: backfills, probes and audits too")
	p.line("  %-16s %27s   %30s", "", "------- one refresh -------", "------ the whole replay ------")
	p.line(totalsRow, "", "if full", "latest", "saving", "if all full", "spent", "saving")
}

func (p page) total(name string, fullCU float64, r costing.Report) {
	p.line(totalsRow, name, units(&fullCU), units(r.LastIncrementalCU), percent(r.LastSaving),
		units(&r.FullRefreshCU), units(&r.SpentCU), percent(r.Saving))
}

// window shows a half-open range by its first and last days.
func window(w period.Range) string {
	if w.Start.IsZero() {
		return "all history"
	}
	return w.Start.Format(time.DateOnly) + " to " + w.End.Add(-time.Nanosecond).Format(time.DateOnly)
}

// units keeps to one scale, so that a column can be compared at a glance.
func units(cu *float64) string {
	switch {
	case cu == nil:
		return none
	case *cu == 0:
		return "0"
	}
	return fmt.Sprintf("%.3fM", *cu/1e6)
}

func percent(share *float64) string {
	if share == nil {
		return none
	}
	return fmt.Sprintf("%.1f%%", *share*100)
}
