package refresh

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/table"
)

// ranges are in order and do not overlap.
type ranges []period.Range

// index finds the range that holds t, or gives absent.
func (rs ranges) index(t time.Time) int {
	i := sort.Search(len(rs), func(i int) bool { return rs[i].End.IsZero() || t.Before(rs[i].End) })
	if i == len(rs) || !rs[i].Contains(t) {
		return absent
	}
	return i
}

func (rs ranges) contains(t time.Time) bool { return rs.index(t) != absent }

func (rs ranges) within(bounds period.Range) ranges {
	var kept ranges
	for _, r := range rs {
		r = r.Intersect(bounds)
		if !r.Empty() {
			kept = append(kept, r)
		}
	}
	return kept
}

// scan visits the cached rows whose time is in span, through the time index.
func (r *run) scan(span period.Range, reverse bool, visit scanFunc) error {
	return r.scanVersion(r.Base, span, reverse, visit)
}

type scanFunc func(at time.Time, key []byte, hidden bool) (more bool, err error)

func (r *run) scanVersion(version *cache.Version, span period.Range, reverse bool, visit scanFunc) error {
	axis := r.shape.Axis
	from, to := axis.Bounds(span)
	bounds := cache.Range{Index: indexOn(version.Layout(), r.shape.time), Reverse: reverse, Hidden: true, Bulk: true}
	bounds.To = table.PrefixEnd(table.AppendKeyPrefix(nil, nil))
	if from != nil {
		bounds.From = table.AppendPart(nil, from)
	}
	if to != nil {
		bounds.To = table.AppendPart(nil, to)
	}
	it := version.Iter(bounds)
	defer it.Close()
	for it.Next() {
		v, _ := table.NextPart(it.Key())
		at, err := axis.Of(v)
		if err != nil {
			return err
		}
		if !span.Contains(at) {
			continue
		}
		if more, err := visit(at, it.PrimaryKey(), it.Hidden()); err != nil || !more {
			return err
		}
	}
	return it.Err()
}

// nearest gives the time of the first visible cached row in spans, or of the last; zero if none.
func (r *run) nearest(spans ranges, reverse bool) (found time.Time, err error) {
	for _, span := range spans {
		err = r.scan(span, reverse, func(at time.Time, _ []byte, hidden bool) (bool, error) {
			if !hidden {
				found = at
			}
			return hidden, nil
		})
		if err != nil || !found.IsZero() {
			break
		}
	}
	return found, err
}

// setAuthoritativeRanges finds the times for which the result overrules the cache.
func (r *run) setAuthoritativeRanges(ctx context.Context) error {
	r.authoritative = slices.Clone(r.Read)
	if r.Plan.ReplaceAll || len(r.Read) == 0 {
		return nil
	}
	if !r.Plan.Bounded {
		r.authoritative[0].End = r.Plan.Keep.End
	}
	if err := r.warnIfEmpty(); err != nil {
		return err
	}
	if r.Plan.TrustsLookback {
		return r.warnIfShort()
	}
	if !r.Plan.MayFallShort {
		return nil
	}
	// Plain SQL may stop at "the last 30 days", and its silence on older periods means nothing.
	first, oldest := r.Read[0].Start, r.oldestReturned()
	firstCached, err := r.nearest(r.authoritative.within(period.Range{End: oldest}), false)
	if err != nil {
		return err
	}
	spared, gap := r.Plan.Replace && !firstCached.IsZero(), !r.Plan.Gap.IsZero() && r.Plan.Gap.Before(oldest)
	if spared || gap {
		if reaches, err := r.reaches(ctx, first); reaches || err != nil {
			return err
		}
	}
	r.authoritative = r.authoritative.within(period.Range{Start: oldest})
	if gap {
		r.warn("gap_not_closed", "The backfill SQL returned nothing before %s, but the last refresh only covered through %s. Rows in between may be missing: make the SQL reach back that far and run a repair.",
			r.when(oldest), r.when(r.Plan.Gap))
	}
	if spared {
		r.warn("older_rows_kept", "The backfill SQL is plain and returned nothing before %s, so the cached rows from %s up to then were neither compared nor deleted. Filter it with {{ window \"column\" }} to have them checked.",
			r.when(oldest), r.when(firstCached))
	}
	return nil
}

// oldestReturned is the start of the first period with a row in the result, or else the end of the coverage.
func (r *run) oldestReturned() time.Time {
	end := cmp.Or(r.Plan.Window.End, r.Next.End)
	if r.tally.Oldest.IsZero() || !r.tally.Oldest.Before(end) {
		return end
	}
	return r.Spec.Grain.Floor(r.tally.Oldest)
}

// unreturnedStart is the part of the window before the result's first row.
func (r *run) unreturnedStart() period.Range {
	return period.Range{Start: r.Plan.Window.Start, End: r.oldestReturned()}
}

// warnIfShort tells of plain incremental SQL that reads less than the lookback
// says, and keeps the run from claiming those periods.
func (r *run) warnIfShort() error {
	unread := r.unreturnedStart()
	if unread.Empty() || r.tally.Read == 0 {
		return nil
	}
	if cached, err := r.nearest(ranges{unread}, false); err != nil || cached.IsZero() {
		return err
	}
	r.Warnings = append(r.Warnings, r.shortReadWarning(unread, "the cache"))
	r.Plan.Window.Start = unread.End
	r.Read, r.authoritative = ranges(r.Read).within(r.Plan.Window), r.authoritative.within(period.Range{Start: unread.End})
	return nil
}

func (r *run) shortReadWarning(unread period.Range, holder string) fault.Warning {
	return fault.Warn("lookback_not_read", "The lookback reaches back to %s, but the plain incremental SQL returned nothing before %s, although %s has rows there. Late changes to those periods are missed. Filter it with {{ window \"column\" }}, or make its text and lookback agree.",
		r.when(unread.Start), r.when(unread.End), holder)
}

// reaches asks whether the plain SQL still returns the last cached period before
// start. If so it reaches over the whole window, and what it left out is gone.
func (r *run) reaches(ctx context.Context, start time.Time) (bool, error) {
	if !r.Plan.Wrap || start.IsZero() {
		return false, nil
	}
	earlier := ranges{{End: start}}.within(period.Range{Start: r.Next.Kept()})
	last, err := r.nearest(earlier, true)
	if err != nil || last.IsZero() {
		return false, err
	}
	return r.returnsRows(ctx, period.Range{Start: r.Spec.Grain.Floor(last), End: r.Spec.Grain.Next(last)})
}

// returnsRows asks with one small query whether the plain SQL has a row in span.
func (r *run) returnsRows(ctx context.Context, span period.Range) (bool, error) {
	sql, err := r.Plan.RenderReach(span)
	if err != nil {
		return false, err
	}
	var found anyRow
	err = r.Source.Query(ctx, Query{Purpose: Probe, Field: r.Plan.SQL.Field, SQL: sql, Window: span}, &found)
	return bool(found), err
}

type anyRow bool

func (a *anyRow) Columns([]table.Column) error { *a = false; return nil }
func (a *anyRow) Row(table.Row) error          { *a = true; return nil }

func (r *run) warnIfEmpty() error {
	if r.tally.Read > 0 || r.Base.RowCount() == 0 {
		return nil
	}
	if r.shape.Axis != nil {
		if at, err := r.nearest(r.authoritative, false); err != nil || at.IsZero() {
			return err
		}
	} else if r.shape.numbered {
		return nil
	}
	r.warn("empty_window", "%s returned no rows for a window in which the cache has some. Check that the source is loaded.", r.Plan.SQL.Field)
	return nil
}

// rowScope says how a row's time relates to the run.
type rowScope struct {
	at            time.Time // zero without a time
	authoritative bool      // the result overrules the cache at that time
	windowed      bool      // it counts towards max_shrink
	expired       bool
}

func (r *run) scopeOf(row table.Row) (rowScope, error) {
	all := r.Plan.ReplaceAll
	if r.shape.Axis == nil {
		return rowScope{authoritative: r.Plan.Whole, windowed: true}, nil
	}
	v := row.At(r.shape.time)
	if v == nil {
		whole := all || r.Plan.NullTime || (r.Plan.Whole && !r.Plan.Wrap)
		return rowScope{authoritative: whole, windowed: whole}, nil
	}
	at, err := r.shape.Axis.Of(v)
	if err != nil && all {
		// A rebuild may read the column in a new way; the old row goes either way.
		return rowScope{authoritative: true, windowed: true}, nil
	}
	expired := !r.Plan.Expire.IsZero() && at.Before(r.Plan.Expire) || !r.Plan.ExpireFrom.IsZero() && !at.Before(r.Plan.ExpireFrom)
	return rowScope{at: at, authoritative: all || r.authoritative.contains(at), windowed: !expired && (all || r.Plan.Window.Contains(at)), expired: expired}, err
}
