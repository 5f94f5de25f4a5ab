// Command tideline serves the results of warehouse queries as APIs, and keeps
// them fresh by reading only what may have changed.
package main

import (
	"os"

	"tideline/internal/cli"
)

func main() { os.Exit(cli.Main()) }
