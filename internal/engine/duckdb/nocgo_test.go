//go:build !cgo

package duckdb

import (
	"strings"
	"testing"
)

func TestABuildWithoutCgoSaysWhatItLacks(t *testing.T) {
	_, open := Open(Config{Path: "files"})
	_, over := OverTables(Config{}, nil)
	for _, err := range []error{open, over, Exec(t.Context())} {
		if err == nil || !strings.Contains(err.Error(), "CGO_ENABLED=1") {
			t.Errorf("got %v", err)
		}
	}
}
