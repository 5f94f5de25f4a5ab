package cli

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"tideline/internal/api"
	"tideline/internal/client"
	"tideline/internal/config"
	"tideline/internal/fault"
)

type applyOptions struct{ rebuild, keepRows, noRun, force bool }

// applied is what became of one file.
type applied struct {
	File   string          `json:"file"`
	Name   string          `json:"name"`
	Result string          `json:"result"` // created, updated or unchanged
	API    reply[api.API]  `json:"api"`
	Run    *reply[api.Run] `json:"run"`
}

func applyCommand(c *config.Config) *cobra.Command {
	var o applyOptions
	cmd := &cobra.Command{
		Use:   "apply FILE|DIR...",
		Short: "Register or update APIs from definition files, and run their backfills",
		Long: "Register or update APIs from definition files, and follow their backfills.\n\n" +
			"All the files are checked before any is sent, and each is sent after those that it\n" +
			"refs. A definition with no name takes its file's. The file - is standard input.\n\n" +
			"--rebuild and --keep-rows hold for each file that is named. For a file found in a\n" +
			"folder they hold only if its change needs one of them.",
		Example:           "  tideline apply daily_fees.yaml\n  tideline apply apis/ --rebuild",
		Args:              takes(1, -1, "a definition file, or a folder of them"),
		ValidArgsFunction: completeDefinitions,
		RunE:              online(c, o.run),
	}
	f := cmd.Flags()
	f.BoolVar(&o.rebuild, "rebuild", false, "load the rows again; the old ones serve meanwhile")
	f.BoolVar(&o.keepRows, "keep-rows", false, "keep the rows through a change of their meaning (also --rebuild=false)")
	f.BoolVar(&o.noRun, "no-run", false, "leave the backfill to the next refresh")
	f.BoolVar(&o.force, "force", false, "let the backfill shrink the table by more than max_shrink")
	return cmd
}

func (o *applyOptions) run(s *session, args []string) error {
	if o.rebuild && o.keepRows {
		return usage(s.cmd, "--rebuild and --keep-rows are opposites")
	}
	files, err := s.readDefinitions(args)
	if err != nil {
		return err
	}
	var outcome struct {
		Data  []applied    `json:"data"`
		Error *fault.Error `json:"error,omitempty"`
	}
	outcome.Data = []applied{}
	for i, f := range files {
		done, err := o.apply(s, f)
		if done != nil {
			outcome.Data = append(outcome.Data, *done)
		}
		if err != nil {
			outcome.Error = leaving(fault.From(s.explain(err)), files[i+1:])
			break
		}
	}
	if s.config.JSON {
		s.printJSON(outcome)
	}
	if outcome.Error != nil {
		return outcome.Error
	}
	return nil
}

// leaving adds to an error the files that were not reached.
func leaving(e *fault.Error, rest []definitionFile) *fault.Error {
	if len(rest) == 0 || e.Code == client.Unreachable {
		return e
	}
	paths := make([]string, len(rest))
	for i, f := range rest {
		paths[i] = f.path
	}
	return e.WithHint("%s\nNot applied: %s", e.Hint, strings.Join(paths, ", "))
}

// apply sends one file. It gives a result if the definition was taken, even if its backfill then failed.
func (o *applyOptions) apply(s *session, f definitionFile) (*applied, error) {
	name := f.spec.Name
	before, err := s.api(name)
	if err != nil && !fault.Is(err, fault.NotFound) && !fault.Is(err, fault.Forbidden) {
		return nil, err
	}
	done := &applied{File: f.path, Name: name, Result: "updated"}
	if done.API, err = o.put(s, f); err != nil {
		return nil, f.blame(err)
	}
	api := done.API.value
	switch before.value.Revision {
	case 0:
		done.Result = "created"
	case api.Revision:
		done.Result = "unchanged"
	}
	if !s.config.JSON {
		s.out.Printf("%s: %s", name, done.Result)
	}
	s.warn(api.Warnings)
	loads := api.Version == 0 || api.RebuildPending
	if api.ActiveRun == nil || o.noRun || !loads {
		if loads {
			s.notes.Printf("Its backfill is still to run: tideline refresh %s", name)
		}
		return done, nil
	}
	run, err := s.follow(*api.ActiveRun)
	if err != nil {
		return done, err
	}
	done.Run = &run
	if after, err := s.api(name); err == nil {
		done.API = after
	}
	if !s.config.JSON {
		s.drawOutcome(run.value, zoneOf(api))
	}
	if err := verdict(run.value); err != nil {
		return done, f.locate(err)
	}
	return done, nil
}

func (o *applyOptions) put(s *session, f definitionFile) (reply[api.API], error) {
	rebuild := cmp.Or(when(o.keepRows, "false"), when(s.cmd.Flags().Changed("rebuild"), strconv.FormatBool(o.rebuild)))
	send := func(rebuild string) (reply[api.API], error) {
		return ask[api.API](s, client.Request{
			Method: http.MethodPut, Path: []string{"apis", f.spec.Name}, Body: f.data,
			Query: params("rebuild", rebuild, "run", when(o.noRun, "false"), "force", when(o.force, "true")),
		})
	}
	// One file's edit must not cost a backfill of every API in its folder.
	if f.listed && rebuild != "" {
		if api, err := send(""); !fault.Is(err, fault.RebuildRequired) {
			return api, err
		}
	}
	return send(rebuild)
}
