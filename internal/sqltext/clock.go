package sqltext

import (
	"slices"
	"strings"
)

// These give the present on Trino or DuckDB: the first as they stand, the second when called.
var (
	clockWords     = []string{"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
	clockFunctions = []string{
		"now", "today", "age", "ago", "get_current_time", "get_current_timestamp", "transaction_timestamp",
		"current_localtime", "current_localtimestamp",
	}
)

// ReadsClock reports whether sql may ask the engine for the present, so that its result can change with no change of data.
func ReadsClock(sql string) bool {
	previous := ""
	for t := range tokens(sql, guess(sql)) {
		name := strings.ToLower(t.text)
		if (t.kind == word && slices.Contains(clockWords, name)) || (name == "(" && slices.Contains(clockFunctions, strings.Trim(previous, `"`))) {
			return true
		}
		previous = name
	}
	return false
}
