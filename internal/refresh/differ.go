package refresh

import (
	"bytes"
	"context"

	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/table"
)

// Fetched is a result that is checked as a run's would be, and sorted by key
// outside memory, but never stored. The caller must Close it.
type Fetched struct{ run *run }

// FetchOnly runs the fetches of a job that has no Base, no Spool and no probe.
func FetchOnly(ctx context.Context, job Job) (*Fetched, error) {
	job.Plan = job.Plan.ReadOnly()
	r := &run{Job: job, Result: &Result{Read: job.Plan.Ranges}}
	if err := r.open(); err != nil {
		return nil, err
	}
	if err := r.fetch(ctx); err != nil {
		r.closeSpools()
		return nil, err
	}
	return &Fetched{r}, nil
}

// Close frees the rows.
func (f *Fetched) Close() { f.run.closeSpools() }

// reach is the range that the result speaks for. Plain SQL has its own idea of
// its window, which only its rows can show.
func (f *Fetched) reach() period.Range {
	r := f.run
	if r.Plan.SQL.Windowed || r.tally.Oldest.IsZero() {
		return r.Plan.Window
	}
	return period.Range{Start: r.Spec.Grain.Floor(r.tally.Oldest), End: r.Plan.Keep.End}
}

// FallsShort warns if plain incremental SQL returned nothing for periods of its lookback in which f has rows.
func (f *Fetched) FallsShort(ctx context.Context, part *Fetched) (warnings []fault.Warning, err error) {
	r := part.run
	if !r.Plan.TrustsLookback {
		return nil, nil
	}
	unread, found := r.unreturnedStart(), false
	err = eachRow(ctx, f.run.spool, func(_ []byte, row table.Row) error {
		found = found || !unread.Empty() && unread.Contains(f.run.shape.timeOf(row))
		return nil
	})
	if found {
		warnings = append(warnings, r.shortReadWarning(unread, "the backfill"))
	}
	return warnings, err
}

// Differ tells how part departs from f where both reach. Without a time column,
// nothing says which rows part should have had, so none is missing.
func (f *Fetched) Differ(ctx context.Context, part *Fetched) (Drift, error) {
	var drift Drift
	want, err := f.rows(ctx)
	if err != nil {
		return drift, err
	}
	defer want.sorted.Close()
	got, err := part.rows(ctx)
	if err != nil {
		return drift, err
	}
	defer got.sorted.Close()
	shape, overlap := f.run.shape, f.reach().Intersect(part.reach())
	// A row's time was checked when it was fetched.
	shared := func(row table.Row, otherwise bool) bool {
		if shape.Axis == nil || row.At(shape.time) == nil {
			return otherwise
		}
		at, _ := shape.Axis.Of(row.At(shape.time))
		return overlap.Contains(at)
	}
	note := func(count *int64, kind string, row table.Row) {
		if *count++; len(drift.Samples) < maxSamples && !shape.numbered {
			drift.Samples = append(drift.Samples, Sample{Kind: kind, Key: shape.keyText(row)})
		}
	}
	for wanted, returned := want.advance(), got.advance(); (wanted || returned) && want.err == nil && got.err == nil; {
		order := bytes.Compare(want.key, got.key)
		switch {
		case !returned || wanted && order < 0:
			if shared(want.row, false) && !shape.hidden(want.row) {
				note(&drift.Missing, "missing", want.row)
			}
			wanted = want.advance()
		case !wanted || order > 0:
			if shared(got.row, true) && !shape.hidden(got.row) {
				note(&drift.Extra, "extra", got.row)
			}
			returned = got.advance()
		default:
			outranked := shape.updated != absent && !shared(want.row, true) && shape.newer(want.row, got.row) > 0
			if shared(got.row, true) && !outranked && shape.compare(want.row, got.row, 0) > rounding {
				note(&drift.Changed, "changed", got.row)
			}
			wanted, returned = want.advance(), got.advance()
		}
	}
	if want.err != nil {
		return drift, want.err
	}
	return drift, got.err
}

func (f *Fetched) rows(ctx context.Context) (*dedupIterator, error) {
	sorted, err := f.run.spool.Sorted(ctx)
	if err != nil {
		return nil, err
	}
	return f.run.dedup(sorted), nil
}

// advance is next, but keeps each of the rows that are alike in a result without a key.
func (w *dedupIterator) advance() bool {
	if !w.shape.numbered || !w.more {
		return w.next()
	}
	const digestBytes = 8 // the rest of a content key is doubles, which may differ by rounding
	w.key, w.row = append(w.key[:0], w.sorted.Key()[:digestBytes]...), append(w.row[:0], w.sorted.Value()...)
	w.more = w.sorted.Next()
	return true
}
