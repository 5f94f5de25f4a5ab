package fault

import (
	"encoding/json"
	"time"
)

// The remedies for SQL that depends on its window.
const (
	SetMargin        Remedy = "margin"
	UseChild         Remedy = "child"
	SetUpdatedColumn Remedy = "updated_column"
)

// Dependence shows one row that the SQL gives in two ways, for two windows.
type Dependence struct {
	Narrow Reading `json:"narrow"`
	Wide   Reading `json:"wide"`
	// Margin is the smallest of those tried that gave the rows of the widest window.
	Margin string `json:"margin,omitempty"`
	// UncheckedRuns counts the runs that changed rows without a check, and may have left wrong ones.
	UncheckedRuns int `json:"unchecked_runs"`
}

// Reading is what one window gave for a key. A nil bound is open.
type Reading struct {
	Start *time.Time `json:"start"`
	End   *time.Time `json:"end"`
	// Row is absent if the window gave none, or it is very large.
	Row json.RawMessage `json:"row,omitempty"`
}
