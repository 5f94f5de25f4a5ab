package costing

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"tideline/internal/display"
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
	// A lookback that multiplies a refresh's cost by more than dearFactor is not
	// recommended for rare changes: up to rareFindings, or one in rareDays days.
	dearFactor   = 4
	rareFindings = 3
	rareDays     = 10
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
	// RareChanges are left out of the recommendation: they are few, and so old that a lookback is a dear way to catch them.
	RareChanges int64 `json:"rare_changes"`
	SeesBeyond  bool  `json:"sees_beyond_current"`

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
		caught += n[periods]
		if float64(caught)/float64(all) >= target {
			break
		}
	}
	return periods
}

// Advise recommends the shortest lookback that catches the target share of the
// observed changes, which is above 0 and at most 1.
func (e Evidence) Advise(s Setting, target float64) Advice {
	a := Advice{Current: s.Lookback.String(), Target: target, Warnings: []fault.Warning{}}
	current, upperBounds, lowerBounds := s.periods(s.Lookback), needs{}, needs{}
	for _, d := range e.Days {
		a.ObservedRuns += d.Runs
		a.MissedChanges += d.Missed
		a.SeesBeyond = a.SeesBeyond || d.Depth > current
		for _, l := range d.Late {
			upperBounds[l.Most] += l.Rows
			lowerBounds[l.Least] += l.Rows
			a.ObservedChanges += l.Rows
			if l.Least < l.Most {
				a.UncertainChanges += l.Rows
			}
		}
	}
	all, rare := maps.Clone(upperBounds), e.rareAndDear(s, current)
	for _, l := range rare {
		upperBounds[l.Most], lowerBounds[l.Least], a.RareChanges = upperBounds[l.Most]-l.Rows, lowerBounds[l.Least]-l.Rows, a.RareChanges+l.Rows
	}
	for _, n := range [...]needs{upperBounds, lowerBounds} {
		maps.DeleteFunc(n, func(_ int, rows int64) bool { return rows == 0 })
	}
	longest, best := upperBounds.shortest(1), upperBounds.shortest(target)
	enough := a.ObservedRuns >= enoughRuns && s.Grain.Between(e.Since.In(s.Covered.Location()), s.Covered) >= enoughPeriods
	switch {
	case a.ObservedChanges == 0:
		a.Reason = "No run has found a change yet."
	case a.RareChanges > 0 && (a.RareChanges == a.ObservedChanges || !enough && longest <= current):
		best, a.Recommended, a.AtLeast = current, &a.Current, &a.Current
		a.Reason = fmt.Sprintf("Keep the lookback of %s.", a.Current)
	case !enough && a.MissedChanges == 0 && longest <= current:
		a.Reason = fmt.Sprintf("There is too little to go on: the advice needs %d runs over %d periods, or one missed change.", enoughRuns, enoughPeriods)
	default:
		a.Recommended, a.AtLeast = new(s.Grain.Periods(best).String()), new(s.Grain.Periods(lowerBounds.shortest(target)).String())
		a.Reason = fmt.Sprintf("A lookback of %s would have caught %s of the %s that %s found.",
			*a.Recommended, display.Count(upperBounds.upTo(best)), display.Plural(a.ObservedChanges, "change"), display.Plural(a.ObservedRuns, "run"))
		if *a.AtLeast != *a.Recommended {
			a.Reason += fmt.Sprintf(" Some arrived at an unknown time between two readings of their period, so as little as %s may do;"+
				" audits closer together would tell.", *a.AtLeast)
		}
	}
	if oldest := all.shortest(1); a.RareChanges > 0 {
		a.Reason += fmt.Sprintf(" %s would have needed up to %s, which makes every refresh cost %.0f times as much. For rare old changes, schedule an audit that repairs, run a repair, or set watch: true.",
			display.Plural(a.RareChanges, "change"), s.Grain.Periods(oldest), *e.Model.refreshCU(s, oldest)/(*e.Model.refreshCU(s, current)))
	}
	if !a.SeesBeyond {
		a.Reason += " No run has looked further back than the current lookback; a verify would."
	}
	if len(e.Model.Refreshes) == 0 && e.Model.Whole != nil {
		a.Reason += " No incremental run has been measured, so the estimates assume that the engine skips the periods outside a window."
	}
	a.Warnings = append(a.Warnings, edgeWarnings(a, upperBounds, max(current, s.periods(s.ProbeLookback)))...)
	before := int64(0)
	for _, periods := range candidates(current, best, all.shortest(1)) {
		caught := all.upTo(periods)
		c := Candidate{Lookback: s.Grain.Periods(periods).String(), Changes: caught - before, EstimatedCU: e.Model.refreshCU(s, periods)}
		if a.ObservedChanges > 0 {
			c.Caught = new(float64(caught) / float64(a.ObservedChanges))
		}
		a.Candidates, before = append(a.Candidates, c), caught
	}
	return a
}

// rareAndDear lists the changes that only a much dearer lookback would catch, if there are few of them.
func (e Evidence) rareAndDear(s Setting, current int) (dear []Lateness) {
	now := e.Model.refreshCU(s, current)
	if now == nil || *now == 0 {
		return nil
	}
	typical := current
	for _, d := range e.Days {
		for _, l := range d.Late {
			if l.Most > current && *e.Model.refreshCU(s, l.Most) > dearFactor*(*now) {
				dear = append(dear, l)
			} else {
				typical = max(typical, l.Most)
			}
		}
	}
	// A need near the usual ones is the end of their tail, and will come again.
	inTail := slices.ContainsFunc(dear, func(l Lateness) bool { return l.Most <= 2*typical })
	if inTail || len(dear) > max(rareFindings, len(e.Days)/rareDays) {
		return nil
	}
	return dear
}

func edgeWarnings(a Advice, upperBounds needs, current int) []fault.Warning {
	if beyond := upperBounds.upTo(endless) - upperBounds.upTo(current); beyond > 0 {
		return []fault.Warning{fault.Warn("lookback_too_short",
			"The lookback of %s is too short for %s. Widen it, and repair any that the cache still lacks.", a.Current, display.Plural(beyond, "observed change"))}
	}
	late := upperBounds.upTo(endless) - upperBounds[0]
	if a.SeesBeyond || current == 0 || late == 0 || float64(upperBounds[current]) < edgeShare*float64(late) {
		return nil
	}
	return []fault.Warning{fault.Warn("changes_at_edge",
		"The oldest period that a lookback of %s reads had %s of the %s, so more may lie beyond it. Run a verify to see.",
		a.Current, display.Count(upperBounds[current]), display.Plural(late, "late change"))}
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
