// Package readtest publishes rows in a real cache, for the tests of what reads them.
package readtest

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"tideline/cache"
	"tideline/internal/table"
)

// Table is a table in a store of its own.
type Table struct {
	Store  *cache.Store
	ID     cache.TableID
	Layout cache.Layout // of the next version

	t       testing.TB
	dir     string
	latest  *cache.Version
	entries map[string]cache.Entry
}

// New makes a table with no version.
func New(t testing.TB, layout cache.Layout) *Table {
	t.Helper()
	tb := &Table{t: t, dir: t.TempDir(), Layout: layout}
	tb.open()
	t.Cleanup(func() { tb.check(tb.Store.Close()) })
	tb.Renew()
	return tb
}

func (tb *Table) check(err error) {
	tb.t.Helper()
	if err != nil {
		tb.t.Fatal(err)
	}
}

func (tb *Table) open() {
	var err error
	tb.Store, err = cache.Open(tb.dir, cache.Options{})
	tb.check(err)
}

// Renew goes on to another table in the same store, as when an API is deleted and made again.
func (tb *Table) Renew() {
	var err error
	tb.ID, err = tb.Store.NewTable()
	tb.check(err)
	tb.latest, tb.entries = nil, nil
}

// Restart closes the store and opens it again, and gives the latest version.
func (tb *Table) Restart() *cache.Version {
	tb.check(tb.Store.Close())
	tb.open()
	var err error
	tb.latest, err = tb.Open(tb.latest.Number())
	tb.check(err)
	return tb.latest
}

// Open pins a version.
func (tb *Table) Open(number uint64) (*cache.Version, error) { return tb.Store.Version(tb.ID, number) }

// Publish makes a version with just these rows, of which the last with a key wins.
// The version before keeps what it can, and its rows that are gone are hidden or
// deleted by turns. The version is pinned until the next.
func (tb *Table) Publish(rows ...table.Row) *cache.Version {
	tb.t.Helper()
	base, was := tb.latest, tb.entries
	if base == nil || !table.SameColumns(base.Layout().Columns, tb.Layout.Columns) || !slices.Equal(base.Layout().Key, tb.Layout.Key) {
		base, was = nil, nil
	}
	now := map[string]cache.Entry{}
	for key, e := range was {
		now[key] = cache.Entry{Row: e.Row, Hidden: true}
	}
	for _, r := range rows {
		now[string(table.AppendRowKey(nil, tb.Layout.Columns, tb.Layout.Key, r))] = cache.Entry{Row: r}
	}
	staging, err := tb.Store.Stage(tb.ID, base, tb.Layout)
	tb.check(err)
	defer staging.Close()
	for i, key := range slices.Sorted(maps.Keys(now)) {
		old, existed := was[key]
		switch e := now[key]; {
		case !existed:
			err = staging.Put([]byte(key), e, nil)
		case e.Hidden && i%2 == 0:
			delete(now, key)
			err = staging.Delete([]byte(key), old)
		case e.Hidden != old.Hidden || !bytes.Equal(e.Row, old.Row):
			err = staging.Put([]byte(key), e, &old)
		}
		tb.check(err)
	}
	v, err := staging.Finish(tb.t.Context())
	tb.check(err)
	tb.check(tb.Store.Update(func(tx *cache.Tx) error {
		tx.Publish(staging, time.Unix(0, 0))
		return nil
	}))
	if v.Retain(); tb.latest != nil {
		tb.latest.Release()
	}
	tb.latest, tb.entries = v, now
	return v
}

// Rows reads lines of cells that are separated by bars. The cell NULL is NULL.
func (tb *Table) Rows(lines ...string) []table.Row {
	tb.t.Helper()
	rows := make([]table.Row, len(lines))
	for n, line := range lines {
		for i, cell := range strings.Split(line, "|") {
			var v table.Value
			if cell != "NULL" {
				var err error
				v, err = table.Style{}.Parse(tb.Layout.Columns[i].Type, cell, time.UTC)
				tb.check(err)
			}
			rows[n] = rows[n].Append(v)
		}
	}
	return rows
}

// Columns reads definitions such as "id:integer".
func Columns(definitions ...string) []table.Column {
	columns := make([]table.Column, len(definitions))
	for i, d := range definitions {
		name, kind, _ := strings.Cut(d, ":")
		columns[i] = table.Column{Name: name, Type: table.Type{Kind: table.Kind(kind)}}
	}
	return columns
}
