package read

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math"
	"strconv"
	"strings"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/format"
	"tideline/internal/table"
)

// pageBytes is the size at which a page ends before its limit.
const pageBytes = 16 << 20

// Page is what is known of a page besides its rows.
type Page struct {
	Next    string // the cursor of the next page; empty on the last
	Counted bool   // count=true was asked
	Count   int64  // of the rows on all pages
}

// A pager is the sink of a page or an export. It writes rows to body, or else gives them to yield.
type pager struct {
	scan
	yield func(table.Row) error
	body  []byte

	limit        int // of a page
	taken, bytes int
	last         cursor // its key is set only once the page is full
	more         bool
}

func (p *pager) take(it *cache.Iter, key []byte, row table.Row) error {
	q := p.query
	if p.last.key != nil {
		p.more = true
		return errEnough
	}
	if p.yield != nil {
		row = p.rows.project(q.selection, row)
		if err := p.yield(row); err != nil {
			return err
		}
		p.bytes += len(row)
	} else {
		if it == nil {
			p.body = q.shape.encoder.AppendRow(p.body, p.rows.project(q.selection, row))
			if q.Format() == format.JSON {
				p.body = append(p.body, ',')
			}
		} else if rendered := it.Rendered(q.shape.renderer); rendered != nil {
			p.body = append(p.body, rendered...)
		} else {
			return it.Err()
		}
		p.bytes = len(p.body)
		if err := p.checkMemory(); err != nil {
			return err
		}
	}
	p.taken++
	if q.route == pageRoute && (p.taken == p.limit || p.bytes >= pageBytes) {
		if it != nil {
			key = it.PrimaryKey()
		}
		p.last.key, p.last.snapshot = append([]byte{}, key...), p.layout.snapshot.ID
	}
	return nil
}

// copyRendered stops before a page's last row, because take must record the cursor.
func (p *pager) copyRendered(it *cache.Iter) (rows int) {
	if p.last.key != nil {
		return 0
	}
	rendered, rows := it.Skim(p.query.shape.renderer, p.limit-p.taken-1, min(pageBytes, cmp.Or(p.query.memoryLimit, pageBytes))-len(p.body))
	p.body, p.taken = append(p.body, rendered...), p.taken+rows
	return rows
}

func (p *pager) fill(ctx context.Context, q *Query) (page Page, err error) {
	p.limit = cmp.Or(q.options.Limit, DefaultLimit)
	p.scan = scan{ctx: ctx, query: q, sink: p, wanted: p.limit + 1} // one more shows that there is a next page
	p.rendering = p.yield == nil && q.shape.renderer != nil
	if q.route == exportRoute {
		p.wanted, p.bulk = cmp.Or(q.options.Limit, math.MaxInt), true
	}
	if err := p.run(); err != nil {
		return page, err
	}
	if p.more {
		c := &p.last
		c.table, c.version = q.source.tableID(), q.stamp.version
		c.refreshedAt, c.coveredThrough = q.stamp.refreshedAt, q.stamp.coveredThrough
		if q.view.united {
			all := make([]Snapshot, len(q.view.layouts))
			for i, l := range q.view.layouts {
				all[i] = l.snapshot
			}
			c.setSnapshots(all)
		}
		page.Next = q.origin.encodeCursor(c, q.identity)
	}
	page.Counted = q.options.Count
	if page.Counted {
		page.Count = int64(p.taken)
		if p.more || q.cursor != nil {
			page.Count, err = p.countRows()
		}
	}
	return page, err
}

// Read gives yield the rows of a page or an export, whose memory is reused after
// each call. It may be called again, and gives the same rows.
func (q *Query) Read(ctx context.Context, yield func(table.Row) error) (Page, error) {
	p := &pager{yield: yield}
	return p.fill(ctx, q)
}

// WriteExport writes the rows of a query from Source.Export as a file in its format.
func (q *Query) WriteExport(ctx context.Context, w io.Writer) error {
	rowsOf := func(q *Query) format.Rows {
		return func(yield func(table.Row) error) error {
			_, err := q.Read(ctx, yield)
			return err
		}
	}
	if q.Format() != format.Parquet {
		return format.Write(w, q.Format(), q.Columns(), q.Options(), rowsOf(q))
	}
	unsorted := *q
	if q.options.Limit == 0 { // with a limit, the order decides which rows there are
		unsorted.order = nil
	}
	return format.WriteParquet(w, q.Columns(), q.Options().Style, rowsOf(&unsorted), rowsOf(q))
}

// AppendPage adds the whole body of the reply to a query from Source.Page.
func (q *Query) AppendPage(ctx context.Context, dst []byte, stale bool) ([]byte, Page, error) {
	enveloped := q.Format() == format.JSON
	p := &pager{body: q.shape.encoder.AppendHeader(dst)}
	if enveloped {
		p.body = append(p.body, `{"data":[`...)
	}
	page, err := p.fill(ctx, q)
	dst = p.body
	if err != nil || !enveloped {
		return dst, page, err
	}
	dst = q.appendMeta(append(withoutComma(dst), ']'), stale)
	if page.Counted {
		dst = strconv.AppendInt(append(dst, `,"count":`...), page.Count, 10)
	}
	if page.Next == "" {
		return append(dst, `,"next":null}}`+"\n"...), page, nil
	}
	return append(append(append(dst, `,"next":"`...), page.Next...), `"}}`+"\n"...), page, nil
}

// AppendRow adds the whole body of the reply to a query from Source.Row. The key has a text for each of its columns.
func (q *Query) AppendRow(dst []byte, key []string, stale bool) ([]byte, error) {
	if q.view.united {
		return dst, badParameter("snapshot", "one row cannot come from all snapshots").
			WithHint("Ask for /rows?snapshot=all, with an eq filter on each column of the key.")
	}
	l := q.view.layouts[0]
	if len(key) != len(l.key) {
		e := fault.New(fault.BadRequest, "the key of %s has %d column(s), but the path gives %d", q.source.API, len(l.key), len(key)).WithField("key")
		for _, at := range l.key {
			e.Details.Fields = append(e.Details.Fields, l.columns[at].Name)
		}
		return dst, e.WithHint("Ask for /rows/%s, with any slash in a value written as %%2F.", q.keyPattern(l))
	}
	var buffer [64]byte
	encoded := buffer[:0]
	for i, at := range l.key {
		v, err := q.parseValue(l.columns[at], key[i])
		if err != nil {
			return dst, err
		}
		encoded = table.AppendKey(encoded, l.columns[at].Type, v)
	}
	enveloped := q.Format() == format.JSON
	dst = q.shape.encoder.AppendHeader(dst)
	if enveloped {
		dst = append(dst, `{"data":`...)
	}
	dst, found, err := q.appendByKey(dst, l.version, encoded)
	switch {
	case err != nil:
		return dst, err
	case !found:
		return dst, fault.New(fault.NotFound, "%s has no row with the key %q", q.source.API, short(strings.Join(key, "/"))).
			WithHint("The path is /rows/%s.", q.keyPattern(l))
	case enveloped:
		dst = append(q.appendMeta(withoutComma(dst), stale), "}}\n"...)
	}
	return dst, nil
}

// withoutComma drops the comma that follows the last row of JSON.
func withoutComma(body []byte) []byte { return bytes.TrimSuffix(body, []byte{','}) }

func (q *Query) appendByKey(dst []byte, v *cache.Version, key []byte) (out []byte, found bool, err error) {
	if q.shape.renderer != nil && len(q.filters) == 0 {
		return v.AppendRendered(dst, key, q.shape.renderer)
	}
	entry, found, err := v.Get(key)
	if err != nil || !found || entry.Hidden || !passes(q.filters, entry.Row) {
		return dst, false, err
	}
	var rows rowMaker
	return q.shape.encoder.AppendRow(dst, rows.project(q.selection, entry.Row)), true, nil
}

func (q *Query) keyPattern(l *layout) string {
	names := make([]string, len(l.key))
	for i, at := range l.key {
		names[i] = "{" + l.columns[at].Name + "}"
	}
	return strings.Join(names, "/")
}

// appendMeta adds the envelope's meta, and leaves it open.
func (q *Query) appendMeta(dst []byte, stale bool) []byte {
	m := q.source.meta(q.stamp, stale)
	if q.shape.meta == nil {
		return m.appendVarying(m.appendFixed(dst, q.shape.columns))
	}
	return m.appendVarying(append(dst, q.shape.meta...))
}
