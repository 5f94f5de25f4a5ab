package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tideline/internal/api"
	"tideline/internal/cli/screen"
	"tideline/internal/client"
	"tideline/internal/config"
	"tideline/internal/fault"
	"tideline/internal/service"
)

func (s *session) api(name string) (reply[api.API], error) {
	return ask[api.API](s, client.Request{Path: []string{"apis", name}})
}

func listCommand(c *config.Config) *cobra.Command {
	var filter api.Filter
	cmd := &cobra.Command{
		Use: "list [TEXT]", Aliases: []string{"ls"}, SuggestFor: []string{"apis", "status"},
		Short: "List the APIs, or those with TEXT in their name, description or owner",
		Args:  takes(0, 1, "some text to look for"), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: online(c, func(s *session, args []string) error {
			query := params("q", strings.Join(args, ""), "owner", filter.Owner, "endorsement", filter.Endorsement)
			return present(s, client.Request{Path: []string{"apis"}, Query: query}, func(all list[api.API]) {
				switch {
				case len(all.Data) > 0:
					s.drawAPIs(all.Data)
				case len(query) > 0:
					s.notes.Printf("No API matches.")
				default:
					s.notes.Printf("There are no APIs that this token may read. Register one with: tideline apply FILE")
				}
			})
		}),
	}
	cmd.Flags().StringVar(&filter.Owner, "owner", "", "only those that this token's `name` owns")
	cmd.Flags().StringVar(&filter.Endorsement, "endorsement", "", "only those with this `endorsement`: promoted, certified or none")
	choices(cmd, "endorsement", "promoted", "certified", "none")
	return cmd
}

func (s *session) drawAPIs(apis []api.API) {
	t := s.out.Table("NAME", "STATE", "ROWS", "POLICY", "LOOKBACK", "COVERED THROUGH", "NEXT RUN", "OWNER", "ENDORSEMENT").Right(2)
	for _, api := range apis {
		t.Row(api.Name, state(api), screen.Count(api.RowCount), string(api.Policy), cmp.Or(lookbackOf(api), screen.None),
			instant(api.CoveredThrough, zoneOf(api)), instant(api.NextRunAt, zoneOf(api)), api.Owner, cmp.Or(api.Endorsement, screen.None))
	}
	t.Flush()
}

// state names all that is out of the ordinary.
func state(api api.API) string {
	return cmp.Or(joined(
		when(api.ActiveRun != nil, "running"), when(api.Version == 0, "no backfill"), when(api.Stale, "stale"),
		when(api.DriftRows > 0, "drift"), when(api.RebuildPending, "rebuild pending"), when(api.Paused, "paused"),
	), "ok")
}

// joined lists the parts that are not empty.
func joined(parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), ", ")
}

func lookbackOf(api api.API) string {
	if api.Lookback == nil {
		return ""
	}
	return api.Lookback.String() + when(api.Definition != nil && api.Definition.Lookback == "auto", " (auto)")
}

func showCommand(c *config.Config) *cobra.Command {
	var asYAML, history bool
	cmd := &cobra.Command{
		Use: "show NAME", SuggestFor: []string{"get", "describe", "info"},
		Short:   "Show an API's state and columns, or its definition",
		Example: "  tideline show orders\n  tideline show orders --yaml > orders.yaml\n  tideline show orders --history --yaml",
		Args:    takes(1, 1, anAPI), ValidArgsFunction: completeAPIs(c, false),
		RunE: online(c, func(s *session, args []string) error {
			if asYAML {
				c.JSON = false // it may come from a variable, which the flag beats
				if err := refuse(s.cmd, "--yaml", "json"); err != nil {
					return err
				}
			}
			if history {
				return presentHistory(s, paging{limit: 1, all: true}, []string{"apis", args[0], "definitions"}, func(all []api.Revision) {
					s.drawRevisions(all, asYAML)
				})
			}
			api, err := s.api(args[0])
			switch {
			case err != nil:
			case !asYAML:
				show(s, api, s.drawAPI)
			case api.value.Definition == nil:
				err = fault.New(fault.Forbidden, "a reader is not shown definitions").WithHint("Use an editor's or an admin's token.")
			default:
				fmt.Fprintf(s.out.Data(), "%s", api.value.Definition.YAML())
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&asYAML, "yaml", false, "print the definition, as a file that apply takes")
	cmd.Flags().BoolVar(&history, "history", false, "list the revisions of the definition; with --yaml, print each")
	return cmd
}

func (s *session) drawAPI(api api.API) {
	zone := zoneOf(api)
	fields := s.out.Fields()
	fields.Field("name", api.Name)
	fields.Field("description", strings.Join(strings.Fields(api.Description), " "))
	fields.Field("state", state(api))
	fields.Field("rows", fmt.Sprintf("%s, in version %d", screen.Count(api.RowCount), api.Version))
	fields.Field("drift", when(api.DriftRows > 0, fmt.Sprintf("%s; mend with: tideline repair %s", screen.Counted(api.DriftRows, "row"), api.Name)))
	fields.Field("source", api.Source)
	fields.Field("refs", joined(api.Lineage.Parents...))
	fields.Field("used by", joined(api.Lineage.Children...))
	fields.Field("policy", string(api.Policy))
	fields.Field("lookback", lookbackOf(api))
	fields.Field("covered through", instant(api.CoveredThrough, zone))
	if api.NextWindow != nil {
		fields.Field("next window", window(*api.NextWindow, zone))
	}
	if def := api.Definition; def != nil {
		fields.Field("schedule", def.Schedule)
		fields.Field("labels", joined(def.Labels...))
	}
	fields.Field("next run", when(api.NextRunAt != nil, instant(api.NextRunAt, zone)))
	fields.Field("next audit", when(api.NextAuditAt != nil, instant(api.NextAuditAt, zone)))
	if run := api.ActiveRun; run != nil {
		fields.Field("active run", fmt.Sprintf("%s, %s %s", run.ID, run.Kind, activity(*run)))
	}
	if run := api.LastRun; run != nil {
		fields.Field("last run", fmt.Sprintf("%s, %s %s at %s", run.ID, run.Kind, run.Status, instant(run.EndedAt, zone)))
		if run.Error != nil {
			fields.Field("last error", run.Error.Message)
		}
	}
	fields.Field("owner", api.Owner)
	fields.Field("access", joined(cmp.Or(when(api.Public, "public"), "token"), api.Sensitivity.String(), api.Endorsement))
	fields.Field("url", s.client.URL(client.Request{Path: []string{"apis", api.Name, "rows"}}))
	fields.Flush()
	s.out.Printf("")
	t := s.out.Table("COLUMN", "TYPE", when(api.Definition != nil, "ROLE"))
	for _, column := range api.Columns {
		t.Row(column.Name, string(column.Type), roleOf(api, column.Name))
	}
	t.Flush()
	s.warn(api.Warnings)
}

func roleOf(api api.API, column string) string {
	def := api.Definition
	if def == nil {
		return ""
	}
	is := func(name string) bool { return strings.EqualFold(name, column) }
	return joined(when(slices.ContainsFunc(def.PrimaryKey, is) || (len(def.PrimaryKey) == 0 && is("_id")), "key"),
		when(is(def.TimeColumn), "time"), when(is(def.UpdatedColumn), "updated"), when(is(def.DeletedColumn), "deleted"))
}

func (s *session) drawRevisions(all []api.Revision, asYAML bool) {
	if asYAML {
		for _, r := range all {
			fmt.Fprintf(s.out.Data(), "---\n# revision %d, by %s at %s\n%s", r.Revision, screen.Line(r.By), instant(&r.At, time.UTC), r.Definition.YAML())
		}
		return
	}
	t := s.out.Table("REVISION", "AT", "BY", "CHANGED").Right(0)
	for i, r := range all {
		changed := screen.None
		if i+1 < len(all) {
			changed = joined(service.ChangedFields(all[i+1].Definition, r.Definition)...)
		}
		t.Row(strconv.FormatUint(r.Revision, 10), instant(&r.At, time.UTC), r.By, changed)
	}
	t.Flush()
}

func deleteCommand(c *config.Config) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "delete NAME...", Aliases: []string{"rm"}, SuggestFor: []string{"remove", "drop"},
		Short: "Delete APIs, with their rows, snapshots and runs",
		Args:  takes(1, -1, anAPI), ValidArgsFunction: completeAPIs(c, true),
		RunE: online(c, func(s *session, names []string) error {
			var apis []api.API
			for _, name := range names { // so that one mistyped name deletes nothing
				api, err := s.api(name)
				if err != nil {
					return err
				}
				apis = append(apis, api.value)
			}
			if !yes && screen.Width(s.cmd.InOrStdin()) > 0 && !s.confirm("Delete "+joined(names...)+", with all rows and snapshots?") {
				return fault.New(fault.Cancelled, "nothing was deleted")
			}
			return s.delete(apis)
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask first, as it does on a terminal")
	return cmd
}

// delete removes each API after those of them that ref it.
func (s *session) delete(apis []api.API) error {
	var outcome struct {
		Deleted []string `json:"deleted"`
	}
	for len(apis) > 0 {
		next := apis[max(0, slices.IndexFunc(apis, func(parent api.API) bool {
			return !slices.ContainsFunc(apis, func(a api.API) bool { return slices.Contains(parent.Lineage.Children, a.Name) })
		}))].Name
		if _, err := s.client.JSON(s.ctx, client.Request{Method: http.MethodDelete, Path: []string{"apis", next}}); err != nil {
			if len(outcome.Deleted) > 0 {
				return fault.From(err).WithHint("%s\nAlready deleted: %s", fault.From(err).Hint, joined(outcome.Deleted...))
			}
			return err
		}
		if outcome.Deleted = append(outcome.Deleted, next); !s.config.JSON {
			s.out.Printf("%s: deleted", next)
		}
		apis = slices.DeleteFunc(apis, func(a api.API) bool { return a.Name == next })
	}
	if s.config.JSON {
		s.printJSON(outcome)
	}
	return nil
}

func (s *session) confirm(question string) bool {
	fmt.Fprint(s.notes, screen.Line(question), " [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.cmd.InOrStdin()).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-s.ctx.Done():
		return false
	}
}

// settingCommand posts to the API's route of the same name.
func settingCommand(c *config.Config, name, short string, draw func(*screen.Page, api.API)) *cobra.Command {
	return &cobra.Command{
		Use: name + " NAME", Short: short,
		Args: takes(1, 1, anAPI), ValidArgsFunction: completeAPIs(c, false),
		RunE: online(c, func(s *session, args []string) error {
			request := client.Request{Method: http.MethodPost, Path: []string{"apis", args[0], name}}
			return present(s, request, func(api api.API) { draw(s.out, api) })
		}),
	}
}

func drawSchedule(out *screen.Page, api api.API) {
	switch next := cmp.Or(api.NextRunAt, api.NextAuditAt); {
	case api.Paused:
		out.Printf("%s: paused; no scheduled run starts until: tideline resume %s", api.Name, api.Name)
	case next == nil:
		out.Printf("%s: resumed, but it has no schedule", api.Name)
	default:
		out.Printf("%s: resumed; the next run is at %s", api.Name, instant(next, zoneOf(api)))
	}
}

func drawOwner(out *screen.Page, api api.API) {
	out.Printf("%s: now owned by %s", api.Name, api.Owner)
}

func snapshotsCommand(c *config.Config) *cobra.Command {
	return &cobra.Command{
		Use: "snapshots NAME", Short: "List the snapshots that an API keeps",
		Args: takes(1, 1, anAPI), ValidArgsFunction: completeAPIs(c, false),
		RunE: online(c, func(s *session, args []string) error {
			return present(s, client.Request{Path: []string{"apis", args[0], "snapshots"}}, func(all list[api.Snapshot]) {
				if len(all.Data) == 0 {
					s.notes.Printf("%s has no snapshots. A definition keeps them with, say: snapshots: {every: day, keep: 30}", args[0])
					return
				}
				api, _ := s.api(args[0]) // only for its zone
				t := s.out.Table("ID", "AS OF", "ROWS").Right(0, 2)
				for _, snapshot := range all.Data {
					t.Row(strconv.FormatUint(snapshot.ID, 10), instant(&snapshot.AsOf, zoneOf(api.value)), screen.Count(snapshot.RowCount))
				}
				t.Flush()
			})
		}),
	}
}
