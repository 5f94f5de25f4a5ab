package queries

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template/parse"
	"time"

	"tideline/internal/period"
	"tideline/internal/sqltext"
)

// onlyReformats reports whether the backfill SQL differs from old's only in
// comments and in white space outside strings.
//
// Two tests must both pass. The templates' outlines cover every branch, but
// cannot see that an action prints a quote, or that a macro is called inside a
// string. The rendered SQL shows that, but only on the branches taken.
func (s *Spec) onlyReformats(old *Spec) bool {
	if !slices.Equal(s.Refs, old.Refs) || outline(s.Definition.BackfillSQL) != outline(old.Definition.BackfillSQL) {
		return false
	}
	asOf := time.Date(2026, time.January, 20, 15, 30, 0, 0, s.Zone)
	p := s.Backfill.params
	p.Now, p.Window = asOf, period.Range{Start: s.Grain.Floor(asOf), End: s.Grain.Next(asOf)}
	for _, p.Incremental = range []bool{false, true} {
		now, errNow := s.Backfill.template.Render(p)
		was, errWas := old.Backfill.template.Render(p)
		if (errNow == nil) != (errWas == nil) || sqltext.Canonical(now) != sqltext.Canonical(was) {
			return false
		}
	}
	return true
}

// outline returns a template's canonical SQL, with a marker in place of each action.
func outline(text string) string {
	trees := map[string]*parse.Tree{}
	tree := parse.New("")
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, "", "", trees); err != nil {
		return text
	}
	var all strings.Builder
	for _, name := range slices.Sorted(maps.Keys(trees)) {
		var o outliner
		o.list(trees[name].Root)
		fmt.Fprintf(&all, "%q %q %q\n", name, sqltext.Canonical(o.sql.String()), o.control)
	}
	return all.String()
}

type outliner struct {
	sql     strings.Builder
	control []string // conditions, loops and assignments, which act even inside an SQL comment
}

func (o *outliner) list(list *parse.ListNode) {
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.TextNode:
			o.sql.Write(n.Text)
		case *parse.IfNode:
			o.branch("if", &n.BranchNode)
		case *parse.RangeNode:
			o.branch("range", &n.BranchNode)
		case *parse.WithNode:
			o.branch("with", &n.BranchNode)
		case *parse.ActionNode:
			o.mark(n.String(), len(n.Pipe.Decl) > 0)
		default:
			o.mark(n.String(), n.Type() != parse.NodeTemplate)
		}
	}
}

func (o *outliner) branch(keyword string, b *parse.BranchNode) {
	o.mark(keyword+" "+b.Pipe.String(), true)
	o.list(b.List)
	if b.ElseList != nil {
		o.mark("else", true)
		o.list(b.ElseList)
	}
	o.mark("end", true)
}

// mark writes the action in hex, so that its quotes and dashes are not read as SQL.
func (o *outliner) mark(action string, controls bool) {
	fmt.Fprintf(&o.sql, "{x%x}", action)
	if controls {
		o.control = append(o.control, action)
	}
}
