package format

import (
	"encoding/json"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"tideline/internal/table"
)

func entityOf(csv string, columns ...table.Column) Entity {
	return Entity{
		Name: "daily_fees", Columns: columns, RefreshedAt: time.Date(2026, 1, 9, 8, 0, 0, 0, time.UTC),
		CSV: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(csv)), nil },
	}
}

func contents(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// export writes the folder and gives its one entity, with the text at each partition's location.
func export(t *testing.T, f Folder, e Entity) (cdmEntity, []string) {
	t.Helper()
	if err := f.Write(e); err != nil {
		t.Fatal(err)
	}
	var model cdmModel
	if err := json.Unmarshal([]byte(contents(t, filepath.Join(f.Dir, "model.json"))), &model); err != nil {
		t.Fatal(err)
	}
	var partitions []string
	for _, p := range model.Entities[0].Partitions {
		location, err := url.Parse(p.Location)
		if err != nil || location.Scheme != "file" {
			t.Fatalf("%q is not a file URL", p.Location)
		}
		partitions = append(partitions, contents(t, location.Path))
	}
	return model.Entities[0], partitions
}

var (
	idColumn   = table.Column{Name: "id", Type: typeOf(table.Integer)}
	noteColumn = table.Column{Name: "note", Type: typeOf(table.Text)}
)

func TestModelJSONHasTheFieldsThatItsReadersNeed(t *testing.T) {
	f := Folder{Dir: t.TempDir(), Name: "fees", Location: "https://lake.example/a b"}
	if err := f.Write(entityOf("id\n", idColumn)); err != nil {
		t.Fatal(err)
	}
	want := `{"application":"Tideline","name":"fees","version":"1.0","culture":"en-US","modifiedTime":"2026-01-09T08:00:00Z",` +
		`"entities":[{"$type":"LocalEntity","name":"daily_fees","attributes":[{"name":"id","dataType":"int64"}],` +
		`"partitions":[{"name":"part-00000","refreshTime":"2026-01-09T08:00:00Z","location":"https://lake.example/a%20b/daily_fees/part-00000.csv",` +
		`"fileFormatSettings":{"$type":"CsvFormatSettings","columnHeaders":true,"delimiter":",",` +
		`"quoteStyle":"QuoteStyle.Csv","csvStyle":"CsvStyle.QuoteAfterDelimiter"}}]}]}`
	if got := strings.Join(strings.Fields(contents(t, filepath.Join(f.Dir, "model.json"))), ""); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAttributesHaveNamesAndTypesThatModelJSONAllows(t *testing.T) {
	long := strings.Repeat("é", 300)
	e := entityOf("a,b,c,d,e,f,g\n9223372036854775807,9223372036854775808,,,,,\n",
		table.Column{Name: " two\nlines ", Type: typeOf(table.Integer)}, table.Column{Name: "Two lines", Type: typeOf(table.Integer)},
		table.Column{Name: "", Type: typeOf(table.Binary)}, table.Column{Name: long, Type: typeOf(table.TimestampTZ)},
		table.Column{Name: long + "2", Type: typeOf(table.Map)}, table.Column{Name: "u", Type: typeOf(table.UUID)},
		table.Column{Name: "t", Type: typeOf(table.Timestamp)})
	e.Description = strings.Repeat("d", 5000)
	entity, _ := export(t, Folder{Dir: t.TempDir(), Name: "m"}, e)
	want := []cdmAttribute{
		{"two lines", "int64"}, {"Two lines_2", "decimal"}, {"unnamed", "string"}, {strings.Repeat("é", 256), "dateTimeOffset"},
		{strings.Repeat("é", 254) + "_2", "json"}, {"u", "guid"}, {"t", "dateTime"},
	}
	if diff := cmp.Diff(want, entity.Attributes); diff != "" || len(entity.Description) != 4000 {
		t.Errorf("a description of %d; %s", len(entity.Description), diff)
	}
}

func TestPartitionsSplitBetweenRowsAndReplaceAnEarlierExport(t *testing.T) {
	f := Folder{Dir: filepath.Join(t.TempDir(), "new folder"), Name: "m", PartitionBytes: 6}
	long := strings.Repeat("x", 5000)
	_, got := export(t, f, entityOf("id,note\n1,\"a\n\"\"b\n\"\n2,\n3,\"\"\n4,"+long+"\n", idColumn, noteColumn))
	if diff := cmp.Diff([]string{"id,note\n1,\"a\n\"\"b\n\"\n", "id,note\n2,\n3,\"\"\n", "id,note\n4," + long + "\n"}, got); diff != "" {
		t.Error(diff)
	}
	export(t, f, entityOf("id,note\n", idColumn, noteColumn))
	if left, _ := filepath.Glob(filepath.Join(f.Dir, "*", "*")); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestAFailedExportLeavesTheFolderAsItWas(t *testing.T) {
	f := Folder{Dir: t.TempDir(), Name: "m"}
	export(t, f, entityOf("id\n1\n", idColumn))
	broken, outside := entityOf("", idColumn), entityOf("id\n", idColumn)
	broken.CSV = func() (io.ReadCloser, error) {
		return io.NopCloser(io.MultiReader(strings.NewReader("id\n2\n"), iotest.ErrReader(io.ErrUnexpectedEOF))), nil
	}
	outside.Name = "../fees"
	for name, e := range map[string]Entity{
		"broken connection": broken, "a path for a name": outside,
		"half a row": entityOf("id\n2", idColumn), "other columns": entityOf("id,note\n", idColumn),
	} {
		if err := f.Write(e); err == nil {
			t.Errorf("%s: no error", name)
		}
		entries, _ := os.ReadDir(f.Dir)
		if got := contents(t, filepath.Join(f.Dir, "daily_fees", "part-00000.csv")); got != "id\n1\n" || len(entries) != 2 {
			t.Errorf("%s: the partition is %q, among %v", name, got, entries)
		}
	}
}
