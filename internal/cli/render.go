package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tideline/internal/api"
	"tideline/internal/config"
	"tideline/internal/display"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/project"
	"tideline/internal/table"
	"tideline/queries"
)

var (
	timeTypes   = []string{string(table.Date), string(table.Timestamp), string(table.TimestampTZ), string(table.Text), string(table.Integer)}
	renderParts = []string{string(plan.Backfill), string(plan.Incremental), string(api.Probe)}
)

type renderOptions struct {
	fileFlags
	asOf, coveredThrough, timeType, only string
	all                                  bool
}

// statement is one query that a run would send.
type statement struct {
	API     string       `json:"api"`
	Run     plan.Kind    `json:"run"`
	Purpose api.Purpose  `json:"purpose"`
	Window  period.Range `json:"window"`
	Piece   int          `json:"piece"` // from 1
	Pieces  int          `json:"pieces"`
	SQL     string       `json:"sql"`

	heading string
}

type rendering struct {
	Data     []statement     `json:"data"`
	Warnings []fault.Warning `json:"warnings"`
}

func renderCommand(c *config.Config) *cobra.Command {
	var o renderOptions
	cmd := &cobra.Command{
		Use: "render FILE|DIR...", SuggestFor: []string{"check", "validate", "lint"},
		Short: "Check a definition and print the SQL that its runs would send (needs no server)",
		Long: "Check a definition and print the SQL that its backfill and a later refresh would send.\n\n" +
			"Where Tideline puts its own filter around plain SQL, the filter depends on the type of\n" +
			"the time column, which only the source knows. Give that as --time-type.",
		Example: "  tideline render orders.yaml\n  tideline render orders.yaml --only incremental --covered-through 2026-01-03 --as-of 2026-01-10",
		Args:    argCount(1, -1, "a definition file"), ValidArgsFunction: completeDefinitions,
		RunE: offline(c, o.run),
	}
	o.add(cmd)
	f := cmd.Flags()
	f.StringVar(&o.asOf, "as-of", "", "the `time` of the runs, a date or RFC 3339 (default now)")
	f.StringVar(&o.coveredThrough, "covered-through", "", "the `time` of the refresh before the incremental one (default --as-of)")
	f.StringVar(&o.timeType, "time-type", "", "the time column's `type`: "+joined(timeTypes...)+" (default date, or timestamp for hours)")
	f.StringVar(&o.only, "only", "", "print only this `SQL`: "+joined(renderParts...))
	f.BoolVar(&o.all, "all", false, "print every piece of a batch, and not only the first and last")
	completeChoices(cmd, "time-type", timeTypes...)
	completeChoices(cmd, "only", renderParts...)
	return cmd
}

func (o *renderOptions) run(s *session, args []string) error {
	o.only, o.timeType = strings.ToLower(o.only), strings.ToLower(o.timeType)
	if o.only != "" && !slices.Contains(renderParts, o.only) {
		return usage(s.cmd, "--only is %.40q: choose from %s", o.only, joined(renderParts...))
	}
	if o.timeType != "" && !slices.Contains(timeTypes, o.timeType) {
		return usage(s.cmd, "--time-type is %.40q: choose from %s", o.timeType, joined(timeTypes...))
	}
	files, err := o.loadAPIs(s, args)
	if err != nil {
		return err
	}
	all := rendering{Data: []statement{}, Warnings: []fault.Warning{}}
	for _, f := range files {
		one, err := o.render(s.cmd, f)
		if err != nil {
			return err
		}
		for _, w := range one.Warnings {
			w.Message = when(len(files) > 1, f.Name+": ") + w.Message
			all.Warnings = append(all.Warnings, w)
		}
		all.Data = append(all.Data, one.Data...)
	}
	if len(all.Data) == 0 {
		return usage(s.cmd, "%s would send no %s query", cmp.Or(when(len(files) == 1, files[0].Name), "these APIs"), o.only)
	}
	s.warn(all.Warnings)
	if s.config.JSON {
		s.printJSON(all)
		return nil
	}
	for i, st := range all.Data {
		fmt.Fprintf(s.out.Data(), "%s-- %s%s\n%s\n", when(i > 0, "\n"), when(len(files) > 1, st.API+": "), st.heading, strings.TrimRight(st.SQL, "\n"))
	}
	return nil
}

func (o *renderOptions) render(cmd *cobra.Command, f *project.File) (rendering, error) {
	spec := f.Spec
	plans, err := o.plans(cmd, spec)
	if err != nil {
		return rendering{}, err
	}
	r, assumed := rendering{Warnings: slices.Clone(spec.Warnings)}, false
	for _, p := range plans {
		statements, err := o.statements(spec, p)
		if err != nil {
			return r, f.Locate(err)
		}
		for _, st := range statements {
			st.API = spec.Name
			st.heading = joined(string(st.Run)+when(st.Purpose == api.Probe, " probe"), display.Window(st.Window, spec.Zone),
				when(st.Pieces > 1, fmt.Sprintf("piece %d of %d", st.Piece, st.Pieces)),
				when(st.Run == plan.Incremental && st.Purpose == api.Fetch && spec.Probe != nil, "if the probe finds every period changed"),
				when(st.Run == plan.Incremental && p.Watch, "if watch finds every period changed"))
			r.Data = append(r.Data, st)
		}
		if len(statements) > 0 {
			r.Warnings = append(r.Warnings, p.Warnings...)
			assumed = assumed || (p.Wrap && o.timeType == "")
		}
	}
	if assumed {
		r.Warnings = append(r.Warnings, fault.Warn("time_type_assumed",
			"The filter around the SQL takes %s to be of type %s. If it is not, give --time-type.", spec.Definition.TimeColumn, o.kind(spec)))
	}
	return r, nil
}

func (o *renderOptions) kind(spec *queries.Spec) table.Kind {
	return table.Kind(cmp.Or(o.timeType, when(spec.Definition.TimeFormat != "", string(table.Integer)),
		when(spec.Grain == period.Hour, string(table.Timestamp)), string(table.Date)))
}

// plans makes those of a backfill at as_of, and of a refresh then whose API was loaded at covered-through.
func (o *renderOptions) plans(cmd *cobra.Command, spec *queries.Spec) (_ []plan.Plan, err error) {
	request := plan.Request{Kind: plan.Refresh, AsOf: time.Now().Truncate(time.Second), AsOfGiven: o.asOf != "", Lookback: spec.Lookback}
	if request.AsOf, err = timeFlag(cmd, "as-of", spec.Zone, request.AsOf); err != nil {
		return nil, err
	}
	if name := spec.Definition.TimeColumn; name != "" {
		if request.Axis, err = plan.NewAxis(spec, table.Column{Name: name, Type: table.Type{Kind: o.kind(spec)}}); err != nil {
			return nil, err
		}
	}
	earlier := request
	if earlier.AsOf, err = timeFlag(cmd, "covered-through", spec.Zone, request.AsOf); err != nil {
		return nil, err
	}
	if earlier.AsOf.After(request.AsOf) {
		return nil, usage(cmd, "--covered-through is after --as-of, which is %s", display.Instant(&request.AsOf, spec.Zone))
	}
	backfill, err := plan.Make(spec, plan.Coverage{}, request)
	loaded, errLoaded := plan.Make(spec, plan.Coverage{}, earlier)
	incremental, errIncremental := plan.Make(spec, loaded.Next, request)
	return []plan.Plan{backfill, incremental}, cmp.Or(err, errLoaded, errIncremental)
}

func timeFlag(cmd *cobra.Command, name string, zone *time.Location, otherwise time.Time) (time.Time, error) {
	text := cmd.Flags().Lookup(name).Value.String()
	if text == "" {
		return otherwise, nil
	}
	t, err := period.ParseTime(text, zone)
	if err != nil || t.Year() <= 1 {
		return t, usage(cmd, "--%s is %.80q, which is not a date such as 2026-01-09 or a time such as 2026-01-09T08:00:00Z", name, text)
	}
	return t, nil
}

// statements gives those of a plan's queries that were asked for, in the order of sending.
func (o *renderOptions) statements(spec *queries.Spec, p plan.Plan) (all []statement, _ error) {
	if p.Probe != nil && (o.only == "" || (o.only == string(api.Probe) && p.Kind == plan.Incremental)) {
		sql, err := spec.Probe.Render(*p.Probe, p.AsOf)
		if err != nil {
			return nil, err
		}
		all = append(all, statement{Run: p.Kind, Purpose: api.Probe, Window: *p.Probe, Piece: 1, Pieces: 1, SQL: sql})
	}
	if o.only != "" && o.only != string(p.Kind) {
		return all, nil
	}
	pieces := p.Pieces(p.Ranges)
	for i, piece := range pieces {
		if !o.all && i > 0 && i < len(pieces)-1 {
			continue
		}
		sql, err := p.Render(piece)
		if err != nil {
			return nil, err
		}
		all = append(all, statement{Run: p.Kind, Purpose: api.Fetch, Window: piece, Piece: i + 1, Pieces: len(pieces), SQL: sql})
	}
	return all, nil
}
