package cli

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"tideline/internal/api"
	"tideline/internal/client"
	"tideline/internal/config"
	"tideline/internal/display"
)

const anEndpoint = "the name of an endpoint"

func endpointCommand(c *config.Config) *cobra.Command {
	cmd := &cobra.Command{
		Use: "endpoint", Aliases: []string{"endpoints"}, Short: "List, call and delete endpoints: named queries with typed parameters",
		Long: "List, call and delete endpoints: named queries over cached APIs, with typed parameters.\n\n" +
			"To register one, write a file with \"kind: endpoint\" and run: tideline apply FILE",
		Args: cobra.ArbitraryArgs, RunE: runGroup,
	}
	cmd.AddCommand(listEndpointsCommand(c), showEndpointCommand(c), endpointRowsCommand(c), deleteEndpointCommand(c), takeoverEndpointCommand(c))
	return cmd
}

func completeEndpoints(c *config.Config) cobra.CompletionFunc {
	list := func(s *session) (client.Reply[client.List[api.Endpoint]], error) {
		return s.client.Endpoints(s.ctx, api.Filter{})
	}
	return completeFrom(c, false, list, func(e api.Endpoint) string { return e.Name })
}

func listEndpointsCommand(c *config.Config) *cobra.Command {
	return &cobra.Command{
		Use: "list [TEXT]", Aliases: []string{"ls"}, Short: "List the endpoints, or those with TEXT in their name, description or owner",
		Args: argCount(0, 1, "some text to look for"), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: online(c, func(s *session, args []string) error {
			all, err := s.client.Endpoints(s.ctx, api.Filter{Text: strings.Join(args, "")})
			return present(s, all, err, func(all client.List[api.Endpoint]) {
				if len(all.Data) == 0 {
					s.notes.Printf("No endpoint that this token may call was found. Register one with: tideline apply FILE")
					return
				}
				t := s.out.Table("NAME", "PARAMETERS", "ACCESS", "OWNER")
				for _, e := range all.Data {
					t.Row(e.Name, cmp.Or(joined(slices.Sorted(maps.Keys(e.Params))...), display.None), endpointAccess(e), e.Owner)
				}
				t.Flush()
			})
		}),
	}
}

func endpointAccess(e api.Endpoint) string {
	return cmp.Or(when(e.Public, "public"), "token, "+e.Sensitivity.String())
}

func showEndpointCommand(c *config.Config) *cobra.Command {
	var asYAML bool
	cmd := &cobra.Command{
		Use: "show NAME", Short: "Show an endpoint's parameters and columns",
		Args: argCount(1, 1, anEndpoint), ValidArgsFunction: completeEndpoints(c),
		RunE: online(c, func(s *session, args []string) error {
			e, err := s.client.Endpoint(s.ctx, args[0])
			switch {
			case err != nil || !asYAML:
				return present(s, e, err, s.drawEndpoint)
			case e.Value.Definition == nil:
				return usage(s.cmd, "this token may call %s, but not see its definition", args[0]).WithHint("Use an editor's token.")
			}
			_, err = s.out.Data().Write(e.Value.Definition.YAML())
			return err
		}),
	}
	cmd.Flags().BoolVar(&asYAML, "yaml", false, "print its definition, as a file for apply")
	return cmd
}

func (s *session) drawEndpoint(e api.Endpoint) {
	columns := make([]string, len(e.Columns))
	for i, c := range e.Columns {
		columns[i] = c.Name + " " + string(c.Type)
	}
	s.out.Fields().Field("name", e.Name).Field("description", e.Description).Field("owner", e.Owner).
		Field("revision", strconv.FormatUint(e.Revision, 10)).Field("access", endpointAccess(e)).
		Field("refs", joined(e.Refs...)).Field("columns", joined(columns...)).Flush()
	if len(e.Params) > 0 {
		s.out.Printf("")
		t := s.out.Table("PARAMETER", "TYPE", "VALUES", "DESCRIPTION")
		for _, name := range slices.Sorted(maps.Keys(e.Params)) {
			p := e.Params[name]
			t.Row(name, when(p.List, "list of ")+p.Type, p.Rules(), p.Description)
		}
		t.Flush()
	}
	s.warn(e.Warnings)
}

func endpointRowsCommand(c *config.Config) *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use: "rows NAME [PARAMETER=VALUE...]", Aliases: []string{"call"}, SuggestFor: []string{"run", "get"},
		Short:   "Call an endpoint, and print its rows",
		Example: "  tideline endpoint rows top_shops from=2026-01-01 shops=north shops=south",
		Args:    argCount(1, -1, anEndpoint), ValidArgsFunction: completeEndpoints(c),
		RunE: online(c, func(s *session, args []string) error {
			values := url.Values{}
			for _, arg := range args[1:] {
				name, value, ok := strings.Cut(arg, "=")
				if !ok || name == "format" {
					return usage(s.cmd, "%.80q is not a parameter and its value, such as from=2026-01-01", arg)
				}
				values.Add(name, value)
			}
			if format != "" {
				body, err := s.client.EndpointFile(s.ctx, args[0], format, values)
				if err != nil {
					return err
				}
				defer body.Close()
				_, err = io.Copy(s.out.Data(), body)
				return err
			}
			rows, err := s.client.EndpointRows(s.ctx, args[0], values)
			return present(s, rows, err, func(rows client.Rows) {
				s.noteRows(s.drawRows(nil, rows.Meta.Value.Columns, rows.Data), len(rows.Data), "")
				s.noteStale(rows.Meta.Value)
			})
		}),
	}
	cmd.Flags().StringVar(&format, "format", "", "print the rows in this `format`: csv or ndjson")
	completeChoices(cmd, "format", "csv", "ndjson")
	return cmd
}

func deleteEndpointCommand(c *config.Config) *cobra.Command {
	return &cobra.Command{
		Use: "delete NAME", SuggestFor: []string{"remove", "rm"}, Short: "Delete an endpoint; the APIs that it reads stay",
		Args: argCount(1, 1, anEndpoint), ValidArgsFunction: completeEndpoints(c),
		RunE: online(c, func(s *session, args []string) error {
			err := s.client.DeleteEndpoint(s.ctx, args[0])
			switch {
			case err != nil:
			case c.JSON:
				s.printJSON(map[string]string{"deleted": args[0]})
			default:
				s.out.Printf("%s: deleted", args[0])
			}
			return err
		}),
	}
}

func takeoverEndpointCommand(c *config.Config) *cobra.Command {
	return &cobra.Command{
		Use: "takeover NAME", Short: "Make this token an endpoint's owner, whose grants it then reads with",
		Args: argCount(1, 1, anEndpoint), ValidArgsFunction: completeEndpoints(c),
		RunE: online(c, func(s *session, args []string) error {
			e, err := s.client.TakeoverEndpoint(s.ctx, args[0])
			return present(s, e, err, func(e api.Endpoint) { s.out.Printf("%s: owned by %s", e.Name, e.Owner) })
		}),
	}
}

// sqlParams reads --param NAME=VALUE. A value that is valid JSON is taken as that, and any other as text.
func sqlParams(cmd *cobra.Command, pairs []string) (map[string]json.RawMessage, error) {
	values := map[string]json.RawMessage{}
	for _, pair := range pairs {
		name, text, ok := strings.Cut(pair, "=")
		if !ok || values[name] != nil {
			return nil, usage(cmd, "--param takes NAME=VALUE, once for each name, and not %.80q", pair).
				WithHint(`Write a list as JSON: --param 'shops=["north", "south"]'.`)
		}
		values[name] = json.RawMessage(text)
		if !json.Valid(values[name]) {
			values[name], _ = json.Marshal(text)
		}
	}
	return values, nil
}
