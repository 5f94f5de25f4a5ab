package templates

import (
	"strings"
	"text/template/parse"
)

// SourceLine gives the line of the template that produced a place in the SQL
// that it renders for p. Lines and columns count from 1, and column 0 is the
// line's first word. It returns 0 if the rendered SQL has no such line.
func (t *Template) SourceLine(p Params, line, column int) int {
	// text/template writes a text node's own bytes, so their address identifies the node.
	nodes := map[*byte]int{}
	for _, tree := range t.trees {
		walk(tree.Root, 0, func(n parse.Node, _ int) bool {
			if text, ok := n.(*parse.TextNode); ok && len(text.Text) > 0 {
				nodes[&text.Text[0]] = int(text.Pos)
			}
			return true
		})
	}
	type copied struct{ rendered, source, length int }
	var pieces []copied
	sql, err := t.render(p, &output{onWrite: func(piece []byte, offset int) {
		if len(piece) == 0 {
			return
		}
		if source, ok := nodes[&piece[0]]; ok {
			pieces = append(pieces, copied{offset, source, len(piece)})
		}
	}})
	target := offsetOf(sql, line, column)
	if err != nil || target < 0 {
		return 0
	}
	source := 0
	for _, piece := range pieces {
		if piece.rendered > target {
			break
		}
		// What an action printed belongs to the place where the text before it ended.
		source = piece.source + min(target-piece.rendered, piece.length)
	}
	return lineAt(t.text, source)
}

// offsetOf returns the byte offset of a line and column, or -1 if there is no such line.
func offsetOf(text string, line, column int) int {
	offset := 0
	for content := range strings.Lines(text) {
		line--
		if line != 0 {
			offset += len(content)
			continue
		}
		content = strings.TrimSuffix(content, "\n")
		if column <= 0 {
			return offset + len(content) - len(strings.TrimLeft(content, " \t"))
		}
		characters := []rune(content)
		return offset + len(string(characters[:min(column-1, len(characters))]))
	}
	return -1
}
