package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// row is one of a result or of the cache, less the columns that are no data.
type row struct {
	t                  string
	at                 time.Time
	id, amount, serial int64
	shown              bool // false for a remembered delete, and for no row
}

func (r row) String() string {
	if !r.shown {
		return "none"
	}
	return fmt.Sprintf("{t %s, id %d, amount %d, serial %d}", r.t, r.id, r.amount, r.serial)
}

// same reports whether a reader could not tell the two apart.
func (r row) same(o row) bool { return r == o || (!r.shown && !o.shown) }

// rows are by key. Without one they are a multiset, keyed by their content and a count.
type rows map[string]row

func (s *setup) add(to rows, r row) {
	if s.keyed {
		to[s.group(r)] = r
		return
	}
	for n := 0; ; n++ {
		if key := r.String() + strconv.Itoa(n); !to[key].shown {
			to[key] = r
			return
		}
	}
}

// group names the rows of a result that one change to the source can affect.
func (s *setup) group(r row) string {
	switch {
	case s.result == totals:
		return r.t + "/" + strconv.FormatInt(r.id, 10)
	case s.keyed:
		return strconv.FormatInt(r.id, 10)
	}
	return r.t
}

// rowOf is what the event alone would give.
func (s *setup) rowOf(e *event) row {
	switch {
	case s.result == totals:
		return row{t: e.bucket, at: e.period, id: e.shop, amount: e.amount, serial: 1, shown: true}
	case s.keyed:
		return row{t: e.stamp, at: e.at, id: e.id, amount: e.amount, serial: e.serial, shown: !e.gone}
	}
	return row{t: e.stamp, at: e.at, amount: e.amount, shown: true}
}

// recompute is a full refresh of the interval, straight from the events.
func (s *source) recompute(within interval) rows {
	result, sums := rows{}, rows{}
	for _, e := range s.events {
		r := s.rowOf(e)
		group := s.group(r)
		rival, contested := result[group]
		switch {
		case !within.holds(r.at):
		case s.result == totals:
			r.amount, r.serial = r.amount+sums[group].amount, r.serial+sums[group].serial
			sums[group] = r
		case !contested || r.serial > rival.serial:
			s.add(result, r)
		}
	}
	for _, sum := range sums {
		s.add(result, sum)
	}
	return result
}

func (rs rows) count(within interval) (n int64) {
	for _, r := range rs {
		if r.shown && within.holds(r.at) {
			n++
		}
	}
	return n
}

// differing lists the keys under which a reader would see different rows.
func differing(a, b rows) []string {
	either := maps.Clone(a)
	maps.Copy(either, b)
	maps.DeleteFunc(either, func(key string, _ row) bool { return a[key].same(b[key]) })
	return slices.Sorted(maps.Keys(either))
}

// difference counts what it takes to turn some rows into others.
type difference struct{ missing, extra, changed int64 }

func (d difference) with(have, want row) difference {
	switch {
	case !have.shown:
		d.missing++
	case !want.shown:
		d.extra++
	default:
		d.changed++
	}
	return d
}

func between(have, want rows) (d difference) {
	for _, key := range differing(have, want) {
		d = d.with(have[key], want[key])
	}
	return d
}

// oracle knows, from the documented rules alone, what the cache owes its readers.
type oracle struct {
	*source
	through time.Time // the last refresh's clock; zero before the backfill
	covered interval
	// excused are the groups with a change that came too late for any refresh.
	excused map[string]bool
}

// cover moves on to a refresh at asOf, and gives the time from which it has to see every change.
func (o *oracle) cover(asOf time.Time, backfill bool) (reach time.Time) {
	back := func(from time.Time, by span) time.Time { return o.down(o.shift(from, by, -1)) }
	switch {
	case backfill:
		if o.covered = (interval{}); o.startBack.set() {
			o.covered.start = back(asOf, o.startBack)
		} else if !o.startAt.IsZero() {
			o.covered.start = o.down(o.startAt)
		}
	case o.policy == "full":
	case o.policy == "append":
		reach = o.covered.end
	case o.style != plain:
		reach = earlier(back(o.through, o.lookback), back(o.through, o.probeLookback))
	case !o.floor(o.shift(asOf, o.lookback, -1)).After(o.floor(o.through)):
		reach = back(asOf, o.lookback)
	}
	if o.retention.set() {
		o.covered.start = later(o.covered.start, back(asOf, o.retention))
	}
	if o.through = asOf; o.policy == "append" {
		o.covered.end = later(later(o.covered.start, o.covered.end), back(asOf, o.lookback))
	} else {
		o.covered.end = o.above(asOf)
	}
	return reach
}

// excuse notes the changes from before reach. With windowed SQL, one that kept to the guarantee is never excused.
func (o *oracle) excuse(reach time.Time) {
	for _, t := range o.touches {
		if t.at.Before(reach) && (t.late || o.style == plain) {
			o.excused[t.group] = true
		}
	}
}

// checkRefresh holds the rows after a refresh against a full recomputation.
// spared says that the run warned of old rows that its plain SQL could not judge.
func (o *oracle) checkRefresh(before, after rows, backfill, spared bool) error {
	if o.accumulates() {
		o.through = o.now
		want := o.recompute(interval{})
		for _, r := range before {
			if !backfill {
				o.add(want, r)
			}
		}
		return mustEqual(after, want, "the old rows and the whole result")
	}
	reach := o.cover(o.now, backfill)
	if o.excuse(reach); backfill || o.policy == "full" {
		clear(o.excused)
	}
	full := o.recompute(o.covered)
	want := maps.Clone(full)
	for key, old := range before {
		r, returned := full[key]
		keeps := !backfill && (o.policy == "merge" || o.policy == "append")
		unrevised := !backfill && o.policy == "append" && r.at.Before(reach)
		if o.covered.holds(old.at) && ((keeps && !returned) || unrevised) {
			want[key] = old
		}
	}
	for _, key := range differing(after, want) {
		got, old := after[key], before[key]
		_, returned := full[key]
		group := o.group(got)
		if !got.shown {
			group = o.group(want[key])
		}
		stale := got.same(old) && (!got.shown || o.covered.holds(got.at))
		switch {
		case spared && stale && !returned:
			o.excused[group] = true
		case o.excused[group] && (stale || (!got.shown && (o.policy == "replace_window" || old.at.Before(o.covered.start)))):
		case o.excused[group] && o.result == changeLog && returned:
		default:
			return fmt.Errorf("under %s the cache has %v where a full refresh has %v; it had %v", key, got, want[key], old)
		}
	}
	return nil
}

// audited is the interval that an audit of the asked one reads.
func (o *oracle) audited(asked interval) interval {
	if o.style == plain && (!o.timed || (o.policy == "full" && o.covered.start.IsZero() && asked == interval{})) {
		return interval{} // the SQL is sent as it is, and nothing cuts its result
	}
	if asked == (interval{}) {
		return o.covered
	}
	within := interval{later(o.covered.start, o.down(asked.start)), o.above(asked.end.Add(-time.Second))}
	if o.policy == "append" {
		within.end = earlier(within.end, o.covered.end)
	}
	within.end = earlier(within.end, o.above(o.now))
	return within
}

// repaired is the cache made equal to the source in the interval. If spared, the
// rows before the oldest period that the source has there are left alone.
func (o *oracle) repaired(cached rows, within interval, spared bool) rows {
	judged := within
	if spared {
		judged.start = within.end
		for _, e := range o.events {
			if within.holds(o.rowOf(e).at) {
				judged.start = earlier(judged.start, o.floor(e.at))
			}
		}
	}
	want := maps.Clone(cached)
	maps.DeleteFunc(want, func(_ string, r row) bool { return judged.holds(r.at) })
	for key, r := range o.recompute(within) {
		if outside, found := want[key]; !found || !o.updated || outside.serial <= r.serial {
			want[key] = r
		}
	}
	return want
}

func mustEqual(got, want rows, what string) error {
	if keys := differing(got, want); len(keys) > 0 {
		return fmt.Errorf("under %s the cache has %v where %s has %v", keys[0], got[keys[0]], what, want[keys[0]])
	}
	return nil
}
