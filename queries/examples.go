package queries

import (
	"embed"
	"io/fs"
)

//go:embed *.yaml
var examples embed.FS

// Examples holds the definitions that the demo registers. In the order of
// their file names, each comes after the APIs that it refers to.
func Examples() fs.FS { return examples }
