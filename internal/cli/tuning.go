package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tideline/costing"
	"tideline/internal/cli/screen"
	"tideline/internal/client"
	"tideline/internal/config"
)

const barWidth = 20

func compareCommand(c *config.Config) *cobra.Command {
	var lookbacks []string
	var estimate bool
	var asOf string
	cmd := &cobra.Command{
		Use:   "compare FILE",
		Short: "Run a definition's two SQLs side by side, and say whether incremental refresh pays",
		Long: "Run a definition's backfill SQL once, and its incremental SQL once for each lookback,\n" +
			"and say whether incremental refresh pays. It registers nothing and stores no row,\nbut the queries do run on the source, unless --estimate is given.",
		Example: "  tideline compare daily_fees.yaml --lookback 1d,7d",
		Args:    takes(1, 1, "a definition file"), ValidArgsFunction: completeDefinitions,
		RunE: online(c, func(s *session, args []string) error {
			f, err := s.readDefinition(args[0])
			if err != nil {
				return err
			}
			if s.notes.Width() > 0 && !estimate {
				s.notes.Printf("Running the SQLs on the source. Ctrl-C stops them.")
			}
			comparison, err := ask[costing.Comparison](s, client.Request{
				Method: http.MethodPost, Path: []string{"compare"}, Body: f.spec.Definition.YAML(),
				Query: params("lookback", strings.Join(lookbacks, ","), "estimate", when(estimate, "true"), "as_of", asOf),
			})
			if err != nil {
				return f.blame(err)
			}
			show(s, comparison, func(c costing.Comparison) { s.drawComparison(c, f.spec.Zone) })
			return nil
		}),
	}
	cmd.Flags().StringSliceVar(&lookbacks, "lookback", nil, "more `lookbacks` to try, such as 1d,7d")
	cmd.Flags().BoolVar(&estimate, "estimate", false, "answer from the engine's plans, with no scan")
	cmd.Flags().StringVar(&asOf, "as-of", "", "run as if at this `time` (default now)")
	return cmd
}

func (s *session) drawComparison(c costing.Comparison, zone *time.Location) {
	t := s.out.Table("SQL", "WINDOW", "ROWS", cmp.Or(when(c.Estimated, "ESTIMATED CU"), "CU"), "SAVING", "RESULT", "").Right(2, 3, 4)
	largest := c.Backfill.Cost.CU
	for _, trial := range c.Lookbacks {
		largest = max(largest, trial.Cost.CU)
	}
	add := func(label string, trial costing.Trial) {
		rows, result := screen.None, screen.None
		if trial.Rows != nil {
			rows = screen.Count(*trial.Rows)
		}
		if d := trial.Differ; d != nil {
			result = cmp.Or(when(d.Any(), fmt.Sprintf("%d missing, %d extra, %d changed", d.Missing, d.Extra, d.Changed)), "the same")
		}
		t.Row(label, window(trial.Window, zone), rows, unitsOf(trial.Cost), screen.Percent(trial.Saving), result, screen.Bar(trial.Cost.CU/largest, barWidth))
	}
	add("backfill", c.Backfill)
	for _, trial := range c.Lookbacks {
		add(joined("incremental", trial.Lookback), trial)
	}
	t.Flush()
	s.drawProjection(c.Projection)
	s.out.Printf("\n%s", c.Verdict)
	s.warn(c.Warnings)
}

func tuneCommand(c *config.Config) *cobra.Command {
	var target, lookback string
	var apply bool
	cmd := &cobra.Command{
		Use: "tune NAME", SuggestFor: []string{"lookback", "advice"},
		Short: "Show how late an API's changes arrive, and the lookback that would catch them",
		Long: "Show how late an API's changes have arrived, and what each lookback would catch and cost.\n\n" +
			"Refreshes cannot see past the lookback in force, so run tideline verify first.",
		Example: "  tideline tune orders\n  tideline tune orders --target 0.999 --apply",
		Args:    takes(1, 1, anAPI), ValidArgsFunction: completeAPIs(c, false),
		RunE: online(c, func(s *session, args []string) error {
			request := client.Request{Path: []string{"apis", args[0], "lookback"}, Query: params("target", target)}
			if lookback != "" && !apply {
				return usage(s.cmd, "--lookback needs --apply, since it changes the API")
			}
			before, err := ask[costing.Advice](s, request)
			if err != nil {
				return err
			}
			if !apply {
				show(s, before, func(a costing.Advice) {
					if s.drawAdvice(a); a.Recommended != nil && *a.Recommended != a.Current && a.Auto == nil {
						s.out.Printf("\nSet it with: tideline tune %s%s --apply", args[0], when(target != "", " --target "+target))
					}
				})
				return nil
			}
			request.Method, request.Body = http.MethodPost, encode(map[string]string{"lookback": lookback}, "")
			return present(s, request, func(after costing.Advice) {
				if after.Current == before.value.Current && (after.Auto == nil) == (before.value.Auto == nil) {
					s.out.Printf("%s: the lookback is already %s", args[0], after.Current)
					return
				}
				now := cmp.Or(when(after.Auto != nil, "auto"), after.Current)
				s.out.Printf("%s: the lookback was %s, and is now %s", args[0], before.value.Current, now)
				s.notes.Printf("Put lookback: %s in its file too, or the next apply will set it back.", now)
			})
		}),
	}
	f := cmd.Flags()
	f.StringVar(&target, "target", "", "the `share` of changes to catch, such as 0.999 (default 1, all)")
	f.BoolVar(&apply, "apply", false, "set the recommended lookback")
	f.StringVar(&lookback, "lookback", "", "with --apply, set this `duration` instead")
	return cmd
}

func (s *session) drawAdvice(a costing.Advice) {
	recommended := *cmp.Or(a.Recommended, new("none yet"))
	if a.AtLeast != nil && *a.AtLeast != recommended {
		recommended += fmt.Sprintf(" (%s if each change came just after its period was last read)", *a.AtLeast)
	}
	s.out.Fields().
		Field("current", a.Current+when(a.Auto != nil, " (auto)")).
		Field("recommended", recommended).
		Field("observed", fmt.Sprintf("%s in %s; the lookback missed %s",
			screen.Counted(a.ObservedChanges, "change"), screen.Counted(int64(a.ObservedRuns), "run"), screen.Count(a.MissedChanges))).
		Field("seen past it", cmp.Or(when(a.SeesBeyond, "yes"), "no; only a verify, a repair or a wider probe can")).
		Flush()
	if len(a.Candidates) > 0 {
		s.out.Printf("")
		t := s.out.Table("LOOKBACK", "CAUGHT", "", "CHANGES", "CU A REFRESH", "").Right(0, 1, 3, 4)
		for _, c := range a.Candidates {
			bar := fmt.Sprintf("%-*s", barWidth, screen.Bar(*cmp.Or(c.Caught, new(0.0)), barWidth))
			t.Row(c.Lookback, screen.Percent(c.Caught), strings.ReplaceAll(bar, " ", "·"), "+"+screen.Count(c.Changes), screen.Units(c.EstimatedCU),
				joined(when(c.Lookback == a.Current, "current"), when(a.Recommended != nil && c.Lookback == *a.Recommended, "recommended")))
		}
		t.Flush()
	}
	s.out.Printf("\n%s", a.Reason)
	if auto := a.Auto; auto != nil {
		s.out.Printf("\nIt moves between %s and %s. Its audits have cost %s of the %s allowed.", auto.Min, auto.Max, inUnits(&auto.AuditCU), inUnits(&auto.AuditBudgetCU))
		if len(auto.Moves) > 0 {
			t := s.out.Table("MOVED AT", "FROM", "TO", "REASON")
			for _, move := range auto.Moves {
				t.Row(instant(&move.At, time.UTC), move.From, move.To, move.Reason)
			}
			t.Flush()
		}
	}
	s.warn(a.Warnings)
}
