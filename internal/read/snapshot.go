package read

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"tideline/internal/fault"
	"tideline/internal/table"
)

const (
	snapshotColumn = "_snapshot"
	allSnapshots   = "all"
)

// findSnapshots gives those that the parameter names: all, one by its id, or the last up to a date or time.
func (s *Source) findSnapshots(text string) ([]Snapshot, error) {
	var wanted func(Snapshot) bool
	if id, err := strconv.ParseUint(text, 10, 64); err == nil {
		wanted = func(k Snapshot) bool { return k.ID == id }
	} else if m, err := table.ParseMoment(text); err == nil && m.Wall != table.Forever && m.Wall != table.Never {
		end := m.In(s.Zone).Add(time.Nanosecond)
		if !strings.ContainsAny(text, "Tt ") {
			end = table.Moment{Wall: m.Wall + 24*60*60}.In(s.Zone)
		}
		wanted = func(k Snapshot) bool { return k.AsOf.Before(end) }
	} else if text != allSnapshots {
		return nil, badParameter("snapshot", "snapshot cannot be %q", short(text)).
			WithHint("Give a snapshot's id, a date such as 2026-01-31, or all.%s", filterHint("snapshot", text))
	}
	if len(s.Snapshots) == 0 {
		return nil, fault.New(fault.NotFound, "%s has no snapshots", s.API).WithField("snapshot").
			WithHint("To keep some, give its definition snapshots: {every: day, keep: 30}.")
	}
	if wanted == nil {
		return s.Snapshots, nil
	}
	for i, k := range slices.Backward(s.Snapshots) {
		if wanted(k) {
			return s.Snapshots[i : i+1], nil
		}
	}
	return nil, fault.New(fault.NotFound, "%s has no snapshot for %s", s.API, short(text)).WithField("snapshot").WithAPI(s.API).WithRemedies(fault.ListSnapshots).
		WithHint("The oldest that is kept is %d, of %s. GET /v1/apis/%s/snapshots lists them.",
			s.Snapshots[0].ID, s.Snapshots[0].AsOf.In(s.Zone).Format(time.RFC3339), s.API)
}

// unionView makes one view of many snapshots, whose columns a rebuild may have changed.
// It has _snapshot, the newest one's columns, and then those that only older ones
// have. A column that changed its family is text.
func unionView(layouts []*layout, style table.Style) *view {
	var columns []table.Column
	mixed := map[int]bool{}
	for i, l := range slices.Backward(layouts) {
		if i+1 < len(layouts) && table.SameColumns(l.columns, layouts[i+1].columns) {
			continue
		}
		for _, c := range l.columns {
			at := table.Find(columns, c.Name)
			if at < 0 {
				columns = append(columns, c)
			} else if wide, ok := columns[at].Type.Widen(c.Type); ok && !mixed[at] {
				columns[at].Type = wide
			} else {
				columns[at].Type, mixed[at] = table.Type{Kind: table.Text}, true
			}
		}
	}
	var a *adapter
	for i, l := range layouts {
		if i == 0 || !table.SameColumns(l.columns, a.stored) {
			a = newAdapter(l.columns, columns, style)
		}
		l.adapt(a)
	}
	// An API built on another's snapshots may have that one's _snapshot.
	if at := table.Find(columns, snapshotColumn); at >= 0 {
		name := snapshotColumn + "_"
		for table.Find(columns, name) >= 0 {
			name += "_"
		}
		columns[at].Name = name
	}
	first := table.Column{Name: snapshotColumn, Type: table.Type{Kind: table.TimestampTZ, Fraction: 6}}
	return &view{columns: slices.Insert(columns, 0, first), layouts: layouts, united: true}
}

// An adapter gives a snapshot's rows the columns of a united view.
type adapter struct {
	stored []table.Column
	style  table.Style
	from   []int  // for each of the view's columns after _snapshot: the stored one, or -1
	asText []bool // likewise: whether it must be turned to text
	same   bool   // the stored columns are the view's first, as they are
}

func newAdapter(stored, columns []table.Column, style table.Style) *adapter {
	a := &adapter{stored: stored, style: style, from: make([]int, len(columns)), asText: make([]bool, len(columns)), same: true}
	for i, c := range columns {
		at := table.Find(stored, c.Name)
		a.from[i], a.asText[i] = at, at >= 0 && stored[at].Type.Kind != c.Type.Kind && c.Type.Kind == table.Text
		a.same = a.same && !a.asText[i] && (at == i || (at < 0 && i >= len(stored)))
	}
	return a
}

// appendRow uses values, which is as long as stored, for its work.
func (a *adapter) appendRow(dst, row table.Row, values []table.Value) table.Row {
	if a.same {
		return append(dst, row...)
	}
	row.Split(values)
	for i, at := range a.from {
		switch {
		case at < 0 || values[at] == nil:
			dst = dst.Append(nil)
		case a.asText[i]:
			dst = dst.Append(a.style.AppendText(table.Value{}, a.stored[at].Type, values[at]))
		default:
			dst = dst.Append(values[at])
		}
	}
	return dst
}

// adapt moves the layout's positions to those of the united view.
func (l *layout) adapt(a *adapter) {
	l.adapter, l.asOf = a, table.AppendInstant(nil, l.snapshot.AsOf.Truncate(time.Microsecond))
	moved := func(stored []int, sorted bool) []int {
		positions := make([]int, len(stored))
		for i, column := range stored {
			at := slices.Index(a.from, column)
			positions[i] = at + 1
			if sorted && a.asText[at] {
				positions[i] = unsorted
			}
		}
		return positions
	}
	l.setKey(moved(l.key, false))
	for i := range l.maps {
		l.maps[i].columns = moved(l.maps[i].columns, true)
	}
}
