// Package cli is the command line. Apart from serve and demo, which run a
// server, its commands are clients of the HTTP API.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tideline/internal/cli/screen"
	"tideline/internal/config"
	"tideline/internal/fault"
)

// Main runs the process's command line and gives its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once

	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "tideline:", screen.Text(strings.TrimSpace(err.Error())))
		return exitStatus(err)
	}
	return 0
}

func rootCommand() *cobra.Command {
	c := config.Default()
	root := &cobra.Command{
		Use:   "tideline",
		Short: "Serve SQL results as APIs that refresh incrementally",
		Long: "Tideline runs a backfill SQL once, merges each refresh into its cache by key,\n" +
			"serves the rows over HTTP and reports what that saved.\n\n" +
			"To see it work: tideline demo",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	c.CommonFlags(root.PersistentFlags())
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(
		demoCommand(&c),
		serveCommand(&c),
	)
	addCommands(root, &c)
	return root
}

// flagError ends a usage error with what to try next.
func flagError(cmd *cobra.Command, err error) error {
	hint := fmt.Sprintf("Try: %s --help", cmd.CommandPath())
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var known []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, "--"+f.Name) })
		if name := fault.Nearest("--"+unknown.GetSpecifiedName(), known); name != "" {
			hint = fmt.Sprintf("Did you mean %s? %s", name, hint)
		}
	}
	return fault.New(fault.BadRequest, "%v", err).WithHint("%s", hint)
}
