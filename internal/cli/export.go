package cli

import (
	"cmp"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"tideline/internal/api"
	"tideline/internal/config"
	"tideline/internal/display"
	"tideline/internal/fault"
	"tideline/internal/format"
	"tideline/internal/table"
)

const cdm format.Format = "cdm"

var (
	exportFormats = []string{string(format.CSV), string(format.NDJSON), string(format.Parquet), string(cdm)}
	byExtension   = map[string]format.Format{".csv": format.CSV, ".ndjson": format.NDJSON, ".jsonl": format.NDJSON, ".parquet": format.Parquet}
)

type exportOptions struct {
	selection
	format, output, location string
	limit                    int
	raw                      bool
}

func exportCommand(c *config.Config) *cobra.Command {
	var o exportOptions
	cmd := &cobra.Command{
		Use: "export NAME [FILTER...] [FILE]", SuggestFor: []string{"dump", "download"},
		Short: "Write an API's rows as CSV, NDJSON or Parquet, or APIs as a CDM folder",
		Long: "Write an API's rows to a file or to standard output. The file appears only once it is\n" +
			"whole, and its name gives the format unless --format does.\n\n" + filterHelp + "\n\n" +
			"With --format cdm the last argument is a Common Data Model folder, which gets the\n" +
			"APIs named before it, or else all that the token may read.",
		Example: "  tideline export orders -o orders.parquet\n  tideline export orders status=eq.paid --format ndjson\n  tideline export --format cdm lake/",
		Args:    argCount(0, -1, anAPI),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return completeAPIs(c, false)(cmd, args, typed)
		},
		RunE: online(c, o.run),
	}
	o.flags(cmd)
	f := cmd.Flags()
	f.StringVar(&o.format, "format", "", "the `format`: csv, ndjson, parquet or cdm (default by the file's name, else csv)")
	f.StringVarP(&o.output, "output", "o", "", "the `file` to write (default standard output)")
	f.IntVarP(&o.limit, "limit", "n", 0, "write at most this `number` of rows")
	f.BoolVar(&o.raw, "raw", false, "in CSV, put no apostrophe before text that a spreadsheet would run")
	f.StringVar(&o.location, "location", "", "for cdm, the `URL` at which readers will find the folder (default its file: URL)")
	completeChoices(cmd, "format", exportFormats...)
	return cmd
}

func (o *exportOptions) run(s *session, args []string) error {
	f := format.Format(strings.ToLower(o.format))
	switch {
	case f == cdm:
		return o.folder(s, args)
	case f != "" && !slices.Contains(exportFormats, string(f)):
		return usage(s.cmd, "there is no format %.40q: choose from %s", o.format, joined(exportFormats...))
	case len(args) == 0:
		return usage(s.cmd, "export needs %s", anAPI)
	case o.location != "":
		return usage(s.cmd, "--location is only for --format cdm")
	}
	query, files, err := o.query(s.cmd, args[1:])
	if err != nil {
		return err
	}
	if o.output != "" {
		files = append(files, o.output)
	}
	if len(files) > 1 {
		return usage(s.cmd, "export writes one API to one file, but was given %s", joined(files...))
	}
	file := cmp.Or(strings.Join(files, ""), stdio)
	extension := strings.ToLower(filepath.Ext(file))
	f = cmp.Or(f, byExtension[extension])
	if f == "" && (extension != "" || file != cmp.Or(o.output, stdio)) {
		return usage(s.cmd, "the name %s does not tell the format: give --format csv, ndjson or parquet", file)
	}
	f = cmp.Or(f, format.Format(when(s.config.JSON && file == stdio, string(format.NDJSON))), format.CSV)
	if f == format.Parquet && file == stdio && s.out.Width() > 0 {
		return usage(s.cmd, "Parquet is not text, so name a file: -o %s.parquet", args[0])
	}
	query.Set("format", string(f))
	if o.raw {
		query.Set("_raw", "true")
	}
	if s.cmd.Flags().Changed("limit") {
		query.Set("limit", strconv.Itoa(o.limit))
	}
	return s.save(file, 0o666, func() (io.ReadCloser, error) { return s.client.Export(s.ctx, args[0], query) })
}

// folder writes a Common Data Model folder.
func (o *exportOptions) folder(s *session, names []string) error {
	if err := rejectFlags(s.cmd, "--format cdm", "where", "select", "order", "snapshot", "limit"); err != nil {
		return err
	}
	dir := o.output
	if dir == "" && len(names) > 0 {
		dir, names = names[len(names)-1], names[:len(names)-1]
		if _, err := s.api(dir); err == nil {
			return usage(s.cmd, "%s is an API, but the last argument is the folder to write; for a folder of that name, give ./%s", dir, dir)
		}
	}
	if dir == "" || dir == stdio {
		return usage(s.cmd, "--format cdm needs a folder to write")
	}
	apis, err := s.exportable(names)
	if err != nil {
		return err
	}
	written := struct {
		Folder string   `json:"folder"`
		APIs   []string `json:"apis"`
	}{Folder: dir}
	var entities []format.Entity
	for _, a := range apis {
		entities, written.APIs = append(entities, s.entity(a)), append(written.APIs, a.Name)
	}
	absolute, err := filepath.Abs(dir)
	if err == nil {
		err = format.Folder{Dir: dir, Name: filepath.Base(absolute), Location: o.location}.Write(entities...)
	}
	switch {
	case err != nil:
		return s.notWritten(dir, err)
	case s.config.JSON:
		s.printJSON(written)
	default:
		s.out.Printf("Wrote %s to %s: %s", display.Plural(int64(len(apis)), "API"), dir, joined(written.APIs...))
	}
	return nil
}

// exportable gives the APIs that are named, or else all that have rows.
func (s *session) exportable(names []string) (apis []api.API, _ error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		a, err := s.api(name)
		if err != nil {
			return nil, err
		}
		apis = append(apis, a.Value)
	}
	if len(names) > 0 {
		return apis, nil
	}
	all, err := s.client.APIs(s.ctx, api.Filter{})
	for _, a := range all.Value.Data {
		if a.Version == 0 {
			s.notes.Printf("warning: %s is left out, since it has had no backfill", a.Name)
		} else {
			apis = append(apis, a)
		}
	}
	if err == nil && len(apis) == 0 {
		err = fault.New(fault.NotFound, "there is no API with rows that this token may read").WithHint("See them with: tideline list")
	}
	return apis, err
}

func (s *session) entity(a api.API) format.Entity {
	e := format.Entity{Name: a.Name, Description: a.Description, RefreshedAt: *cmp.Or(a.RefreshedAt, &a.UpdatedAt)}
	for _, column := range a.Columns {
		e.Columns = append(e.Columns, table.Column{Name: column.Name, Type: table.Type{Kind: column.Type}})
	}
	e.CSV = func() (io.ReadCloser, error) {
		return s.client.Export(s.ctx, a.Name, params("format", "csv", "_raw", "true"))
	}
	return e
}
