package costing

import (
	"fmt"
	"slices"
	"time"

	"tideline/internal/fault"
	"tideline/internal/period"
)

const (
	// The advice waits for this many runs, over this many periods, unless a change was missed.
	enoughRuns    = 5
	enoughPeriods = 2
	// edgeShare of the late changes, in the window's oldest period, suggests more beyond it.
	edgeShare = 0.05
	// Candidates are every lookback up to this many periods, and sparser from there.
	denseCandidates = 31
)

// Setting is how an API stands now.
type Setting struct {
	Grain         period.Grain
	Covered       time.Time // in the API's zone
	Kept          time.Time // no run reads before it; zero for no bound
	Lookback      period.Duration
	ProbeLookback period.Duration // zero without a probe
	Weights       Weights
}

// periods gives how many periods d reaches back from the coverage.
func (s Setting) periods(d period.Duration) int {
	return s.Grain.Between(d.Before(s.Covered), s.Covered)
}

// Advice says what lookback the observed changes call for.
type Advice struct {
	Current     string  `json:"current"`
	Recommended *string `json:"recommended"` // nil while there is too little to go on
	// AtLeast is the recommendation if each change arrived just after its period
	// was last read. Recommended supposes that it came just before it was found.
	AtLeast *string `json:"recommended_at_least"`
	Target  float64 `json:"target"`
	Reason  string  `json:"reason"`

	ObservedRuns     int   `json:"observed_runs"`
	ObservedChanges  int64 `json:"observed_changes"`
	MissedChanges    int64 `json:"missed_changes"`    // by the lookback then in force
	UncertainChanges int64 `json:"uncertain_changes"` // their need is known only between bounds
	SeesBeyond       bool  `json:"sees_beyond_current"`

	// Watch is set if watch would be safer or cheaper than a lookback.
	Watch *WatchAdvice `json:"watch,omitempty"`

	Candidates []Candidate     `json:"candidates"` // shortest first
	Auto       *AutoStatus     `json:"auto"`       // nil unless the lookback is auto
	Warnings   []fault.Warning `json:"warnings"`
}

// Candidate is one lookback, and how it would have done.
type Candidate struct {
	Lookback string   `json:"lookback"`
	Caught   *float64 `json:"caught"` // nil until a change has been observed
	// Changes counts those that this one catches and the one before it does not.
	Changes     int64    `json:"changes"`
	EstimatedCU *float64 `json:"estimated_cu"` // of one refresh
}

// needs counts changes by the lookback, in periods, that they needed.
type needs map[int]int64

func (n needs) upTo(periods int) (rows int64) {
	for need, count := range n {
		if need <= periods {
			rows += count
		}
	}
	return rows
}

// shortest is the least lookback that catches the target share.
func (n needs) shortest(target float64) (periods int) {
	var order []int
	for need := range n {
		order = append(order, need)
	}
	slices.Sort(order)
	all, caught := n.upTo(endless), int64(0)
	for _, periods = range order {
		if caught += n[periods]; float64(caught)/float64(all) >= target {
			break
		}
	}
	return periods
}

// Advise recommends the shortest lookback that catches the target share of the
// observed changes, which is above 0 and at most 1.
func (e Evidence) Advise(s Setting, target float64) Advice {
	a := Advice{Current: s.Lookback.String(), Target: target, Warnings: []fault.Warning{}}
	current, most, least := s.periods(s.Lookback), needs{}, needs{}
	for _, d := range e.Days {
		a.ObservedRuns += d.Runs
		a.MissedChanges += d.Missed
		a.SeesBeyond = a.SeesBeyond || d.Depth > current
		for _, l := range d.Late {
			most[l.Most] += l.Rows
			least[l.Least] += l.Rows
			a.ObservedChanges += l.Rows
			if l.Least < l.Most {
				a.UncertainChanges += l.Rows
			}
		}
	}
	longest, best := most.shortest(1), most.shortest(target)
	enough := a.ObservedRuns >= enoughRuns && s.Grain.Between(e.Since.In(s.Covered.Location()), s.Covered) >= enoughPeriods
	switch {
	case a.ObservedChanges == 0:
		a.Reason = "No run has found a change yet."
	case !enough && a.MissedChanges == 0 && longest <= current:
		a.Reason = fmt.Sprintf("There is too little to go on: the advice needs %d runs over %d periods, or one missed change.", enoughRuns, enoughPeriods)
	default:
		a.Recommended, a.AtLeast = new(s.Grain.Periods(best).String()), new(s.Grain.Periods(least.shortest(target)).String())
		a.Reason = fmt.Sprintf("A lookback of %s would have caught %d of the %d changes that %d runs found.",
			*a.Recommended, most.upTo(best), a.ObservedChanges, a.ObservedRuns)
		if *a.AtLeast != *a.Recommended {
			a.Reason += fmt.Sprintf(" Some arrived at an unknown time between two readings of their period, so as little as %s may do;"+
				" audits closer together would tell.", *a.AtLeast)
		}
	}
	if !a.SeesBeyond {
		a.Reason += " No run has looked further back than the current lookback; a verify would."
	}
	if len(e.Model.Refreshes) == 0 && e.Model.Whole != nil {
		a.Reason += " No incremental run has been measured, so the estimates assume that the engine skips the periods outside a window."
	}
	a.Warnings = append(a.Warnings, edgeWarnings(a, most, max(current, s.periods(s.ProbeLookback)))...)
	before := int64(0)
	for _, periods := range candidates(current, best, longest) {
		caught := most.upTo(periods)
		c := Candidate{Lookback: s.Grain.Periods(periods).String(), Changes: caught - before, EstimatedCU: e.Model.refreshCU(s, periods)}
		if a.ObservedChanges > 0 {
			c.Caught = new(float64(caught) / float64(a.ObservedChanges))
		}
		a.Candidates, before = append(a.Candidates, c), caught
	}
	return a
}

func edgeWarnings(a Advice, most needs, current int) []fault.Warning {
	if beyond := a.ObservedChanges - most.upTo(current); beyond > 0 {
		return []fault.Warning{fault.Warn("lookback_too_short",
			"%d of the observed changes lie beyond the lookback of %s. Widen it, and repair any that the cache still lacks.", beyond, a.Current)}
	}
	late := a.ObservedChanges - most[0]
	if a.SeesBeyond || current == 0 || late == 0 || float64(most[current]) < edgeShare*float64(late) {
		return nil
	}
	return []fault.Warning{fault.Warn("changes_at_edge",
		"%d of the %d late changes were in the oldest period that a lookback of %s reads, so more may lie beyond it. Run a verify to see.",
		most[current], late, a.Current)}
}

func candidates(current, best, longest int) []int {
	top := max(current, longest)
	list := []int{current, best, longest, 1, 3, 7, 14, 30}
	for n := 0; n <= top+1; n++ {
		list = append(list, n)
		if n > denseCandidates {
			n += n / 4
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}
