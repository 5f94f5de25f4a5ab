package format

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"

	"tideline/internal/table"
)

// Folder is a Common Data Model folder: model.json, and CSV partitions for each entity.
type Folder struct {
	Dir  string
	Name string // of the model
	// Location is the URL at which readers will find Dir; by default its file: URL.
	Location string
	// PartitionBytes is the size after which the next partition begins; by default 256 MiB.
	PartitionBytes int64
}

// Entity is one API in a Folder.
type Entity struct {
	Name        string
	Description string
	Columns     []table.Column // only their names and kinds matter
	RefreshedAt time.Time
	// CSV opens the API's export, with its header and with Options.Raw.
	CSV func() (io.ReadCloser, error)
}

type cdmModel struct {
	Application  string      `json:"application"`
	Name         string      `json:"name"`
	Version      string      `json:"version"`
	Culture      string      `json:"culture"`
	ModifiedTime time.Time   `json:"modifiedTime,omitzero"`
	Entities     []cdmEntity `json:"entities"`
}

type cdmEntity struct {
	Type        string         `json:"$type"`
	Name        string         `json:"name"`
	Description string         `json:"description,omitempty"`
	Attributes  []cdmAttribute `json:"attributes"`
	Partitions  []cdmPartition `json:"partitions"`
}

type cdmAttribute struct {
	Name     string `json:"name"`
	DataType string `json:"dataType"`
}

type cdmPartition struct {
	Name        string      `json:"name"`
	RefreshTime time.Time   `json:"refreshTime,omitzero"`
	Location    string      `json:"location"`
	Settings    cdmSettings `json:"fileFormatSettings"`
}

type cdmSettings struct {
	Type          string `json:"$type"`
	ColumnHeaders bool   `json:"columnHeaders"`
	Delimiter     string `json:"delimiter"`
	QuoteStyle    string `json:"quoteStyle"`
	CSVStyle      string `json:"csvStyle"`
}

const (
	modelFile            = "model.json"
	maxNameLength        = 256
	maxDescriptionLength = 4000
)

var cdmTypes = map[table.Kind]string{
	table.Boolean: "boolean", table.Integer: "int64", table.Decimal: "decimal", table.Double: "double",
	table.UUID: "guid", table.Date: "date", table.Time: "time", table.Timestamp: "dateTime",
	table.TimestampTZ: "dateTimeOffset", table.JSON: "json", table.Array: "json", table.Map: "json", table.Struct: "json",
}

// Write fills the folder, in place of an earlier export. Nothing in it changes
// until all the entities have been read.
func (f Folder) Write(entities ...Entity) error {
	dir, err := filepath.Abs(f.Dir)
	if err != nil {
		return err
	}
	base := &url.URL{Scheme: "file", Path: filepath.ToSlash(dir)}
	if f.Location != "" {
		if base, err = url.Parse(f.Location); err != nil || !base.IsAbs() {
			return fmt.Errorf("the location %q is not an absolute URL", f.Location)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(dir, ".export-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)

	model := cdmModel{Application: "Tideline", Name: cdmName(f.Name), Version: "1.0", Culture: "en-US", Entities: []cdmEntity{}}
	for _, e := range entities {
		entity, err := f.stage(staging, base, e)
		if err != nil {
			return fmt.Errorf("%s: %w", e.Name, err)
		}
		model.Entities = append(model.Entities, entity)
		if e.RefreshedAt.After(model.ModifiedTime) {
			model.ModifiedTime = e.RefreshedAt.UTC()
		}
	}
	text, err := json.MarshalIndent(model, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(staging, modelFile), append(text, '\n'), 0o644); err != nil {
		return err
	}
	for _, e := range model.Entities {
		if err := movePartitions(filepath.Join(staging, e.Name), filepath.Join(dir, e.Name), len(e.Partitions)); err != nil {
			return err
		}
	}
	return os.Rename(filepath.Join(staging, modelFile), filepath.Join(dir, modelFile))
}

func partitionFile(i int) string { return fmt.Sprintf("part-%05d.csv", i) }

// movePartitions also removes those that a longer export left.
func movePartitions(from, to string, count int) error {
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for i := range count {
		if err := os.Rename(filepath.Join(from, partitionFile(i)), filepath.Join(to, partitionFile(i))); err != nil {
			return err
		}
	}
	for i := count; ; i++ {
		if err := os.Remove(filepath.Join(to, partitionFile(i))); errors.Is(err, os.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (f Folder) stage(staging string, base *url.URL, e Entity) (cdmEntity, error) {
	if e.Name != cdmName(e.Name) || strings.ContainsAny(e.Name, `./\"`) {
		return cdmEntity{}, errors.New("not a name that an entity can have")
	}
	entity := cdmEntity{Type: "LocalEntity", Name: e.Name, Description: cut(e.Description, maxDescriptionLength), Attributes: attributesOf(e.Columns)}
	dir := filepath.Join(staging, e.Name)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return entity, err
	}
	export, err := e.CSV()
	if err != nil {
		return entity, err
	}
	defer export.Close()
	in := &records{in: bufio.NewReader(export), attributes: entity.Attributes}
	if err := in.next(); err != nil {
		return entity, fmt.Errorf("reading the CSV's header: %w", err)
	}
	named := make([]table.Column, len(e.Columns))
	for i, a := range entity.Attributes {
		named[i].Name = a.Name
	}
	header := NewEncoder(CSV, named, Options{Raw: true}).AppendHeader(nil)
	for more := true; more; {
		name := partitionFile(len(entity.Partitions))
		if more, err = in.copyTo(filepath.Join(dir, name), header, cmp.Or(f.PartitionBytes, 256<<20)); err != nil {
			return entity, err
		}
		entity.Partitions = append(entity.Partitions, cdmPartition{
			Name: strings.TrimSuffix(name, ".csv"), RefreshTime: e.RefreshedAt.UTC(), Location: base.JoinPath(e.Name, name).String(),
			Settings: cdmSettings{"CsvFormatSettings", true, ",", "QuoteStyle.Csv", "CsvStyle.QuoteAfterDelimiter"},
		})
	}
	return entity, nil
}

func attributesOf(columns []table.Column) []cdmAttribute {
	attributes := make([]cdmAttribute, len(columns))
	taken := map[string]bool{}
	for i, c := range columns {
		name := cdmName(c.Name)
		for n := 2; taken[strings.ToLower(name)]; n++ {
			suffix := "_" + strconv.Itoa(n)
			name = cut(cdmName(c.Name), maxNameLength-len(suffix)) + suffix
		}
		taken[strings.ToLower(name)] = true
		attributes[i] = cdmAttribute{Name: name, DataType: cmp.Or(cdmTypes[c.Type.Kind], "string")}
	}
	return attributes
}

// cdmName gives a name as model.json wants it: on one line, with no space at its ends, and not too long.
func cdmName(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
	return cmp.Or(strings.TrimSpace(cut(strings.Join(words, " "), maxNameLength)), "unnamed")
}

func cut(text string, characters int) string {
	runes := []rune(text)
	return string(runes[:min(len(runes), characters)])
}

// records reads CSV without decoding it, so that NULL and empty text stay apart.
type records struct {
	in         *bufio.Reader
	attributes []cdmAttribute
	record     []byte
	rows       bool // whether the header has been read
}

// next reads one record, which may have line breaks within its quotes.
func (r *records) next() error {
	r.record = r.record[:0]
	for quotes := 0; ; {
		line, err := r.in.ReadSlice('\n')
		r.record, quotes = append(r.record, line...), quotes+bytes.Count(line, []byte{'"'})
		switch {
		case err == nil && quotes%2 == 0:
			return r.check()
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
}

// check counts the cells, and calls a column of integers decimal once one is beyond int64.
func (r *records) check() error {
	const safeDigits = 18
	cells, from, quoted := 0, 0, false
	for i, b := range r.record {
		if b == '"' {
			quoted = !quoted
		}
		if quoted || (b != ',' && b != '\n') {
			continue
		}
		if r.rows && i-from > safeDigits && cells < len(r.attributes) && r.attributes[cells].DataType == cdmTypes[table.Integer] {
			if _, err := strconv.ParseInt(string(r.record[from:i]), 10, 64); err != nil {
				r.attributes[cells].DataType = cdmTypes[table.Decimal]
			}
		}
		cells, from = cells+1, i+1
	}
	r.rows = true
	if cells != len(r.attributes) {
		return fmt.Errorf("the CSV has %d columns, but the API has %d; export it again", cells, len(r.attributes))
	}
	return nil
}

// copyTo writes records to a file until it has the size, and reports whether any are left.
func (r *records) copyTo(path string, header []byte, size int64) (more bool, err error) {
	file, err := os.Create(path)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	out := bufio.NewWriter(file)
	_, _ = out.Write(header) // Flush reports a failed write
	for written := int64(0); ; written += int64(len(r.record)) {
		if _, err := r.in.Peek(1); errors.Is(err, io.EOF) {
			return false, out.Flush()
		} else if err != nil {
			return false, err
		}
		if written >= size {
			return true, out.Flush()
		}
		if err := r.next(); err != nil {
			return false, err
		}
		if _, err := out.Write(r.record); err != nil {
			return false, err
		}
	}
}
