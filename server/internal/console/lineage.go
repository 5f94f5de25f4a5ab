package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tideline/internal/api"
)

// The sizes of the lineage diagram, in pixels.
const (
	nodeWidth, nodeHeight = 210, 92
	columnGap, rowGap     = 64, 14
)

// lineageView is a diagram of an API's relatives. Rows flow from left to right.
type lineageView struct {
	Width, Height int
	Nodes         []*lineageNode
	Arrows        []arrow
	Endpoints     []string // that ref the API
}

// A lineageNode is an API, a source, or with no name the place where an arrow
// crosses a column. That place is kept free, so no arrow passes behind a box.
type lineageNode struct {
	Name                string
	API                 *apiView
	X, Y, Width, Height int

	column int
	inputs []*lineageNode // all in the column before
}

func (n *lineageNode) middle() int { return n.Y + n.Height/2 }

type arrow struct{ From, To, Path string }

func (v *visit) lineage() error {
	return v.renderTab("lineage", func(a *apiView) (any, error) {
		list, err := v.service.List(v.caller, api.Filter{})
		if err != nil {
			return nil, err
		}
		all := map[string]api.API{a.Name: a.API}
		for _, other := range list {
			all[other.Name] = other
		}
		family := map[string]*apiView{a.Name: a}
		var collect func(from api.API, next func(api.Lineage) []string)
		collect = func(from api.API, next func(api.Lineage) []string) {
			for _, name := range next(from.Lineage) {
				if relative, found := all[name]; found && family[name] == nil {
					family[name] = v.view(relative)
					collect(relative, next)
				}
			}
		}
		collect(a.API, func(l api.Lineage) []string { return l.Parents })
		collect(a.API, func(l api.Lineage) []string { return l.Children })
		view := drawLineage(family)
		endpoints, err := v.service.Endpoints(v.caller, api.Filter{})
		for _, e := range endpoints {
			if slices.Contains(e.Refs, a.Name) {
				view.Endpoints = append(view.Endpoints, e.Name)
			}
		}
		return view, err
	})
}

// lineageColumns holds the nodes of each column while the diagram is built.
type lineageColumns struct {
	family  map[string]*apiView
	columns [][]*lineageNode
	apis    map[string]*lineageNode
	sources map[string]*lineageNode
	onward  map[*lineageNode]*lineageNode // where the arrows from a node cross the next column
}

func drawLineage(family map[string]*apiView) lineageView {
	c := lineageColumns{family: family, apis: map[string]*lineageNode{}, sources: map[string]*lineageNode{}, onward: map[*lineageNode]*lineageNode{}}
	for _, name := range slices.Sorted(maps.Keys(family)) {
		c.addAPI(name)
	}
	view := c.place()
	for _, node := range view.Nodes {
		for _, input := range node.inputs {
			view.Arrows = append(view.Arrows, arrowTo(node, input))
		}
	}
	return view
}

func (c *lineageColumns) add(node *lineageNode) *lineageNode {
	if node.column == len(c.columns) {
		c.columns = append(c.columns, nil)
	}
	c.columns[node.column] = append(c.columns[node.column], node)
	return node
}

// addAPI puts an API in the column after the last of its inputs.
func (c *lineageColumns) addAPI(name string) *lineageNode {
	if node := c.apis[name]; node != nil {
		return node
	}
	node := &lineageNode{Name: name, API: c.family[name], Height: nodeHeight}
	if source := node.API.Source; source != "" {
		if c.sources[source] == nil {
			c.sources[source] = c.add(&lineageNode{Name: source, Height: nodeHeight})
		}
		node.inputs = append(node.inputs, c.sources[source])
	}
	for _, parent := range node.API.Lineage.Parents {
		if c.family[parent] != nil {
			node.inputs = append(node.inputs, c.addAPI(parent))
		}
	}
	for _, input := range node.inputs {
		node.column = max(node.column, input.column+1)
	}
	for i, input := range node.inputs {
		for ; input.column < node.column-1; input = c.onward[input] {
			if c.onward[input] == nil {
				c.onward[input] = c.add(&lineageNode{column: input.column + 1, Height: rowGap, inputs: []*lineageNode{input}})
			}
		}
		node.inputs[i] = input
	}
	c.apis[name] = c.add(node)
	return node
}

// place centres each column, and orders it by where its inputs are, so that few arrows cross.
func (c *lineageColumns) place() (view lineageView) {
	height := func(column []*lineageNode) (sum int) {
		for _, node := range column {
			sum += node.Height + rowGap
		}
		return sum - rowGap
	}
	inputLevel := func(node *lineageNode) (sum int) {
		for _, input := range node.inputs {
			sum += input.middle()
		}
		return sum / max(1, len(node.inputs))
	}
	for _, column := range c.columns {
		view.Height = max(view.Height, height(column))
	}
	for i, column := range c.columns {
		slices.SortStableFunc(column, func(a, b *lineageNode) int { return cmp.Compare(inputLevel(a), inputLevel(b)) })
		y := (view.Height - height(column)) / 2
		for _, node := range column {
			node.X, node.Y, node.Width = i*(nodeWidth+columnGap), y, nodeWidth
			y += node.Height + rowGap
			if view.Width = node.X + nodeWidth; node.Name != "" {
				view.Nodes = append(view.Nodes, node)
			}
		}
	}
	return view
}

// arrowTo follows an input back across the columns, to the box that it comes from.
func arrowTo(to, input *lineageNode) arrow {
	curve := func(from, to *lineageNode) string {
		bend := to.X - columnGap/2
		return fmt.Sprintf("C%d %d %d %d %d %d", bend, from.middle(), bend, to.middle(), to.X, to.middle())
	}
	path := curve(input, to)
	for ; input.Name == ""; input = input.inputs[0] {
		path = fmt.Sprintf("%sh%d%s", curve(input.inputs[0], input), nodeWidth, path)
	}
	return arrow{From: input.Name, To: to.Name, Path: fmt.Sprintf("M%d %d%s", input.X+nodeWidth, input.middle(), path)}
}
