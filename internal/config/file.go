package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/spf13/pflag"

	"tideline/internal/fault"
)

// A file is the config file. It is read as a syntax tree, so that an error has
// its line and a value is the text that was typed: a password 007 is not 7.
type file struct {
	path    string
	env     Env
	anchors map[string]ast.Node
}

type entry struct {
	key   string
	line  int
	value ast.Node
}

// readFile gives the top level of the file at path, or of tideline.yaml if there is one.
func readFile(path string, env Env) (*file, []entry, error) {
	f := &file{path: cmp.Or(path, defaultFile), env: env, anchors: map[string]ast.Node{}}
	text, err := os.ReadFile(f.path)
	if path == "" && errors.Is(err, fs.ErrNotExist) {
		return f, nil, nil
	}
	if err != nil {
		return nil, nil, invalid("cannot read the config file: %v", err).WithHint("Check --config and TIDELINE_CONFIG.")
	}
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	tree, err := parser.ParseBytes(text, 0)
	if err != nil {
		// The library's own text quotes the lines around, which may hold a secret.
		line, message := 1, "it cannot be parsed"
		if e, ok := errors.AsType[yaml.Error](err); ok && e.GetToken() != nil {
			line, message = e.GetToken().Position.Line, e.GetMessage()
		}
		return nil, nil, invalid("%s:%d: malformed YAML: %s", f.path, line, message).
			WithHint(`Indent with spaces, and put quotes around a value that begins with * or holds ": ".`)
	}
	var entries []entry
	for _, doc := range tree.Docs {
		if doc.Body == nil {
			continue
		}
		for _, node := range ast.Filter(ast.AnchorType, doc.Body) {
			if a, ok := node.(*ast.AnchorNode); ok {
				f.anchors[a.Name.GetToken().Value] = a.Value
			}
		}
		more, err := f.entries(entry{key: "the file", line: 1, value: doc.Body})
		if err != nil {
			return nil, nil, err
		}
		entries = append(entries, more...)
	}
	return f, entries, nil
}

func (f *file) at(e entry, err *fault.Error) error {
	return err.Within(fmt.Sprintf("%s:%d: %s", f.path, e.line, e.key))
}

// resolve looks through an anchor or an alias.
func (f *file) resolve(node ast.Node) ast.Node {
	switch n := node.(type) {
	case *ast.AnchorNode:
		return n.Value
	case *ast.AliasNode:
		return cmp.Or(f.anchors[n.Value.GetToken().Value], node)
	}
	return node
}

func (f *file) entries(e entry) ([]entry, error) {
	switch n := f.resolve(e.value).(type) {
	case *ast.NullNode:
		return nil, nil
	case ast.MapNode:
		var entries []entry
		for pairs := n.MapRange(); pairs.Next(); {
			key := pairs.Key().GetToken()
			entries = append(entries, entry{key: key.Value, line: key.Position.Line, value: pairs.Value()})
		}
		return entries, nil
	}
	return nil, f.at(e, invalid("it is not a map of keys and values").WithHint(`Write each setting on its own line, as "key: value".`))
}

var reference = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)

// texts gives a single value or the items of a list, with each ${NAME} replaced.
func (f *file) texts(e entry) ([]string, error) {
	nodes := []ast.Node{e.value}
	if list, ok := f.resolve(e.value).(*ast.SequenceNode); ok {
		nodes = list.Values
	}
	var texts []string
	for _, node := range nodes {
		var text, missing string
		switch n := f.resolve(node).(type) {
		case *ast.NullNode:
			continue
		case *ast.LiteralNode:
			text = strings.TrimSpace(n.Value.Value)
		case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
			text = n.GetToken().Value
		default:
			return nil, f.at(e, invalid("it is not a plain value").WithHint("Write the value after the colon, in quotes if need be."))
		}
		text = reference.ReplaceAllStringFunc(text, func(ref string) string {
			name := ref[2 : len(ref)-1]
			if f.env(name) == "" {
				missing = name
			}
			return f.env(name)
		})
		if missing != "" {
			return nil, f.at(e, invalid("the environment has no %s", missing).WithHint("Set that variable before starting Tideline."))
		}
		texts = append(texts, text)
	}
	return texts, nil
}

func (f *file) set(flag *pflag.Flag, e entry) error {
	texts, err := f.texts(e)
	if err != nil || len(texts) == 0 {
		return err
	}
	if kind := flag.Value.Type(); len(texts) > 1 && kind != "stringSlice" && kind != "networks" {
		return f.at(e, invalid("it is a list").WithHint("Give one value."))
	}
	if err := set(flag, strings.Join(texts, ",")); err != nil {
		return f.at(e, err)
	}
	return nil
}

func (f *file) unknown(e entry, flags *pflag.FlagSet, also string) error {
	known := []string{also}
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "config" && flag.Name != sourceFlag {
			known = append(known, keyName(flag.Name))
		}
	})
	return f.at(e, invalid("there is no such key").WithHint("%s", fault.Suggest(e.key, known)))
}

// sources takes a map from names to URLs or to settings, or else what --source takes.
func (f *file) sources(c *Config, e entry) error {
	if _, isMap := f.resolve(e.value).(ast.MapNode); !isMap {
		items, err := f.texts(e)
		if err != nil {
			return err
		}
		if err := c.addSources(items); err != nil {
			return f.at(e, err)
		}
		return nil
	}
	named, err := f.entries(e)
	for _, one := range named {
		s := c.source(one.key)
		if err := f.source(&s, one); err != nil {
			return err
		}
		c.Sources[one.key] = s
	}
	return err
}

func (f *file) source(s *Source, e entry) error {
	keys := s.keys()
	if _, isMap := f.resolve(e.value).(ast.MapNode); !isMap {
		return f.set(keys.Lookup("url"), e)
	}
	settings, err := f.entries(e)
	for _, setting := range settings {
		switch flag := keys.Lookup(flagName(setting.key)); {
		case flag != nil:
			err = f.set(flag, setting)
		case setting.key == sessionKey:
			s.Trino.Session, err = f.session(setting)
		default:
			err = f.unknown(setting, keys, sessionKey)
		}
		if err != nil {
			break
		}
	}
	return err
}

func (f *file) session(e entry) (map[string]string, error) {
	properties, err := f.entries(e)
	session := map[string]string{}
	for _, property := range properties {
		texts, err := f.texts(property)
		if err != nil {
			return nil, err
		}
		session[property.key] = strings.Join(texts, ",")
	}
	return session, err
}
