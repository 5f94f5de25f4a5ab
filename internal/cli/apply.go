package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"tideline/internal/api"
	"tideline/internal/client"
	"tideline/internal/config"
	"tideline/internal/fault"
	"tideline/internal/project"
)

type applyOptions struct {
	fileFlags
	rebuild, keepRows, noRun, force bool
}

// applied is what became of one file.
type applied struct {
	File   string                 `json:"file"`
	Name   string                 `json:"name"`
	Result string                 `json:"result"` // created, updated or unchanged
	API    client.Reply[api.API]  `json:"api"`
	Run    *client.Reply[api.Run] `json:"run"`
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
		Args:              argCount(1, -1, "a definition file, or a folder of them"),
		ValidArgsFunction: completeDefinitions,
		RunE:              online(c, o.run),
	}
	o.add(cmd)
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
	loaded, err := o.load(s, args)
	if err != nil {
		return err
	}
	if loaded.UnusedVars != nil {
		return loaded.UnusedVars
	}
	files := loaded.Files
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
			outcome.Error = withUnapplied(fault.From(s.explain(err)), files[i+1:])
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

// withUnapplied adds to an error the files that were not reached.
func withUnapplied(e *fault.Error, rest []*project.File) *fault.Error {
	if len(rest) == 0 || e.Code == client.Unreachable {
		return e
	}
	paths := make([]string, len(rest))
	for i, f := range rest {
		paths[i] = f.Path
	}
	return e.WithHint("%s\nNot applied: %s", e.Hint, strings.Join(paths, ", "))
}

// apply sends one file. It gives a result if the definition was taken, even if its backfill then failed.
func (o *applyOptions) apply(s *session, f *project.File) (*applied, error) {
	name := f.Name
	before, err := s.api(name)
	if err != nil && !fault.Is(err, fault.NotFound) && !fault.Is(err, fault.Forbidden) {
		return nil, err
	}
	done := &applied{File: f.Path, Name: name, Result: "updated"}
	if done.API, err = o.put(s, f); err != nil {
		return nil, locateInFile(f, err)
	}
	a := done.API.Value
	switch before.Value.Revision {
	case 0:
		done.Result = "created"
	case a.Revision:
		done.Result = "unchanged"
	}
	if !s.config.JSON {
		s.out.Printf("%s: %s", name, done.Result)
	}
	s.warn(a.Warnings)
	loads := a.Version == 0 || a.RebuildPending
	if a.ActiveRun == nil || o.noRun || !loads {
		if loads {
			s.notes.Printf("Its backfill is still to run: tideline refresh %s", name)
		}
		return done, nil
	}
	run, err := s.follow(*a.ActiveRun)
	if err != nil {
		return done, err
	}
	done.Run = &run
	if after, err := s.api(name); err == nil {
		done.API = after
	}
	if !s.config.JSON {
		s.drawOutcome(run.Value, zoneOf(a))
	}
	if err := runError(run.Value); err != nil {
		return done, f.Locate(err)
	}
	return done, nil
}

func (o *applyOptions) put(s *session, f *project.File) (client.Reply[api.API], error) {
	options := api.PutOptions{NoRun: o.noRun, Force: o.force}
	// One file's edit must not cost a backfill of every API in its folder.
	settled := o.keepRows || s.cmd.Flags().Changed("rebuild")
	if !f.Named || !settled {
		if reply, err := s.client.PutAPI(s.ctx, f.Name, f.Body, options); !settled || !fault.Is(err, fault.RebuildRequired) {
			return reply, err
		}
	}
	options.Rebuild = &o.rebuild
	return s.client.PutAPI(s.ctx, f.Name, f.Body, options)
}
