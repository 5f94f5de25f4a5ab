package read

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/table"
)

const (
	defaultScanLimit = 10 * time.Second
	// workBetweenChecks is about how many bytes are looked at between looks at the clock.
	workBetweenChecks = 1 << 20
	entryWork         = 128
	// exportSortBytes limits a sorted export that no index serves, which reads the rows once for each sortBytes.
	exportSortBytes = 32 * sortBytes
)

// These end a walk, and never leave the package.
var (
	errEnough    = errors.New("the reply is full")
	errRangeDone = errors.New("the rest of the range sorts too late")
	errOutpaced  = errors.New("sorting is quicker than reading in order")
)

// A sink takes the rows that a scan finds, in order and with the view's columns.
// A row comes either as it stands in the cache, by it, or with its key.
type sink interface {
	take(it *cache.Iter, key []byte, row table.Row) error
	// skim may take rendered rows from where it stands, and leaves it on the next.
	skim(it *cache.Iter) (rows int)
}

// A scan is one run of a query.
type scan struct {
	ctx      context.Context
	query    *Query
	sink     sink
	wanted   int // how many more rows the sink may take
	deadline time.Time
	work     int
	entries  int
	bulk     bool
	// rendering is set if the sink wants the JSON that the cache keeps with its rows.
	rendering bool
	rows      rowMaker

	// Of the version that is being read:
	planner
	plan     *plan
	after    table.Row // the last row that was given, by this page or the one before
	pacer    *pacer
	hasRival bool

	// While counting, or sorting:
	counting   bool
	count      int64
	top        *top
	afterOrder []byte
	order      []byte
}

// each prepares the scan for each version of the view that may have rows for the query.
func (s *scan) each(read func() error) error {
	q := s.query
	s.filters = q.filters
	var onSnapshot []filter
	for q.view.united && len(s.filters) > 0 && s.filters[0].column == 0 {
		onSnapshot, s.filters = append(onSnapshot, s.filters[0]), s.filters[1:]
	}
	s.bounds = boundsOf(s.filters)
	for i := range q.view.layouts {
		if q.newest {
			i = len(q.view.layouts) - 1 - i
		}
		if s.layout = q.view.layouts[i]; !matchAll(onSnapshot, s.layout.asOf) {
			continue
		}
		if err := read(); err != nil {
			return err
		}
	}
	return nil
}

// run gives the sink the rows that follow the query's cursor, until it has enough.
func (s *scan) run() error {
	c := s.query.cursor
	err := s.each(func() error {
		if s.after = nil; c != nil {
			if c.snapshot != s.layout.snapshot.ID && s.query.view.united {
				return nil
			}
			if err := s.startAfter(c.key); err != nil {
				return err
			}
			c = nil
		}
		s.terms = s.layout.terms(s.query.order)
		return s.readVersion()
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (s *scan) startAfter(key []byte) error {
	entry, found, err := s.layout.version.Get(key)
	if err != nil {
		return err
	}
	if !found { // a restored backup can give a version's number to other rows
		return s.query.source.cursorExpired()
	}
	s.after = bytes.Clone(s.rows.adapt(s.layout, entry.Row))
	return nil
}

// readVersion settles a choice of plans by a race. It reads in order while counting
// off the rows that the other plan would sort, and changes over if those run out
// first. So it does at most a few times the work of the better one.
func (s *scan) readVersion() error {
	best, rival := s.choose()
	if s.hasRival = rival != nil; s.hasRival {
		const mostHeadStart = 500_000
		s.pacer = &pacer{plan: best, left: best.prefixes}
		headStart := 4 * min(s.wanted, mostHeadStart)
		if s.query.route == exportRoute {
			headStart = min(headStart, int(s.layout.version.RowCount()/8), mostHeadStart)
		}
		err := s.pacer.advance(s, headStart)
		if s.query.route == exportRoute {
			s.pacer = nil // sorting many rows would take many passes
		}
		if err == nil {
			err = s.follow(rival)
		}
		if s.pacer = nil; !errors.Is(err, errOutpaced) {
			return err
		}
	}
	return s.follow(best)
}

func (s *scan) follow(p *plan) error {
	if s.plan, s.top = p, nil; p.streams() {
		return s.walkRange(p.prefixes[0])
	}
	// The ranges that are likely to come first are read first, and cut the others short.
	prefixes := slices.All(p.prefixes)
	if s.terms[0].descending {
		prefixes = slices.Backward(p.prefixes)
	}
	for {
		s.top, s.afterOrder = &top{most: s.wanted, room: sortBytes}, nil
		if s.after != nil {
			s.afterOrder = s.appendOrder(nil, s.terms, s.after)
		}
		for _, prefix := range prefixes {
			if err := s.walkRange(prefix); err != nil && !errors.Is(err, errRangeDone) {
				return err
			}
		}
		if s.query.route == exportRoute && s.wanted > len(s.top.kept) && !p.sorted && !s.hasRival && s.top.offered > exportSortBytes {
			return fault.New(fault.TooLarge, "%s has too many rows to export in this order", s.query.source.API).
				WithField("order").WithHint("%s", s.indexHint())
		}
		for _, c := range s.top.sorted() {
			if err := s.give(nil, c.key, c.row); err != nil {
				return err
			}
			s.after = c.row
		}
		if len(s.top.ceiling) == 0 {
			return nil
		}
	}
}

func (s *scan) walkRange(prefix []byte) error {
	var from *position
	if s.after != nil {
		from = new(s.plan.resume(prefix, s.query.view.columns, s.terms, s.after))
	}
	return s.walk(0, prefix, s.plan.span(prefix), from)
}

func (s *scan) give(it *cache.Iter, key []byte, row table.Row) error {
	if err := s.sink.take(it, key, row); err != nil {
		return err
	}
	if s.wanted--; s.wanted == 0 {
		return errEnough
	}
	return nil
}

// copying reports whether each entry goes to the sink as the cache has rendered it, unseen.
func (s *scan) copying() bool {
	return s.rendering && !s.counting && len(s.plan.residual) == 0 && s.top == nil && s.pacer == nil
}

// visit deals with the entry that it stands on.
func (s *scan) visit(it *cache.Iter) error {
	p := s.plan
	if err := s.tick(); err != nil {
		return err
	}
	switch {
	case s.counting && len(p.residual) == 0:
		s.count++
		return nil
	case s.copying():
		return s.give(it, nil, nil)
	}
	// An index that lacks the rows still has their keys, which may be enough to pass one over.
	if s.top != nil && len(s.query.order) == 0 && s.layout.adapter == nil && !p.sorted {
		if key := it.PrimaryKey(); (s.top.beyond(key) && len(p.steps) == 0) || bytes.Compare(key, s.afterOrder) <= 0 {
			return nil
		}
	}
	row := it.Row()
	if row == nil {
		return it.Err()
	}
	row = s.rows.adapt(s.layout, row)
	s.work += (len(row) + entryWork) * (1 + len(p.residual))
	wanted := passes(p.residual, row)
	if s.top != nil && len(s.top.ceiling) > 0 && (p.sorted || len(p.steps) > 0) && (wanted || !p.needsFilters) {
		head := s.terms
		if !p.sorted {
			head = head[:len(p.taken)]
		}
		if s.order = s.appendOrder(s.order[:0], head, row); s.top.beyond(s.order) {
			return errRangeDone
		}
	}
	switch {
	case !wanted:
	case s.counting:
		s.count++
	case s.top != nil:
		if s.order = s.appendOrder(s.order[:0], s.terms, row); bytes.Compare(s.order, s.afterOrder) > 0 {
			s.top.offer(s.order, it.PrimaryKey(), row)
		}
	default:
		if s.pacer != nil {
			s.after = append(s.after[:0], row...)
		}
		if s.rendering {
			return s.give(it, nil, nil)
		}
		return s.give(nil, it.PrimaryKey(), row)
	}
	return nil
}

// passes wants the filters sorted by column.
func passes(filters []filter, row table.Row) bool {
	var v table.Value
	next := 0
	for i := range filters {
		for ; next <= filters[i].column; next++ {
			v, row = row.Next()
		}
		if !filters[i].match(v) {
			return false
		}
	}
	return true
}

// appendOrder adds bytes that sort as the row does.
func (s *scan) appendOrder(dst []byte, terms []term, row table.Row) []byte {
	for _, t := range terms {
		if typ, v := s.query.view.columns[t.column].Type, row.At(t.column); t.descending {
			dst = table.AppendKeyDescending(dst, typ, v)
		} else {
			dst = table.AppendKey(dst, typ, v)
		}
		s.work += t.column
	}
	return dst
}

// tick counts an entry, and now and then sees whether to go on.
func (s *scan) tick() error {
	if s.entries++; s.entries == bulkAfter {
		s.bulk = true
	}
	if s.pacer != nil {
		steps := 1
		if !s.plan.covering {
			steps = 8 // each row costs a search
		}
		if err := s.pacer.advance(s, steps); err != nil {
			return err
		}
	}
	if s.work += entryWork; s.work < workBetweenChecks {
		return nil
	}
	s.work = 0
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	if s.query.route == exportRoute {
		return nil
	}
	// The clock starts at the first look, so that a quick request never reads it.
	limit, now := cmp.Or(s.query.source.ScanLimit, defaultScanLimit), time.Now()
	if s.deadline.IsZero() {
		s.deadline = now.Add(limit)
	} else if now.After(s.deadline) {
		return fault.New(fault.Timeout, "searching the rows of %s took more than %s", s.query.source.API, limit).WithHint("%s", s.indexHint())
	}
	return nil
}

// indexHint names the index that would serve the query: its equalities, and then its order or else a range.
func (s *scan) indexHint() string {
	var columns []int
	for _, b := range s.bounds {
		if b.listed {
			columns = append(columns, b.column)
		}
	}
	for _, t := range s.query.order {
		if !slices.Contains(columns, t.column) && !s.counting {
			columns = append(columns, t.column)
		}
	}
	if at := slices.IndexFunc(s.bounds, func(b bound) bool { return !b.listed && b.narrows() }); at >= 0 && (len(s.query.order) == 0 || s.counting) {
		columns = append(columns, s.bounds[at].column)
	}
	exists := slices.ContainsFunc(s.layout.maps, func(m sortedMap) bool {
		return m.covering && len(m.columns) >= len(columns) && slices.Equal(m.columns[:len(columns)], columns)
	})
	switch {
	case exists && s.counting:
		return "Leave out count=true, or narrow the filters."
	case exists:
		return "No new index would help. Narrow the filters, or use /export, which has no time limit."
	}
	names := make([]string, len(columns))
	for i, at := range columns {
		if names[i] = s.query.view.columns[at].Name; !plainName.MatchString(names[i]) {
			names[i] = strconv.Quote(names[i])
		}
	}
	return "Add an index to the API's definition, which needs no backfill: indexes: [[" + strings.Join(names, ", ") + "]]"
}

// plainName needs no quotes in YAML.
var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// countRows counts all the query's rows, whatever its cursor.
func (s *scan) countRows() (int64, error) {
	s.counting, s.top, s.pacer, s.after, s.terms = true, nil, nil, nil, nil
	err := s.each(func() error {
		if len(s.filters) == 0 {
			s.count += s.layout.version.RowCount()
			return nil
		}
		s.plan, _ = s.choose()
		for _, prefix := range s.plan.prefixes {
			if err := s.walkRange(prefix); err != nil {
				return err
			}
		}
		return nil
	})
	return s.count, err
}
