package templates

import (
	"slices"
	"text/template/parse"
)

// text/template cannot be stopped from outside, so the parsed tree is given
// calls to the meter, which stops it from within. A template cannot name these.
const (
	stepFunc  = "_step"  // first in every loop body and template
	checkFunc = "_check" // after every call of a function or method
	printFunc = "_print" // on every value that becomes SQL
)

func (t *Template) instrument() {
	// A dict that is changed in place grows every value that holds it, so then
	// each use of a variable is checked too.
	mutates := slices.ContainsFunc(mutators, func(name string) bool { return t.calls[name] })
	for _, tree := range t.trees {
		var nodes []parse.Node
		walk(tree.Root, 0, func(n parse.Node, _ int) bool {
			nodes = append(nodes, n)
			return true
		})
		for _, node := range slices.Backward(nodes) {
			switch n := node.(type) {
			case *parse.RangeNode:
				countSteps(n.List, n.Pos)
			case *parse.PipeNode:
				checkResults(n, mutates)
			case *parse.ActionNode:
				if len(n.Pipe.Decl) == 0 {
					n.Pipe.Cmds = append(n.Pipe.Cmds, call(printFunc, n.Pos))
				}
			}
		}
		countSteps(tree.Root, tree.Root.Pos)
	}
}

func countSteps(body *parse.ListNode, at parse.Pos) {
	step := &parse.ActionNode{NodeType: parse.NodeAction, Pos: at, Pipe: pipe(call(stepFunc, at))}
	body.Nodes = slices.Insert(body.Nodes, 0, parse.Node(step))
}

func checkResults(p *parse.PipeNode, everyUse bool) {
	var commands []*parse.CommandNode
	for i, c := range p.Cmds {
		for j := 1; everyUse && j < len(c.Args); j++ {
			switch arg := c.Args[j]; arg.(type) {
			case *parse.VariableNode, *parse.FieldNode, *parse.DotNode, *parse.ChainNode:
				c.Args[j] = pipe(command(arg), call(checkFunc, arg.Position()))
			}
		}
		commands = append(commands, c)
		if everyUse || i > 0 || len(c.Args) > 1 {
			commands = append(commands, call(checkFunc, c.Pos))
		}
	}
	p.Cmds = commands
}

func call(name string, at parse.Pos) *parse.CommandNode {
	return command(parse.NewIdentifier(name).SetPos(at))
}

func command(only parse.Node) *parse.CommandNode {
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: only.Position(), Args: []parse.Node{only}}
}

func pipe(commands ...*parse.CommandNode) *parse.PipeNode {
	return &parse.PipeNode{NodeType: parse.NodePipe, Pos: commands[0].Pos, Cmds: commands}
}
