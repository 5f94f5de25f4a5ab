package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tideline/internal/api"
	"tideline/internal/client"
	"tideline/internal/config"
)

// addCommands adds all but the commands that run a server, under the headings of the help.
func addCommands(root *cobra.Command, c *config.Config) {
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Define APIs:", []*cobra.Command{applyCommand(c), renderCommand(c), listCommand(c), showCommand(c), deleteCommand(c)}},
		{"Read rows:", []*cobra.Command{rowsCommand(c), exportCommand(c), sqlCommand(c), snapshotsCommand(c)}},
		{"Run:", []*cobra.Command{
			startCommand(c, api.Refresh, "Bring an API up to date, with a backfill if it has had none"),
			startCommand(c, api.Rebuild, "Load all of an API's rows again; the old ones serve meanwhile"),
			startCommand(c, api.Verify, "Compare an API's rows with the source, and change nothing"),
			startCommand(c, api.Repair, "Make an API's rows equal to the source's"),
			runsCommand(c), cancelCommand(c),
			settingCommand(c, "pause", "Stop an API's scheduled runs", drawSchedule),
			settingCommand(c, "resume", "Start an API's scheduled runs again", drawSchedule),
		}},
		{"Count the cost:", []*cobra.Command{costCommand(c), compareCommand(c), tuneCommand(c)}},
		{"Administer:", []*cobra.Command{
			tokenCommand(c), settingCommand(c, "takeover", "Become an API's owner", drawOwner),
			auditCommand(c), backupCommand(c), restoreCommand(c),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID, cmd.PersistentPreRunE = group.title, refuseEmpty
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(versionCommand(c))
	root.Args, root.RunE, root.Version = cobra.ArbitraryArgs, choose, thisBuild().Version
}

// completeAPIs completes the first argument, or with several each one, from the server's list.
func completeAPIs(c *config.Config, several bool) cobra.CompletionFunc {
	return completeFrom(c, several, "apis", func(api api.API) string { return api.Name })
}

// completeFrom offers the names in a list of the server's. If that cannot be had it offers nothing.
func completeFrom[T any](c *config.Config, several bool, route string, nameOf func(T) string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 && !several {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		const patience = 3 * time.Second
		_ = online(c, func(s *session, _ []string) error {
			var cancel context.CancelFunc
			s.ctx, cancel = context.WithTimeout(cmd.Root().Context(), patience)
			defer cancel()
			all, _ := ask[list[T]](s, client.Request{Path: []string{route}})
			for _, item := range all.value.Data {
				if name := nameOf(item); strings.HasPrefix(name, typed) && !slices.Contains(args, name) {
					names = append(names, name)
				}
			}
			return nil
		})(cmd, args)
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// choices completes a flag from a fixed list.
func choices(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // fails only for a flag that does not exist
}

func completeDefinitions(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return definitionExtensions, cobra.ShellCompDirectiveFilterFileExt
}
