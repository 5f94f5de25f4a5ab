package lake

import "testing"

// LimitListedFiles makes a small table count as huge. The test must not be parallel.
func LimitListedFiles(t *testing.T, n int64) {
	old := maxListedFiles
	maxListedFiles = n
	t.Cleanup(func() { maxListedFiles = old })
}
