package queries

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"tideline/internal/fault"
	"tideline/internal/textfile"
)

const (
	// MaxBytes is the largest definition that Parse takes.
	MaxBytes = 1 << 20

	maxExpandedBytes = 3 * MaxBytes // room for one SQL to be aliased as the other two
	maxDepth         = 32
)

const (
	nullTag   = "!!null"
	boolTag   = "!!bool"
	stringTag = "!!str"
	mergeTag  = "!!merge"
)

// readDocument gives the tree of a YAML or JSON file, without aliases, merges or repeated keys.
func readDocument(data []byte) (*yaml.Node, error) {
	if len(data) > MaxBytes {
		return nil, tooLarge("the definition is larger than 1 MiB")
	}
	data, badLine := textfile.Decode(data)
	if badLine > 0 {
		return nil, atLine(invalid("", "Save the file as UTF-8.", "the definition is not text in UTF-8 or UTF-16"), badLine)
	}
	read := readYAML
	if json.Valid(data) {
		read = readJSON // YAML refuses some of JSON's escapes and white space
	}
	root, err := read(data)
	if err != nil {
		return nil, err
	}
	return (&expander{}).expand(root, "", 0)
}

func tooLarge(message string) error {
	return fault.New(fault.TooLarge, "%s", message).WithHint("Shorten it: a long list of values belongs in a table that the SQL joins.")
}

func readYAML(data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, invalid("", smallestHint, "the definition is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explainSyntax(err, string(data))
		case len(document.Content) == 0 || isNull(document.Content[0]): // a stray ---
		case root != nil:
			return nil, atLine(invalid("", "Put each definition in a file of its own, and apply the folder.",
				"a second YAML document begins here"), document.Content[0].Line)
		default:
			root = document.Content[0]
		}
	}
}

var (
	syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	cronValue   = regexp.MustCompile(`^\s*(?:schedule|audit):\s*[*@]`)
)

func explainSyntax(err error, text string) error {
	line, message := 0, err.Error()
	if parts := syntaxError.FindStringSubmatch(message); parts != nil {
		line, _ = strconv.Atoi(parts[1])
		message = parts[2]
	}
	if located, ok := errors.AsType[*yaml.LoadError](err); ok && located.Mark.Line > 0 {
		line, message = located.Mark.Line, located.Message
		if strings.Contains(message, "end of stream") && located.ContextMark.Line > 0 {
			line, message = located.ContextMark.Line, "a quote is never closed"
		}
	}
	var source string
	if lines := strings.Split(text, "\n"); line > 0 && line <= len(lines) {
		source = lines[line-1]
	}
	hint := `Check the indentation and the quotes. SQL is safest as a block: "backfill_sql: |", then its lines, each indented.`
	switch {
	case strings.Contains(message, "tab character") || strings.HasPrefix(source, "\t"):
		hint = "Indent with spaces, not tabs."
	case cronValue.MatchString(source):
		hint = `Put a value that begins with * or @ in quotes: "@daily".`
	case strings.HasPrefix(strings.TrimSpace(source), "```"):
		hint = "Remove the ``` lines, which are Markdown."
	case strings.ContainsRune(text, '\u00a0'):
		before, _, _ := strings.Cut(text, "\u00a0")
		hint = "Line " + strconv.Itoa(1+strings.Count(before, "\n")) + " has a no-break space, as text from a web page may. Type a plain one."
	case strings.HasPrefix(strings.TrimSpace(text), "{"):
		hint = "Check the commas, brackets and quotes."
	}
	return atLine(invalid("", hint, "the definition is not valid YAML or JSON: %.200s", message), line)
}

// readJSON reads valid JSON into the tree that YAML would give.
func readJSON(data []byte) (*yaml.Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	for line, counted := 1, int64(0); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return open[0].Content[0], nil
		} else if err != nil {
			return nil, explainSyntax(err, string(data))
		}
		line += bytes.Count(data[counted:decoder.InputOffset()], []byte("\n"))
		counted = decoder.InputOffset()
		parent, node := open[len(open)-1], &yaml.Node{Kind: yaml.ScalarNode, Tag: nullTag, Line: line}
		switch t := token.(type) {
		case json.Delim:
			if t == '}' || t == ']' {
				open = open[:len(open)-1]
				continue
			}
			node.Kind, node.Tag = yaml.SequenceNode, ""
			if t == '{' {
				node.Kind = yaml.MappingNode
			}
			open = append(open, node)
		case string:
			node.Tag, node.Value, node.Style = stringTag, t, yaml.DoubleQuotedStyle
		case json.Number:
			node.Tag, node.Value = "!!float", string(t)
		case bool:
			node.Tag, node.Value = boolTag, strconv.FormatBool(t)
		}
		parent.Content = append(parent.Content, node)
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == nullTag }

// expander copies a tree with its aliases and merges written out, up to a size.
type expander struct{ bytes int }

var plainTags = []string{"", "!", nullTag, boolTag, stringTag, mergeTag, "!!int", "!!float", "!!timestamp", "!!seq", "!!map"}

func (e *expander) expand(n *yaml.Node, field string, depth int) (*yaml.Node, error) {
	const nodeBytes = 16 // nearer to a node's memory than to its text
	e.bytes += len(n.Value) + nodeBytes
	switch {
	case e.bytes > maxExpandedBytes:
		return nil, tooLarge("the definition holds too many values, once its aliases are written out")
	case depth > maxDepth:
		return nil, atLine(invalid(field, "Flatten it.", "a value holds itself, or is nested more than %d deep", maxDepth), n.Line)
	case n.Kind == yaml.AliasNode:
		return e.expand(n.Alias, field, depth+1)
	case !slices.Contains(plainTags, n.Tag):
		return nil, atLine(invalid(field, "Write the value itself, in quotes if it begins with !.", "the YAML tag %.60s is not supported", n.Tag), n.Line)
	case n.Kind == yaml.ScalarNode:
		return n, nil
	case n.Kind == yaml.MappingNode:
		return e.mapping(n, field, depth)
	}
	list := &yaml.Node{Kind: n.Kind, Line: n.Line}
	for _, item := range n.Content {
		item, err := e.expand(item, field, depth+1)
		if err != nil {
			return nil, err
		}
		list.Content = append(list.Content, item)
	}
	return list, nil
}

func (e *expander) mapping(n *yaml.Node, field string, depth int) (*yaml.Node, error) {
	out, lines := &yaml.Node{Kind: n.Kind, Line: n.Line}, map[string]int{}
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		key, err := e.expand(pair[0], field, depth+1)
		if err != nil {
			return nil, err
		}
		inner := field
		if field == "" && key.Tag != mergeTag {
			inner = key.Value
		}
		value, err := e.expand(pair[1], inner, depth+1)
		first, repeated := lines[key.Value]
		switch {
		case err != nil:
			return nil, err
		case key.Kind != yaml.ScalarNode:
			return nil, atLine(invalid(field, "Put a value that begins with {{ in quotes, or in a block after |.", "a name must be plain text"), key.Line)
		case key.Tag == mergeTag && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == mergeTag:
			merged = append(merged, value)
		case repeated:
			return nil, atLine(invalid(inner, "Remove one of the two.", "%.60q is given twice, first on line %d", key.Value, first), key.Line)
		default:
			lines[key.Value] = key.Line
			out.Content = append(out.Content, key, value)
		}
	}
	for _, from := range merged {
		if from.Kind != yaml.MappingNode {
			return nil, atLine(invalid(field, "Write <<: *name, where &name marks a map.", "<< can merge maps only"), from.Line)
		}
		for pair := range slices.Chunk(from.Content, 2) {
			if _, given := lines[pair[0].Value]; !given {
				lines[pair[0].Value] = pair[0].Line
				out.Content = append(out.Content, pair...)
			}
		}
	}
	return out, nil
}
