package service

import (
	"slices"
	"time"

	"tideline/cache"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/refresh"
)

type storedTimeline struct {
	Reads []Reading        `json:"reads"`
	Drift []refresh.Change `json:"drift,omitempty"`
	// Unplaced counts drift in rows that have no time.
	Unplaced int64 `json:"unplaced,omitempty"`
}

// Timeline shows an API's periods.
func (s *Service) Timeline(c Caller, name string) (Timeline, error) {
	s.mu.Lock()
	a, err := s.readable(c, Editor, name)
	if err != nil {
		s.mu.Unlock()
		return Timeline{}, err
	}
	rec, compile, show := a.rec, a.spec, s.show(c, a, nil)
	s.mu.Unlock()
	spec, err := compile()
	if err != nil {
		return Timeline{}, err
	}
	stored, err := s.storedTimeline(rec.Table)
	if err != nil {
		return Timeline{}, err
	}
	out := Timeline{Grain: spec.Grain, Timezone: spec.Zone.String(), NextWindow: show().NextWindow,
		Reads: append([]Reading{}, stored.Reads...), Drift: append([]refresh.Change{}, stored.Drift...)}
	if !rec.Oldest.IsZero() {
		out.Oldest = orNil(period.Later(spec.Grain.Floor(rec.Oldest.In(spec.Zone)), rec.Coverage.Kept()))
	}
	return out, nil
}

func (s *Service) storedTimeline(t cache.TableID) (*storedTimeline, error) {
	stored, err := get[storedTimeline](s.store, timelineKey(t))
	if stored == nil {
		stored = &storedTimeline{}
	}
	return stored, err
}

// updateTimeline enters a run that succeeded.
func (s *Service) updateTimeline(tx *cache.Tx, rec *record, o outcome) error {
	line, err := s.storedTimeline(rec.Table)
	if err != nil {
		return err
	}
	if o.plan.Kind == plan.Backfill {
		line = &storedTimeline{}
	}
	for _, r := range o.result.Read {
		line.read(Reading{Range: r, AsOf: o.run.AsOf, Kind: o.run.Kind, Run: o.run.ID}, o.plan.Replace)
	}
	if o.plan.Whole && o.plan.Replace {
		line.Unplaced = 0
	}
	if o.plan.Kind == plan.Verify {
		line.Drift, line.Unplaced = append(line.Drift, o.result.Drifted...), line.Unplaced+o.result.Drift.Rows()
		for _, change := range o.result.Drifted {
			line.Unplaced -= change.Rows()
		}
	}
	line.trim(rec.Coverage.Cutoff)
	rec.DriftRows = line.Unplaced
	for _, change := range line.Drift {
		rec.DriftRows += change.Rows()
	}
	return put(tx, timelineKey(rec.Table), line)
}

// read lays a reading over the older ones. It settles the drift in its range,
// except for extra rows if the run could not delete.
func (t *storedTimeline) read(reading Reading, replaces bool) {
	var reads []Reading
	keep := func(old Reading, bounds period.Range) {
		if old.Range = old.Range.Intersect(bounds); !old.Range.Empty() {
			reads = append(reads, old)
		}
	}
	for _, old := range t.Reads {
		if start := reading.Range.Start; !start.IsZero() {
			keep(old, period.Range{End: start})
		}
	}
	reads = append(reads, reading)
	for _, old := range t.Reads {
		keep(old, period.Range{Start: reading.Range.End})
	}
	t.Reads = reads
	for i, change := range t.Drift {
		if reading.Range.Contains(change.Period) {
			if t.Drift[i] = (refresh.Change{Period: change.Period}); !replaces {
				t.Drift[i].Extra = change.Extra
			}
		}
	}
}

// trim drops what has expired, and bounds the record by joining the oldest readings under the earlier date.
func (t *storedTimeline) trim(cutoff time.Time) {
	const mostReads = 200
	t.Drift = slices.DeleteFunc(t.Drift, func(c refresh.Change) bool { return c.Rows() == 0 || c.Period.Before(cutoff) })
	slices.SortFunc(t.Drift, func(a, b refresh.Change) int { return a.Period.Compare(b.Period) })
	t.Reads = slices.DeleteFunc(t.Reads, func(r Reading) bool { return !r.Range.End.After(cutoff) })
	for len(t.Reads) > mostReads {
		joined := period.Range{Start: t.Reads[0].Range.Start, End: t.Reads[1].Range.End}
		if t.Reads[0].AsOf.Before(t.Reads[1].AsOf) {
			t.Reads[1] = t.Reads[0]
		}
		t.Reads = t.Reads[1:]
		t.Reads[0].Range = joined
	}
}
