package catalog

import (
	"maps"
	"slices"

	"tideline/cache"
	"tideline/internal/auth"
	"tideline/internal/fault"
	"tideline/templates"
)

// View is the catalog at one moment. It never changes.
type View struct {
	entries   map[string]*Entry
	endpoints map[string]*Endpoint // shared by views until one changes
	graph
}

// graph is shared by views until an API comes or goes, or changes its refs.
type graph struct {
	names    []string            // sorted
	children map[string][]string // sorted
	byTable  map[cache.TableID]string
}

func newGraph(entries map[string]*Entry) graph {
	g := graph{names: slices.Sorted(maps.Keys(entries)), children: map[string][]string{}, byTable: make(map[cache.TableID]string, len(entries))}
	for _, name := range g.names {
		g.byTable[entries[name].Table] = name
		for _, parent := range refNames(entries[name].Refs) {
			g.children[parent] = append(g.children[parent], name)
		}
	}
	return g
}

func refNames(refs []templates.Ref) (names []string) {
	for _, ref := range refs {
		if !slices.Contains(names, ref.Name) {
			names = append(names, ref.Name)
		}
	}
	return names
}

// Get gives nil if there is no such API.
func (v *View) Get(name string) *Entry { return v.entries[name] }

// ByTable gives nil if the table's API has been deleted.
func (v *View) ByTable(t cache.TableID) *Entry { return v.entries[v.byTable[t]] }

// All lists the APIs by name.
func (v *View) All() []*Entry { return v.lookUp(v.names) }

func (v *View) lookUp(names []string) []*Entry {
	found := make([]*Entry, 0, len(names))
	for _, name := range names {
		if e := v.entries[name]; e != nil {
			found = append(found, e)
		}
	}
	return found
}

// Parents lists the APIs that refs name, each once.
func (v *View) Parents(refs []templates.Ref) []*Entry { return v.lookUp(refNames(refs)) }

// Children lists the APIs that ref the named one, which need not exist.
func (v *View) Children(name string) []*Entry { return v.lookUp(v.children[name]) }

// Ancestors lists all the APIs that refs lead to.
func (v *View) Ancestors(refs []templates.Ref) []*Entry {
	var found []*Entry
	seen := map[*Entry]bool{}
	for queue := v.Parents(refs); len(queue) > 0; queue = queue[1:] {
		if e := queue[0]; !seen[e] {
			seen[e], found = true, append(found, e)
			queue = append(queue, v.Parents(e.Refs)...)
		}
	}
	return found
}

// Chain lists the named APIs and all that depend on them, each after its parents.
func (v *View) Chain(roots ...string) []*Entry {
	var order []string
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if seen[name] {
			return
		}
		seen[name] = true
		for _, child := range slices.Backward(v.children[name]) {
			visit(child)
		}
		order = append(order, name)
	}
	for _, root := range slices.Backward(roots) {
		visit(root)
	}
	slices.Reverse(order)
	return v.lookUp(order)
}

// Find gives the named API if the caller may do the action on it.
func (v *View) Find(c auth.Caller, action auth.Action, name string) (*Entry, error) {
	if e := v.entries[name]; e != nil {
		if err := auth.Authorize(c, action, e.Access); err != nil {
			return nil, err
		}
		return e, nil
	}
	if err := auth.AuthorizeRole(c, action); err != nil {
		return nil, err
	}
	if c.Role == "" {
		return nil, auth.ErrNoToken
	}
	return nil, fault.New(fault.NotFound, "there is no API named %.80q", name).WithHint("%s", fault.Suggest(name, Names(c, v.All())))
}

// Readable keeps the APIs that the caller may read. No other's name may be shown to it.
func Readable(c auth.Caller, entries []*Entry) []*Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool { return !auth.Allowed(c, auth.ReadRows, e.Access) })
}

// Names gives the names of those APIs that the caller may read.
func Names(c auth.Caller, entries []*Entry) []string {
	names := []string{}
	for _, e := range Readable(c, entries) {
		names = append(names, e.Name)
	}
	return names
}
