package cli

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tideline/internal/config"
	"tideline/internal/demo"
	"tideline/internal/fault"
)

func demoCommand(c *config.Config) *cobra.Command {
	var options demo.Options
	var url string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Replay a week of refreshes on a synthetic warehouse, and serve the result",
		Long: "Build a synthetic warehouse, register the example APIs, replay a week of daily\n" +
			"refreshes with their measured cost, and serve the result until interrupted.\n\n" +
			"On Trino the tables go in the schema tideline_demo of the URL's Iceberg catalog (or\n" +
			"in the URL's schema, if its name begins so), and stay there for the next demo to\n" +
			"replace. For a password or TLS, name a --config file whose default source has them.\n\n" +
			"So that it never writes to a real server's data or warehouse, the demo takes neither\n" +
			"from a variable, and reads no config file unless one is named.",
		Example: "  tideline demo\n  tideline demo --exit --source trino://me@localhost:8080/iceberg",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) > 0 { // not quoted, since it may be a URL with a password
				return fault.New(fault.BadRequest, "demo takes flags only").WithHint("Give a Trino as --source trino://user@host:8080/iceberg.")
			}
			// An empty value is most likely a script that failed to start its Trino.
			if cmd.Flags().Changed("source") && strings.TrimSpace(url) == "" {
				return fault.New(fault.BadRequest, "--source is empty").WithHint("Give a trino:// URL, or leave --source out to use DuckDB.")
			}
			if options.Trino, err = demoSource(url, c.File); err != nil {
				return err
			}
			options.Listen = cmp.Or(options.Listen, os.Getenv("TIDELINE_LISTEN"))
			options.Token = strings.TrimSpace(cmp.Or(c.Token, os.Getenv("TIDELINE_TOKEN")))
			return demo.Run(cmd.Context(), options, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	f := cmd.Flags()
	f.BoolVar(&options.Exit, "exit", false, "stop after the replay")
	f.StringVar(&url, "source", "", "run on the Trino at this `URL` (default embedded DuckDB)")
	f.StringVar(&options.Listen, "listen", "", "the `address` to serve on (default "+c.Listen+", or a free port if that is taken)")
	f.StringVar(&options.Folder, "data", "", "keep the demo's files in this new `folder` (default a temporary one)")
	return cmd
}

// demoSource is the Trino that the flag or the config file names, or nil if neither was given.
func demoSource(url, file string) (*config.Source, error) {
	if url == "" && file == "" {
		return nil, nil
	}
	source := config.NewSource("")
	if file != "" {
		named := config.Default()
		named.File = file
		err := named.Load(pflag.NewFlagSet("", pflag.ContinueOnError), func(name string) string {
			if slices.Contains([]string{"TIDELINE_CONFIG", "TIDELINE_SOURCE", "TIDELINE_SOURCES"}, name) {
				return ""
			}
			return os.Getenv(name)
		})
		if err != nil {
			return nil, err
		}
		if s := named.Sources[config.DefaultSource]; s.Kind() == config.Trino {
			source = s
		} else if url == "" {
			return nil, fault.New(fault.BadRequest, "the default source of %s is not a Trino", file).
				WithHint("The demo reads nothing else from a config file. Leave --config out to use DuckDB.")
		}
	}
	source.URL = cmp.Or(strings.TrimPrefix(strings.TrimSpace(url), config.DefaultSource+"="), source.URL)
	return &source, nil
}
