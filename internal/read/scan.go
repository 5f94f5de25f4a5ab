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
	// workBetweenChecks is about how many bytes are read between two checks of the clock.
	workBetweenChecks = 1 << 20
	entryWork         = 128
)

// These end a walk, and never leave the package.
var (
	errEnough    = errors.New("the reply is full")
	errRangeDone = errors.New("the rest of the range sorts too late")
	errOutpaced  = errors.New("sorting is quicker than reading in order")
)

// A sink takes the rows that a scan finds, in order and with the view's columns.
// A row comes either as the iterator's current entry, or as a row with its key.
type sink interface {
	take(it *cache.Iter, key []byte, row table.Row) error
	// copyRendered may take several rendered rows at once, and leaves the iterator on the next.
	copyRendered(it *cache.Iter) (rows int)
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
	plan  *plan
	after table.Row // the last row that was given, by this page or the one before
	pacer *pacer

	// While counting, or sorting:
	counting   bool
	count      int64
	top        *top         // for a page
	spool      *cache.Spool // for an export
	afterOrder []byte
	order      []byte
	record     table.Row
}

// each prepares the scan for each version of the view that may have rows for the query.
func (s *scan) each(read func() error) error {
	q := s.query
	for i := range q.view.layouts {
		if q.newestFirst {
			i = len(q.view.layouts) - 1 - i
		}
		s.planner = q.plannerFor(q.view.layouts[i])
		if !matchAll(s.onSnapshot, s.layout.asOf) {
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
		s.after = nil
		if c != nil {
			if c.snapshot != s.layout.snapshot.ID && s.query.view.united {
				return nil
			}
			if err := s.startAfter(c.key); err != nil {
				return err
			}
			c = nil
		}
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
	if !found {
		return s.query.source.cursorExpired()
	}
	s.after = bytes.Clone(s.rows.adapt(s.layout, entry.Row))
	return nil
}

// readVersion chooses between two plans by trying one. It reads with the ordered
// plan while it counts the rows that the other would sort, and switches if those
// run out first. So it does at most a few times the work of the better plan.
func (s *scan) readVersion() error {
	best, ordered := s.choose()
	exporting := s.query.route == exportRoute
	if ordered == nil || (exporting && !ordered.streams()) {
		return s.follow(best)
	}
	const maxHeadStart = 500_000
	s.pacer = &pacer{plan: best, left: best.prefixes}
	headStart := 4 * min(s.wanted, maxHeadStart)
	if exporting {
		headStart = min(headStart, int(s.layout.version.RowCount()/8), maxHeadStart)
	}
	err := s.pacer.advance(s, headStart)
	if exporting {
		s.pacer = nil // with this many rows, reading in order beats sorting on disk
	}
	if err == nil {
		err = s.follow(ordered)
	}
	s.pacer = nil
	if !errors.Is(err, errOutpaced) {
		return err
	}
	return s.follow(best)
}

func (s *scan) follow(p *plan) error {
	s.plan, s.top = p, nil
	switch {
	case p.streams():
		return s.walkRange(p.prefixes[0])
	case s.query.route != exportRoute:
		return s.sortInMemory()
	case s.wanted <= MaxLimit:
		// A few rows need no disk, unless they are very wide.
		if done, err := s.sortBatch(exportSortMemory / 2); done || err != nil {
			return err
		}
	}
	return s.sortOnDisk()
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
	s.wanted--
	if s.wanted == 0 {
		return errEnough
	}
	return nil
}

// copying reports whether each entry goes to the sink as the cache has rendered it, with no test.
func (s *scan) copying() bool {
	return s.rendering && !s.counting && len(s.plan.residual) == 0 && s.top == nil && s.pacer == nil
}

// visit handles the iterator's current entry.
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
	// An index that lacks the rows still has their keys, which may be enough to skip one.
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
	s.work += (len(row) + entryWork) * (1 + p.tests)
	wanted := passes(p.residual, row)
	if s.top != nil && len(s.top.ceiling) > 0 && (p.sorted || len(p.steps) > 0) && (wanted || !p.needsFilters) {
		head := s.terms
		if !p.sorted {
			head = head[:len(p.taken)]
		}
		s.order = s.appendOrder(s.order[:0], head, row)
		if s.top.beyond(s.order) {
			return errRangeDone
		}
	}
	switch {
	case !wanted:
	case s.counting:
		s.count++
	case s.top != nil:
		s.order = s.appendOrder(s.order[:0], s.terms, row)
		if bytes.Compare(s.order, s.afterOrder) > 0 {
			s.top.offer(s.order, it.PrimaryKey(), row)
			return s.checkSortMemory()
		}
	case s.spool != nil:
		return s.addToSpool(row)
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

// passes needs the filters sorted by column.
func passes(filters []filter, row table.Row) bool {
	var v table.Value
	rest, next := row, 0
	for i := range filters {
		if filters[i].column == groupColumn {
			if !filters[i].matchRow(row) {
				return false
			}
			continue
		}
		for ; next <= filters[i].column; next++ {
			v, rest = rest.Next()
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
		typ, v := s.query.view.columns[t.column].Type, row.At(t.column)
		if t.nullsFirst && v == nil {
			dst = append(dst, 0)
		} else if t.nullsFirst {
			dst = append(dst, 1)
		}
		if t.descending {
			dst = table.AppendKeyDescending(dst, typ, v)
		} else {
			dst = table.AppendKey(dst, typ, v)
		}
		s.work += t.column
	}
	return dst
}

// tick counts an entry, and now and then checks for a cancel or a timeout.
func (s *scan) tick() error {
	s.entries++
	if s.entries == bulkAfter {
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
	s.work += entryWork
	if s.work < workBetweenChecks {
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
		names[i] = s.query.view.columns[at].Name
		if !plainName.MatchString(names[i]) {
			names[i] = strconv.Quote(names[i])
		}
	}
	return "Add an index to the API's definition, which needs no backfill: indexes: [[" + strings.Join(names, ", ") + "]]"
}

// plainName needs no quotes in YAML.
var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// countRows counts all the query's rows, whatever its cursor.
func (s *scan) countRows() (int64, error) {
	s.counting, s.top, s.pacer, s.after = true, nil, nil, nil
	err := s.each(func() error {
		s.terms = nil // a count needs no order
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
