package api

import (
	"tideline/internal/plan"
	"tideline/internal/refresh"
)

// What a run was, and what it did.
type (
	Kind     = plan.Kind
	Purpose  = refresh.Purpose
	Counts   = refresh.Counts
	Progress = refresh.Progress
	Drift    = refresh.Drift
	Change   = refresh.Change
	Sample   = refresh.Sample
)

// The kinds of run, and the purposes of queries.
const (
	Refresh     = plan.Refresh
	Rebuild     = plan.Rebuild
	Backfill    = plan.Backfill
	Incremental = plan.Incremental
	Verify      = plan.Verify
	Repair      = plan.Repair
	Fetch       = refresh.Fetch
	Probe       = refresh.Probe
)
