package read

import (
	"bytes"
	"cmp"
	"slices"

	"tideline/internal/table"
)

// A term is one column of an order.
type term struct {
	column     int
	descending bool
	nullsFirst bool
}

// A plan reads ranges of one map, each in as much of the wanted order as the map can give.
type plan struct {
	*sortedMap
	// prefixes has one entry for each range: the parts of the map's first depth columns.
	prefixes [][]byte
	depth    int
	next     span     // bounds the part that follows a prefix
	ranged   bool     // next is a real range, not just "not NULL"
	residual []filter // those that each row must still be tested against
	tests    int      // how many tests residual makes

	// steps are the map's columns after the prefix, with the direction to read each in.
	steps []term
	// taken has an entry for each leading term that a range is read in order of:
	// how many steps come before it.
	taken  []int
	sorted bool // each range is read wholly in order
	// needsFilters is set if only the rows that pass the filters come in that order.
	needsFilters bool
	// From these steps on, one pass forward, or backward, gives the order.
	forwardFrom, backwardFrom int
}

// The ranges of a plan multiply with each in list, so they are limited.
const (
	maxRanges      = 4096
	maxPrefixBytes = 4 << 20
)

var wholeMap = [][]byte{nil}

// A planner chooses how to read one version for a query.
type planner struct {
	layout  *layout
	filters []filter
	bounds  []bound
	terms   []term
	// onSnapshot are the filters on _snapshot, which choose whole versions.
	onSnapshot []filter
}

func (q *Query) plannerFor(l *layout) planner {
	n := 0
	for q.view.united && n < len(q.filters) && q.filters[n].column == 0 {
		n++
	}
	return planner{layout: l, onSnapshot: q.filters[:n], filters: q.filters[n:], bounds: boundsOf(q.filters[n:]), terms: l.terms(q.order)}
}

// choose gives the plan that reads the fewest rows. If that plan must sort and
// another need not, it also gives the other: which is quicker depends on the data.
func (pl *planner) choose() (best, ordered *plan) {
	for i := range pl.layout.maps {
		p := pl.planOn(&pl.layout.maps[i])
		if best == nil || cmp.Or(p.compareRanges(best), p.compareOrder(best), prefer(p.covering, best.covering)) > 0 {
			best = p
		}
		if ordered == nil || cmp.Or(p.compareOrder(ordered), p.compareRanges(ordered), prefer(p.covering, ordered.covering)) > 0 {
			ordered = p
		}
		if len(pl.bounds) == 0 && p.sorted && p.covering {
			break
		}
	}
	if ordered.compareOrder(best) <= 0 || len(ordered.steps) == 0 {
		return best, nil
	}
	return best, ordered
}

func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func (p *plan) compareRanges(q *plan) int {
	return cmp.Or(
		prefer(len(p.prefixes) == 0, len(q.prefixes) == 0),
		prefer(p.depth == len(p.columns), q.depth == len(q.columns)),
		cmp.Compare(p.depth, q.depth),
		prefer(p.ranged, q.ranged),
	)
}

func (p *plan) compareOrder(q *plan) int {
	if p.sorted || q.sorted {
		return prefer(p.sorted, q.sorted)
	}
	return cmp.Or(prefer(len(p.steps) > 0, len(q.steps) > 0), cmp.Compare(len(p.taken), len(q.taken)))
}

func (pl *planner) bound(column int) *bound {
	for i := range pl.bounds {
		if pl.bounds[i].column == column {
			return &pl.bounds[i]
		}
	}
	return nil
}

// single reports whether the filters leave the column one value.
func (pl *planner) single(column int) bool {
	b := pl.bound(column)
	return b != nil && b.listed && len(b.points) == 1
}

func (pl *planner) planOn(m *sortedMap) *plan {
	p := &plan{sortedMap: m, prefixes: wholeMap}
	settled := pl.setRanges(p)
	for _, f := range pl.filters {
		if !slices.Contains(m.columns[:settled], f.column) {
			p.residual = append(p.residual, f)
		}
	}
	pl.setSteps(p)
	return p
}

// setRanges returns how many of the map's columns need no more checking.
func (pl *planner) setRanges(p *plan) (settled int) {
	for ; p.depth < len(p.columns) && len(p.prefixes) > 0; p.depth++ {
		b := pl.bound(p.columns[p.depth])
		if b == nil {
			break
		}
		if !b.listed {
			p.next, p.ranged = b.span, b.narrows()
			if b.exact {
				return p.depth + 1
			}
			break
		}
		longer, ok := extend(p.prefixes, b.points)
		if !ok {
			p.next, p.ranged = span{b.points[0], table.PrefixEnd(b.points[len(b.points)-1])}, true
			break
		}
		p.prefixes = longer
	}
	return p.depth
}

// extend adds each point to each prefix, unless that makes too many.
func extend(prefixes, points [][]byte) ([][]byte, bool) {
	if len(prefixes[0]) == 0 || len(points) == 0 {
		return points, true
	}
	if len(prefixes)*len(points) > maxRanges {
		return nil, false
	}
	longer, size := make([][]byte, 0, len(prefixes)*len(points)), 0
	for _, prefix := range prefixes {
		for _, point := range points {
			size += len(prefix) + len(point)
			if size > maxPrefixBytes {
				return nil, false
			}
			longer = append(longer, slices.Concat(prefix, point))
		}
	}
	return longer, true
}

func (pl *planner) setSteps(p *plan) {
	p.sorted, p.taken = true, make([]int, 0, len(pl.terms))
	p.tests = countTests(p.residual)
	p.needsFilters = slices.ContainsFunc(p.residual, func(f filter) bool { return pl.single(f.column) })
	for _, t := range pl.terms {
		before := len(p.steps)
		if !slices.Contains(p.columns[:p.depth], t.column) && !pl.single(t.column) {
			// A column with one value, or one that came before, does not disturb the order.
			at := p.depth + before
			for at < len(p.columns) && (pl.single(p.columns[at]) || slices.Contains(p.columns[:at], p.columns[at])) {
				at++
			}
			if at == len(p.columns) || p.columns[at] != t.column {
				p.sorted = at == len(p.columns) // no two rows are still tied
				break
			}
			for _, column := range p.columns[p.depth+before : at+1] {
				p.steps = append(p.steps, term{column, t.descending, t.nullsFirst})
			}
		}
		p.taken = append(p.taken, before)
	}
	for i, s := range p.steps {
		// A map has NULLs last, so they come first when it is read backward. A key column has none.
		nullable := !slices.Contains(pl.layout.key, s.column)
		if s.descending || (nullable && s.nullsFirst) {
			p.forwardFrom = i + 1
		}
		if !s.descending || (nullable && !s.nullsFirst) {
			p.backwardFrom = i + 1
		}
	}
}

// span is the range that a prefix stands for.
func (p *plan) span(prefix []byte) span {
	if len(prefix) == 0 {
		return p.next
	}
	s := span{slices.Concat(prefix, p.next.from), table.PrefixEnd(prefix)}
	if p.next.to != nil {
		s.to = slices.Concat(prefix, p.next.to)
	}
	return s
}

// A position is where a walk of a range resumes: at or past the rows whose first steps have these parts.
type position struct {
	parts []byte
	past  bool
}

// resume finds where a range's rows begin to follow the given row. Unless the plan
// streams, it may be early.
func (p *plan) resume(prefix []byte, columns []table.Column, terms []term, after table.Row) position {
	steps, past := len(p.steps), p.streams()
	for i, before := range p.taken {
		t := terms[i]
		at := slices.Index(p.columns[:p.depth], t.column)
		if at < 0 {
			continue
		}
		own := skipParts(prefix, at)
		own = own[:table.PartSize(own)]
		last := table.AppendKey(nil, columns[t.column].Type, after.At(t.column))
		if c := bytes.Compare(own, last); c != 0 {
			flipped := t.descending
			if bytes.Equal(own, nullPart) || bytes.Equal(last, nullPart) {
				flipped = t.nullsFirst
			}
			steps, past = before, (c < 0) != flipped
			break
		}
	}
	pos := position{past: past}
	for _, s := range p.steps[:steps] {
		pos.parts = table.AppendKey(pos.parts, columns[s.column].Type, after.At(s.column))
	}
	return pos
}

// streams reports whether the rows come in order as they are read.
func (p *plan) streams() bool { return p.sorted && len(p.prefixes) == 1 }

func skipParts(key []byte, n int) []byte {
	for range n {
		key = key[table.PartSize(key):]
	}
	return key
}
