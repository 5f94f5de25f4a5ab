package cli

import (
	"os"

	"github.com/spf13/cobra"

	"tideline/internal/app"
	"tideline/internal/config"
	"tideline/internal/fault"
)

func serveCommand(c *config.Config) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: "Run the server until it is interrupted.\n\n" +
			"Each flag is also a variable (--tls-cert is TIDELINE_TLS_CERT) and a key in\n" +
			"tideline.yaml (tls_cert). A flag beats a variable, which beats the file.",
		Example: "  tideline serve --source default=trino://me@localhost:8080/iceberg/sales\n" +
			"  tideline serve --data /var/lib/tideline --listen :8080 --source default=duckdb:exports",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 { // not quoted, since it may be a URL with a password
				return fault.New(fault.BadRequest, "serve takes flags only").WithHint("Give a source as --source NAME=URL.")
			}
			return app.Run(cmd.Context(), func() (config.Config, error) {
				settings := *c // only the flags, so that each load starts afresh
				err := settings.Load(cmd.Flags(), os.Getenv)
				return settings, err
			}, cmd.ErrOrStderr())
		},
	}
	c.ServeFlags(cmd.Flags())
	return cmd
}
