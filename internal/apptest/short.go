package apptest

import (
	"runtime/debug"
	"slices"
	"testing"
)

// SkipIfShort keeps a test that starts a whole service out of -short. Under the
// race detector it stays in, since a service is where the goroutines are.
func SkipIfShort(t testing.TB) {
	t.Helper()
	build, known := debug.ReadBuildInfo()
	race := known && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if testing.Short() && !race {
		t.Skip("it starts a service")
	}
}
