package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"tideline/internal/api"
	"tideline/internal/cli/screen"
	"tideline/internal/client"
	"tideline/internal/config"
	"tideline/internal/fault"
)

// session is one command at work. Results go to out, and all else to notes.
type session struct {
	ctx        context.Context
	cmd        *cobra.Command
	config     *config.Config
	client     *client.Client // nil in a command that needs no server
	out, notes *screen.Page
}

type action func(s *session, args []string) error

type runE = func(*cobra.Command, []string) error

// offline runs a command that needs no server.
func offline(c *config.Config, act action) runE {
	return func(cmd *cobra.Command, args []string) error {
		s := &session{ctx: cmd.Context(), cmd: cmd, config: c, out: screen.New(cmd.OutOrStdout()), notes: screen.New(cmd.ErrOrStderr())}
		err := c.LoadClient(cmd.Flags(), os.Getenv)
		if err == nil {
			err = act(s, args)
		}
		if err == nil && s.out.Err() != nil {
			return cannotWrite("the output", s.out.Err())
		}
		if err = s.explain(err); err != nil && c.JSON && !s.out.Used() {
			s.printJSON(struct {
				Error *fault.Error `json:"error"`
			}{fault.From(err)})
		}
		return err
	}
}

// online runs a command that talks to a server.
func online(c *config.Config, act action) runE {
	return offline(c, func(s *session, args []string) (err error) {
		if s.client, err = client.New(c.ServerURL(), c.ClientToken(), c.TLSCert); err != nil {
			return err
		}
		return act(s, args)
	})
}

// present prints a reply as JSON or else with draw, unless the call failed.
func present[T any](s *session, r client.Reply[T], err error, draw func(T)) error {
	if err == nil {
		show(s, r, draw)
	}
	return err
}

func show[T any](s *session, r client.Reply[T], draw func(T)) {
	if s.config.JSON {
		s.printJSON(r)
	} else {
		draw(r.Value)
	}
}

// paging is how much of a history to print.
type paging struct {
	limit int
	all   bool
}

func (p *paging) flags(cmd *cobra.Command, defaultLimit int, things string) {
	cmd.Flags().IntVarP(&p.limit, "limit", "n", defaultLimit, "print at most this `number` of "+things)
	cmd.Flags().BoolVar(&p.all, "all", false, "print all the "+things)
}

func (p paging) check(cmd *cobra.Command) error {
	switch {
	case p.limit < 1:
		return usage(cmd, "--limit is %d, and must be at least 1", p.limit)
	case p.all && cmd.Flags().Changed("limit"):
		return usage(cmd, "--all and --limit do not go together")
	}
	return nil
}

// next is the size of the next page once so many things have been had.
func (p paging) next(had, largest int) int {
	if p.all {
		return largest
	}
	return min(largest, p.limit-had)
}

// presentHistory is present for a list that comes in pages, newest first.
func presentHistory[T any](s *session, p paging, fetch func(api.Page) (client.History[T], error), draw func([]T)) error {
	const largestPage = 1000
	if err := p.check(s.cmd); err != nil {
		return err
	}
	all := client.History[T]{Data: []client.Reply[T]{}}
	for more := true; more; more = all.Meta.Next != nil && p.next(len(all.Data), largestPage) > 0 {
		page, err := fetch(api.Page{Limit: p.next(len(all.Data), largestPage), Cursor: *cmp.Or(all.Meta.Next, new(""))})
		if err != nil {
			return err
		}
		all.Data, all.Meta = append(all.Data, page.Data...), page.Meta
	}
	if s.config.JSON {
		s.printJSON(all)
		return nil
	}
	items := make([]T, len(all.Data))
	for i, item := range all.Data {
		items[i] = item.Value
	}
	if draw(items); all.Meta.Next != nil {
		s.notes.Printf("There are older ones: use --limit or --all.")
	}
	return nil
}

// printJSON prints one of this package's own values, which always can be encoded.
func (s *session) printJSON(v any) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	fmt.Fprint(s.out, screen.JSON(text.Bytes()))
}

func (s *session) warn(warnings []fault.Warning) {
	for _, w := range warnings {
		s.notes.Printf("warning: %s: %s", w.Code, warningText(w))
	}
}

// params makes a query of name and value pairs, less those whose value is empty.
func params(pairs ...string) url.Values {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return query
}

// when gives text if the condition holds, and else nothing.
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
