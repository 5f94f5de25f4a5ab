package read

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/format"
	"tideline/internal/table"
)

// Query is a checked request for rows. It pins the older versions that it reads
// until Close; the latest must stay pinned by its Source.
type Query struct {
	source *Source
	route  *route
	text   string
	params params
	style  table.Style
	stamp  stamp
	opened []*cache.Version

	view      *view
	shape     *shape
	selection []int    // nil for all columns
	filters   []filter // by column
	order     []term   // without the key that breaks ties
	newest    bool     // snapshots come newest first
	cursor    *cursor
}

// A stamp says which rows a reply is from.
type stamp struct {
	version                     uint64
	snapshot                    uint64 // 0 unless exactly one was asked for
	refreshedAt, coveredThrough time.Time
}

func (s *Source) stamp() stamp {
	return stamp{version: s.Version.Number(), refreshedAt: s.RefreshedAt, coveredThrough: s.CoveredThrough}
}

// Page checks the query string of a request for a page.
func (s *Source) Page(query string) (*Query, error) { return s.parse(query, pageRoute) }

// Row checks the query string of a request for one row.
func (s *Source) Row(query string) (*Query, error) { return s.parse(query, rowRoute) }

// Export checks the query string of a request for all rows, which has no time limit.
func (s *Source) Export(query string) (*Query, error) { return s.parse(query, exportRoute) }

func (s *Source) parse(query string, r *route) (*Query, error) {
	s.prepare()
	q := &Query{source: s, route: r, text: query, style: s.Style, stamp: s.stamp(), view: s.latest}
	for _, step := range [...]func(*Query) error{
		(*Query).setParams, (*Query).setView, (*Query).setFilters, (*Query).setOrder, (*Query).setShape,
	} {
		if err := step(q); err != nil {
			q.Close()
			return nil, err
		}
	}
	return q, nil
}

// Close releases the versions that the query pinned.
func (q *Query) Close() {
	for _, v := range q.opened {
		v.Release()
	}
	q.opened = nil
}

// Columns are those of the rows that the query gives.
func (q *Query) Columns() []table.Column { return q.shape.columns }

// Format is the one that was asked for.
func (q *Query) Format() format.Format { return q.params.format }

// Options say how the values were asked to be written.
func (q *Query) Options() format.Options { return format.Options{Style: q.style, Raw: q.params.raw} }

// Version gives the number of the version that is read, and the times that go with it.
func (q *Query) Version() (number uint64, refreshedAt, coveredThrough time.Time) {
	return q.stamp.version, q.stamp.refreshedAt, q.stamp.coveredThrough
}

// Tag is a hash of what decides the rows of the reply. A refresh that changes nothing leaves it alone.
func (q *Query) Tag(path string) uint64 {
	const prime = 1099511628211 // FNV-1a's; hash/fnv cannot take a seed
	h := q.source.tagSeed
	for _, l := range q.view.layouts {
		h = ((h^l.version.Number())*prime ^ l.snapshot.ID) * prime
		h = (h ^ nanos(l.snapshot.AsOf)) * prime
	}
	for _, text := range [...]string{path, "?", q.text} {
		for i := range len(text) {
			h = (h ^ uint64(text[i])) * prime
		}
	}
	return h
}

func (q *Query) setParams() error {
	err := q.params.parse(q.text, q.route)
	if q.style.IntsAsWords = q.params.intsAsWords; q.route == pageRoute {
		q.params.limit = cmp.Or(q.params.limit, DefaultLimit)
	}
	return err
}

// setView chooses the versions to read: the cursor's, the snapshots', or the latest.
func (q *Query) setView() (err error) {
	s, p := q.source, &q.params
	var snapshots []Snapshot
	switch {
	case p.cursor != "":
		if snapshots, err = q.followCursor(); snapshots == nil {
			return err
		}
	case p.snapshot != "":
		if snapshots, err = s.findSnapshots(p.snapshot); err != nil {
			return err
		}
		if k := snapshots[0]; p.snapshot != allSnapshots {
			q.stamp = stamp{version: k.Version, snapshot: k.ID, refreshedAt: k.AsOf, coveredThrough: k.AsOf}
		}
	default:
		return nil
	}
	layouts := make([]*layout, len(snapshots))
	for i, k := range snapshots {
		v, err := q.open(k.Version)
		if err != nil {
			return err
		}
		layouts[i] = layoutOf(v, k)
	}
	if p.snapshot == allSnapshots {
		q.view = unite(layouts, s.Style)
	} else {
		q.view = &view{columns: layouts[0].columns, layouts: layouts}
	}
	return nil
}

// followCursor gives nil if the cursor is of the latest version.
func (q *Query) followCursor() (snapshots []Snapshot, err error) {
	s := q.source
	if q.cursor, err = s.decodeCursor(&q.params); err != nil {
		return nil, err
	}
	c := q.cursor
	switch {
	case c.table != uint64(s.Version.Table()):
		return nil, s.cursorExpired()
	case q.params.snapshot == "" && c.version == q.stamp.version:
		return nil, nil
	}
	q.stamp = stamp{version: c.version, refreshedAt: c.refreshedAt, coveredThrough: c.coveredThrough}
	if q.params.snapshot != allSnapshots {
		q.stamp.snapshot = c.snapshot
		return []Snapshot{{ID: c.snapshot, Version: c.version}}, nil
	}
	snapshots, whole := c.snapshots(s.Snapshots)
	if !whole {
		return nil, s.cursorExpired()
	}
	return snapshots, nil
}

func (q *Query) open(number uint64) (*cache.Version, error) {
	s := q.source
	if number == s.Version.Number() {
		return s.Version, nil
	}
	v, err := s.Open(number)
	switch {
	case err == nil:
		q.opened = append(q.opened, v)
		return v, nil
	case !errors.Is(err, cache.ErrNoVersion):
		return nil, err
	case q.cursor != nil:
		return nil, s.cursorExpired()
	}
	return nil, fault.New(fault.NotFound, "a snapshot of %s has just been dropped", s.API).WithField("snapshot").WithHint("Ask again.")
}

// find gives the position of a column that the parameter names.
func (q *Query) find(name, parameter string) (int, error) {
	if at := table.Find(q.view.columns, name); at >= 0 {
		return at, nil
	}
	known := table.Names(q.view.columns)
	hint := fault.Suggest(name, known)
	if parameter == name && fault.Nearest(name, known) == "" {
		if near := fault.Nearest(name, q.route.parameters); near != "" {
			hint = fault.Suggest(near, q.route.parameters)
		}
	}
	switch {
	case name == snapshotColumn:
		hint = "It comes with snapshot=all."
	case parameter == name && (name == "offset" || name == "page"):
		hint = "To get the next page, send meta.next as cursor."
	}
	return 0, fault.New(fault.UnknownColumn, "%s has no column %q", q.source.API, short(name)).WithField(short(parameter)).WithHint("%s", hint)
}

func (q *Query) reader(column table.Column) reader {
	return reader{column: column, style: q.style, zone: q.source.Zone}
}

func (q *Query) setFilters() error {
	for _, c := range q.params.conditions {
		at, err := q.find(c.column, c.column)
		if err != nil {
			return err
		}
		f, err := q.reader(q.view.columns[at]).filter(at, c.text)
		if err != nil {
			return err
		}
		q.filters = append(q.filters, f)
	}
	slices.SortStableFunc(q.filters, func(a, b filter) int { return a.column - b.column })
	return nil
}

// eachName goes through the list of columns that select or order has.
func eachName(parameter, list string, use func(item) error) error {
	for n, more := 0, list != ""; more; n++ {
		var name item
		var closed bool
		if name, list, more, closed = nextItem(list); !closed {
			return badParameter(parameter, "a quote in %s is not closed", parameter).WithHint(`Quote a name that has a comma: %s=id,"a,b".`, parameter)
		}
		if n > 2*table.MaxColumns {
			return badParameter(parameter, "%s names too many columns", parameter).WithHint("Name each column once.")
		}
		if err := use(name); err != nil {
			return err
		}
	}
	return nil
}

// findItem forgives the spaces around a name, and a parameter that was meant as a filter gets a hint.
func (q *Query) findItem(name item, parameter, list string) (int, error) {
	if !name.quoted && table.Find(q.view.columns, name.text) < 0 {
		name.text = strings.TrimSpace(name.text)
	}
	at, err := q.find(name.text+name.tail, parameter)
	if hint := filterHint(parameter, list); err != nil && hint != "" {
		return 0, fault.From(err).WithHint("%s", strings.TrimSpace(hint))
	}
	return at, err
}

func (q *Query) setOrder() error {
	return eachName("order", q.params.order, func(name item) error {
		end := &name.tail
		if !name.quoted {
			end = &name.text
		}
		direction := ""
		if dot := strings.LastIndexByte(*end, '.'); dot >= 0 && (name.quoted || table.Find(q.view.columns, name.text) < 0) {
			direction = strings.ToLower(strings.TrimSpace((*end)[dot+1:]))
			if direction == "asc" || direction == "desc" {
				*end = (*end)[:dot]
			} else if first, _, _ := strings.Cut(name.text, "."); table.Find(q.view.columns, first) >= 0 {
				return badParameter("order", "%q is not a direction to order %q in", short(direction), first).
					WithHint("Write %s.asc or %[1]s.desc. NULLs come last both ways.", first)
			}
		}
		at, err := q.findItem(name, "order", q.params.order)
		switch {
		case err != nil:
			return err
		case q.view.united && at == 0:
			q.newest = direction == "desc"
		case !slices.ContainsFunc(q.order, func(t term) bool { return t.column == at }):
			q.order = append(q.order, term{at, direction == "desc"})
		}
		return nil
	})
}

func (q *Query) setShape() error {
	add := func(at int) {
		if !slices.Contains(q.selection, at) {
			q.selection = append(q.selection, at)
		}
	}
	err := eachName("select", q.params.selection, func(name item) error {
		if name == (item{text: "*"}) {
			for at := range q.view.columns {
				add(at)
			}
			return nil
		}
		at, err := q.findItem(name, "select", q.params.selection)
		add(at)
		return err
	})
	if err != nil {
		return err
	}
	if q.selection == nil && q.view.whole != nil && q.params.format == format.JSON && !q.params.intsAsWords {
		q.shape = q.view.whole
		return nil
	}
	columns := q.view.columns
	if q.selection != nil {
		columns = make([]table.Column, len(q.selection))
		for i, at := range q.selection {
			columns[i] = q.view.columns[at]
		}
	}
	q.shape = &shape{columns: columns}
	if q.route != exportRoute {
		q.shape.encoder = format.NewEncoder(q.params.format, columns, q.Options())
	}
	return nil
}
