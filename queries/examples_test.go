package queries

import (
	"io/fs"
	"strings"
	"testing"
)

// The demo's tests run the examples on both engines.
func TestEveryExampleCompilesWithoutAWarningAfterThoseItRefs(t *testing.T) {
	files, err := fs.Glob(Examples(), "*.yaml")
	if err != nil || len(files) == 0 || files[0] != "01_daily_fees.yaml" {
		t.Fatalf("the examples are %v (%v), want daily_fees first", files, err)
	}
	earlier := map[string]bool{}
	for _, file := range files {
		text, err := fs.ReadFile(Examples(), file)
		if err != nil {
			t.Fatal(err)
		}
		_, name, _ := strings.Cut(strings.TrimSuffix(file, ".yaml"), "_")
		definition, err := Parse(text, name)
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		spec, err := Compile(definition)
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		if len(spec.Warnings) > 0 {
			t.Errorf("%s warns: %v", file, spec.Warnings)
		}
		for _, ref := range spec.Refs {
			if !earlier[ref.Name] {
				t.Errorf("%s comes before %s, which it refs", file, ref.Name)
			}
		}
		earlier[name] = true
	}
}
