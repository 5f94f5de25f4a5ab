package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"tideline/cache"
	"tideline/internal/cli/screen"
	"tideline/internal/config"
	"tideline/internal/engine/duckdb"
)

// version names a release: go build -ldflags "-X tideline/internal/cli.version=v1.0.0".
var version string

type build struct {
	Version       string `json:"version"`
	Commit        string `json:"commit,omitempty"`
	CommittedAt   string `json:"committed_at,omitempty"`
	Modified      bool   `json:"modified"`
	Go            string `json:"go"`
	Platform      string `json:"platform"`
	StorageFormat int    `json:"storage_format"`
	DuckDB        bool   `json:"duckdb"`
}

func thisBuild() build {
	b := build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, StorageFormat: cache.FormatVersion, DuckDB: duckdb.Available}
	if info, ok := debug.ReadBuildInfo(); ok {
		settings := map[string]string{}
		for _, s := range info.Settings {
			settings[s.Key] = s.Value
		}
		b.Version = cmp.Or(b.Version, info.Main.Version)
		b.Commit, b.CommittedAt, b.Modified = settings["vcs.revision"], settings["vcs.time"], settings["vcs.modified"] == "true"
	}
	b.Version = cmp.Or(b.Version, "(devel)")
	return b
}

func versionCommand(c *config.Config) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Show what this build is and what it can do",
		Args: argCount(0, 0, ""), ValidArgsFunction: cobra.NoFileCompletions,
		// It loads no settings, so that it answers when they are what is broken.
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, b := &session{out: screen.New(cmd.OutOrStdout())}, thisBuild()
			if c.JSON {
				s.printJSON(b)
				return s.out.Err()
			}
			s.out.Fields().
				Field("tideline", b.Version).
				Field("commit", joined(b.Commit, b.CommittedAt, when(b.Modified, "with changes"))).
				Field("built with", b.Go+" for "+b.Platform).
				Field("storage format", fmt.Sprint(b.StorageFormat)).
				Field("duckdb", cmp.Or(when(b.DuckDB, "yes"), "no: built without cgo, so it has no duckdb: sources, ref or sql")).
				Flush()
			return s.out.Err()
		},
	}
}
