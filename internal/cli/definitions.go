package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"tideline/internal/client"
	"tideline/internal/fault"
	"tideline/queries"
)

// stdio stands for standard input or output where a file is asked for.
const stdio = "-"

var definitionExtensions = []string{"yaml", "yml", "json"}

// definitionFile is a definition that has passed every check that needs no engine.
type definitionFile struct {
	path   string
	data   []byte
	spec   *queries.Spec
	listed bool // found in a folder, and not named itself
}

// readLimited reads a file or standard input, up to just over most bytes.
func (s *session) readLimited(path string, most int64) ([]byte, error) {
	in := s.cmd.InOrStdin()
	if path != stdio {
		f, err := os.Open(path)
		if err != nil {
			return nil, cannotRead(path, err)
		}
		defer f.Close()
		in = f
	}
	type result struct {
		data []byte
		err  error
	}
	read := make(chan result, 1)
	go func() { // a read from a terminal cannot be cancelled, but need not be waited for
		data, err := io.ReadAll(io.LimitReader(in, most+1))
		read <- result{data, err}
	}()
	select {
	case <-s.ctx.Done():
		return nil, s.ctx.Err()
	case r := <-read:
		if r.err != nil {
			return nil, cannotRead(path, r.err)
		}
		return r.data, nil
	}
}

func (s *session) readDefinition(path string) (f definitionFile, err error) {
	if f.data, err = s.readLimited(path, queries.MaxBytes); err != nil {
		return f, err
	}
	if f.path = path; path == stdio {
		f.path = "standard input"
	}
	def, err := queries.Parse(f.data, "")
	if err == nil && def.Name == "" && path != stdio {
		stem := strings.ToLower(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
		if def, err = queries.Parse(f.data, stem); err != nil {
			err = fault.From(err).WithHint("It has no name, so it took the file's. Add a name field. %s", fault.From(err).Hint)
		}
	}
	if err == nil {
		f.spec, err = queries.Compile(def)
	}
	if err != nil {
		return f, f.locate(err)
	}
	return f, nil
}

// readDefinitions reads files and folders, and gives their definitions with each after those that it refs.
// It reports every file that is wrong, and not only the first.
func (s *session) readDefinitions(args []string) ([]definitionFile, error) {
	var defs []queries.Definition
	var wrong []error
	byName := map[string]definitionFile{}
	for _, arg := range args {
		paths, err := definitionsIn(arg)
		if err != nil {
			wrong = append(wrong, err)
		}
		for _, path := range paths {
			f, err := s.readDefinition(path)
			if err != nil {
				wrong = append(wrong, err)
				continue
			}
			f.listed = path != arg
			switch first, taken := byName[f.spec.Name]; {
			case !taken:
				byName[f.spec.Name], defs = f, append(defs, f.spec.Definition)
			case filepath.Clean(first.path) != filepath.Clean(f.path):
				wrong = append(wrong, f.locate(fault.New(fault.InvalidDefinition, "the name %s is also that of %s", f.spec.Name, first.path).
					WithField("name").WithHint("Give each definition a name of its own.")))
			case !f.listed:
				byName[f.spec.Name] = f
			}
		}
	}
	if len(wrong) > 0 {
		return nil, together(wrong)
	}
	ordered, err := queries.Order(defs)
	if err != nil {
		return nil, byName[fault.From(err).Details.API].locate(err)
	}
	files := make([]definitionFile, len(ordered))
	for i, def := range ordered {
		files[i] = byName[def.Name]
	}
	return files, nil
}

func together(wrong []error) error {
	if len(wrong) == 1 {
		return wrong[0]
	}
	all := fault.New(fault.InvalidDefinition, "%d files cannot be applied", len(wrong))
	for _, err := range wrong {
		all.Message += "\n" + strings.ReplaceAll(err.Error(), "\n", "\n    ")
	}
	return all.WithHint("Nothing was sent to the server.")
}

// definitionsIn lists a folder's definitions, or gives a file as it is.
func definitionsIn(path string) ([]string, error) {
	if info, err := os.Stat(path); path == stdio || err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, cannotRead(path, err)
	}
	var paths []string
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if slices.Contains(definitionExtensions, strings.TrimPrefix(filepath.Ext(name), ".")) &&
			!entry.IsDir() && !strings.HasPrefix(name, ".") && name != "tideline.yaml" {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	if len(paths) == 0 {
		return nil, fault.New(fault.BadRequest, "the folder %s has no definition", path).
			WithHint("Its .yaml, .yml and .json files are read, but not those in folders within it.")
	}
	return paths, nil
}

// locate begins an error's message with the file, and the line in it if that can be told.
func (f definitionFile) locate(err error) error {
	e := *fault.From(err)
	line := e.Details.Line
	if rest, inFile := strings.CutPrefix(e.Message, fmt.Sprintf("line %d: ", line)); inFile && e.Code != fault.SQLError {
		e.Message = rest
	} else {
		line = f.lineOf(&e)
	}
	if line == 0 {
		return e.Within(f.path)
	}
	return e.Within(fmt.Sprintf("%s:%d", f.path, line))
}

// movesLines matches what makes the lines of rendered SQL differ from its template's.
var movesLines = regexp.MustCompile(`{{-|-}}|{{\s*(if|range|with|define|block|/\*)`)

// lineOf finds the field that an error names, and within a block of SQL its very line.
func (f definitionFile) lineOf(e *fault.Error) int {
	var document yaml.Node
	if e.Code == fault.TooLarge || yaml.Unmarshal(f.data, &document) != nil || len(document.Content) == 0 {
		return 0
	}
	field, _, _ := strings.Cut(e.Details.Field, ".")
	if len(e.Details.Fields) > 0 {
		field = cmp.Or(field, e.Details.Fields[0])
	}
	for pair := range slices.Chunk(document.Content[0].Content, 2) {
		if len(pair) < 2 || field == "" || pair[0].Value != field {
			continue
		}
		sql := pair[1]
		if sql.Style&yaml.LiteralStyle != 0 && e.Details.Line > 0 && (e.Code == fault.TemplateError || !movesLines.MatchString(sql.Value)) {
			return sql.Line + min(e.Details.Line, strings.Count(strings.TrimRight(sql.Value, "\n"), "\n")+1)
		}
		return pair[0].Line
	}
	return 0
}

// blame is locate for the server's errors, not all of which are the file's.
func (f definitionFile) blame(err error) error {
	if slices.Contains([]fault.Code{fault.Internal, fault.BadRequest, fault.Unauthorized, client.Unreachable}, fault.From(err).Code) {
		return err
	}
	return f.locate(err)
}
