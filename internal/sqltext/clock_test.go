package sqltext_test

import (
	"testing"

	"tideline/internal/sqltext"
)

func TestOnlyACallOfTheClockReadsIt(t *testing.T) {
	for sql, want := range map[string]bool{
		"SELECT CURRENT_DATE": true, "SELECT now ()": true, "SELECT today()": true, "SELECT localtimestamp(3)": true,
		"SELECT now, age FROM t": false, "SELECT 'current_date' -- now()": false, `SELECT "current_date" FROM t`: false,
	} {
		if got := sqltext.ReadsClock(sql); got != want {
			t.Errorf("%s: got %v", sql, got)
		}
	}
}
