package queries

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Document is a definition file that has been read but not decoded. A client
// can fill in SQL files and variables, and errors still name the file's lines.
type Document struct{ root *yaml.Node }

// ReadDocument reads a YAML or JSON map. Errors are invalid_definition or too_large.
func ReadDocument(data []byte) (*Document, error) {
	root, err := readDocument(data)
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, atLine(invalid("", smallestHint, "a definition is a map of fields, not %s", describe(root)), root.Line)
	}
	return &Document{root}, nil
}

// Field is a top-level field of a Document.
type Field struct {
	Line     int    // of its name; 0 if the document has no such field
	Text     string // empty unless the value is one piece of text
	TextLine int    // where a literal block's first line is; 0 for any other value
	Null     bool   // it is absent, or has no value
}

// valueIndex returns the place of a key's value in a map's Content, or -1.
func valueIndex(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i + 1
		}
	}
	return -1
}

// Field looks up a top-level field.
func (doc *Document) Field(name string) Field {
	i := valueIndex(doc.root, name)
	if i < 0 {
		return Field{Null: true}
	}
	value := doc.root.Content[i]
	f := Field{Line: doc.root.Content[i-1].Line, Null: isNull(value)}
	if value.Kind == yaml.ScalarNode && !f.Null {
		f.Text = value.Value
	}
	if value.Style&yaml.LiteralStyle != 0 {
		f.TextLine = value.Line + 1
	}
	return f
}

// Remove drops a top-level field, if it is there.
func (doc *Document) Remove(name string) {
	if i := valueIndex(doc.root, name); i >= 0 {
		doc.root.Content = slices.Delete(doc.root.Content, i-1, i+1)
	}
}

// SetText gives a top-level field a text. Errors about the field will name line.
func (doc *Document) SetText(name, text string, line int) {
	doc.Remove(name)
	doc.root.Content = append(doc.root.Content, textNode(name, line), textNode(text, line))
}

func textNode(text string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: stringTag, Style: yaml.DoubleQuotedStyle, Value: text, Line: line}
}

// VarNames lists the variables that the document declares.
func (doc *Document) VarNames() (names []string) {
	if i := valueIndex(doc.root, "vars"); i >= 0 && doc.root.Content[i].Kind == yaml.MappingNode {
		for pair := range slices.Chunk(doc.root.Content[i].Content, 2) {
			names = append(names, pair[0].Value)
		}
	}
	return names
}

// SetVar replaces a declared variable, and reports whether there is one. The
// text is read as the type of the declared value, so 007 stays text where the
// file has text. A list is written [a, b] or a,b.
func (doc *Document) SetVar(name, text string) (declared bool, err error) {
	if !slices.Contains(doc.VarNames(), name) {
		return false, nil
	}
	vars := doc.root.Content[valueIndex(doc.root, "vars")]
	i := valueIndex(vars, name)
	line, want := vars.Content[i-1].Line, typeOf(vars.Content[i])
	value := textNode(text, line)
	if want != textType {
		source := text
		if want == listType && !strings.HasPrefix(strings.TrimSpace(text), "[") {
			source = "[" + text + "]"
		}
		if parsed, err := readDocument([]byte(source)); err == nil {
			value = parsed
		}
	}
	if want != "" && typeOf(value) != want {
		return true, atLine(invalid("vars", "Give a value of that type, or change the one in the file.",
			"%s is %s here, so it cannot be set to %.60q", name, want, text), line)
	}
	vars.Content[i] = value
	return true, nil
}

const (
	textType = "text"
	listType = "a list"
)

// typeOf names a variable's type for an error. A null has none.
func typeOf(n *yaml.Node) string {
	switch valueOf(n).(type) {
	case string:
		return textType
	case json.Number:
		return "a number"
	case bool:
		return "true or false"
	case []any:
		return listType
	case map[string]any:
		return "a map"
	}
	return ""
}
