package refresh

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"tideline/cache"
	"tideline/internal/period"
	"tideline/internal/table"
	"tideline/queries"
)

// tempSpool makes a spool that goes when the run ends.
func (r *run) tempSpool() (*cache.Spool, error) {
	spool, err := r.Store.Spool("", 0)
	if err == nil {
		r.temps = append(r.temps, spool)
	}
	return spool, err
}

// discardTemps frees all the temporary spools but the first few.
func (r *run) discardTemps(keep int) {
	for _, spool := range r.temps[keep:] {
		_ = spool.Discard() // a leftover file is swept at the next start
	}
	r.temps = r.temps[:keep]
}

// readCheck sends one query of a check, and gives all its rows by comparisonKey.
func (r *run) readCheck(ctx context.Context, sql *queries.SQL, window period.Range, also ...period.Range) (*cache.Spool, error) {
	spool, err := r.tempSpool()
	if err != nil {
		return nil, err
	}
	return spool, r.readCheckInto(ctx, spool, sql, window, also)
}

func (r *run) readCheckInto(ctx context.Context, spool *cache.Spool, sql *queries.SQL, window period.Range, also []period.Range) error {
	text, err := r.Plan.RenderCheck(sql, window, also...)
	if err != nil {
		return err
	}
	mark, err := spool.Mark()
	if err != nil {
		return err
	}
	for _, more := range also {
		window = window.Span(more)
	}
	r.report(Progress{Phase: "check"})
	return r.Source.Query(ctx, Query{Purpose: Check, Field: sql.Field, SQL: text, Window: window},
		&checkSink{shape: r.shape, field: sql.Field, spool: spool, mark: mark})
}

// checkSink takes a result as it is. What is wrong with its keys or times is for a fetch to find.
type checkSink struct {
	shape   *Shape
	field   string
	spool   *cache.Spool
	mark    int64
	arrange arranger
	key     []byte
}

func (s *checkSink) Columns(got []table.Column) error {
	wide, from, err := Match(s.shape.Returned(), got, s.field)
	if err != nil {
		return err
	}
	s.arrange = newArranger(wide, got, from, s.shape.numbered)
	return s.spool.Rewind(s.mark)
}

func (s *checkSink) Row(row table.Row) error {
	row = s.arrange.apply(row, 0)
	if len(row) > table.MaxRowBytes || s.shape.hasNullKey(row) {
		return nil
	}
	s.key = s.shape.comparisonKey(s.key[:0], row)
	return s.spool.Add(s.key, row)
}

// comparisonKey is the primary key. A row without one is known by its content,
// with doubles cut to single precision since their last digits vary.
func (s *Shape) comparisonKey(key []byte, row table.Row) []byte {
	if !s.numbered {
		return table.AppendRowKey(key, s.Layout.Columns, s.Layout.Key, row)
	}
	key = binary.BigEndian.AppendUint64(key, s.digest(row, false))
	for i, c := range s.Layout.Columns {
		if c.Type.Kind == table.Double && !s.ignored[i] {
			key = binary.BigEndian.AppendUint32(key, math.Float32bits(float32(row.At(i).Float())))
		}
	}
	return key
}

// fetchedRows gives the run's own result by comparisonKey.
func (r *run) fetchedRows(ctx context.Context) (*cache.Spool, error) {
	if !r.shape.numbered {
		return r.spool, nil
	}
	spool, err := r.tempSpool()
	if err != nil {
		return nil, err
	}
	return spool, eachRow(ctx, r.spool, func(_ []byte, row table.Row) error { return spool.Add(r.shape.comparisonKey(nil, row), row) })
}

// stagedRows gives the rows of a backfill that lie in window or have a key of
// other. It uses the staged version's indexes, so the work follows the window.
func (r *run) stagedRows(ctx context.Context, window period.Range, other *cache.Spool) (*cache.Spool, error) {
	if r.shape.numbered && r.shape.Axis == nil {
		return r.fetchedRows(ctx)
	}
	keys, err := r.tempSpool()
	if err == nil && r.shape.Axis != nil {
		err = r.scanVersion(r.Version, window, false, func(_ time.Time, key []byte, _ bool) (bool, error) { return true, keys.Add(key, nil) })
	}
	if err == nil && !r.shape.numbered {
		err = eachRow(ctx, other, func(key []byte, _ table.Row) error { return keys.Add(key, nil) })
	}
	if err != nil {
		return nil, err
	}
	rows, err := r.tempSpool()
	if err != nil {
		return nil, err
	}
	finder := r.Version.Finder()
	var last []byte
	return rows, eachRow(ctx, keys, func(key []byte, _ table.Row) error {
		if slices.Equal(key, last) {
			return nil
		}
		last = append(last[:0], key...)
		entry, found, err := finder.Get(key)
		if err != nil || !found {
			return err
		}
		return rows.Add(r.shape.comparisonKey(nil, entry.Row), entry.Row)
	})
}
