package queries

// Policy is what a refresh does with the rows that it reads. Code outside this
// package and the planner asks one of the questions below, and names no policy.
type Policy string

// The policies.
const (
	Merge         Policy = "merge"
	ReplaceWindow Policy = "replace_window"
	Full          Policy = "full"
	Append        Policy = "append"
)

// ReloadsAll reports whether each refresh reads everything, so that there is no lookback.
func (p Policy) ReloadsAll() bool { return p == Full }

// OnlyAdds reports whether a refresh adds rows and never revises one.
func (p Policy) OnlyAdds() bool { return p == Append }

// IgnoresDeletes reports whether a refresh revises rows, but keeps those that the source has lost.
func (p Policy) IgnoresDeletes() bool { return p == Merge }

// ReadsPeriodsOnce reports whether each period is read a single time, when its lookback has passed.
func (s *Spec) ReadsPeriodsOnce() bool { return s.Policy == Append && s.Incremental.Windowed }
