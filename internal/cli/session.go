package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"

	"github.com/spf13/cobra"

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

// reply is a server's answer, with its own text for --json: a newer server may say more than T holds.
type reply[T any] struct {
	value T
	raw   json.RawMessage
}

func (r reply[T]) MarshalJSON() ([]byte, error) { return r.raw, nil }

func (r *reply[T]) UnmarshalJSON(data []byte) error {
	r.raw = bytes.Clone(data)
	return json.Unmarshal(data, &r.value)
}

func ask[T any](s *session, request client.Request) (r reply[T], err error) {
	data, err := s.client.JSON(s.ctx, request)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, fault.New(client.Unreachable, "the server's reply cannot be read: %v", err).
			WithHint("Check that --server names a Tideline server, of the release that tideline version shows.")
	}
	return r, nil
}

// present asks, and prints the answer as JSON or else with draw.
func present[T any](s *session, request client.Request, draw func(T)) error {
	r, err := ask[T](s, request)
	if err == nil {
		show(s, r, draw)
	}
	return err
}

func show[T any](s *session, r reply[T], draw func(T)) {
	if s.config.JSON {
		s.printJSON(r)
	} else {
		draw(r.value)
	}
}

// list is a page of things.
type list[T any] struct {
	Data []T `json:"data"`
	Meta struct {
		Next *string `json:"next"`
	} `json:"meta"`
}

// paging is how much of a history to print.
type paging struct {
	limit int
	all   bool
}

func (p *paging) flags(cmd *cobra.Command, usual int, things string) {
	cmd.Flags().IntVarP(&p.limit, "limit", "n", usual, "print at most this `number` of "+things)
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
func presentHistory[T any](s *session, p paging, path []string, draw func([]T)) error {
	const largestPage = 1000
	if err := p.check(s.cmd); err != nil {
		return err
	}
	all, query := list[reply[T]]{Data: []reply[T]{}}, url.Values{}
	for more := true; more; more = all.Meta.Next != nil && p.next(len(all.Data), largestPage) > 0 {
		query.Set("limit", strconv.Itoa(p.next(len(all.Data), largestPage)))
		page, err := ask[list[reply[T]]](s, client.Request{Path: path, Query: query})
		if err != nil {
			return err
		}
		all.Data, all.Meta = append(all.Data, page.value.Data...), page.value.Meta
		query.Set("cursor", *cmp.Or(all.Meta.Next, new("")))
	}
	if s.config.JSON {
		s.printJSON(all)
		return nil
	}
	items := make([]T, len(all.Data))
	for i, item := range all.Data {
		items[i] = item.value
	}
	if draw(items); all.Meta.Next != nil {
		s.notes.Printf("There are older ones: use --limit or --all.")
	}
	return nil
}

func (s *session) printJSON(v any) { fmt.Fprint(s.out, screen.JSON(encode(v, "  "))) }

// encode writes one of this package's own values, which always can be.
func encode(v any, indent string) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return text.Bytes()
}

func (s *session) warn(warnings []fault.Warning) {
	for _, w := range warnings {
		s.notes.Printf("warning: %s: %s", w.Code, inCommands(w.Message))
	}
}

// download copies a reply to w, and gives its size.
func (s *session) download(w io.Writer, request client.Request) (int64, error) {
	body, err := s.client.Download(s.ctx, request)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	return io.Copy(w, body)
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
