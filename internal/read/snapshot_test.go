package read

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/read/readtest"
	"tideline/internal/table"
)

// loads publishes each list of rows as a snapshot, the first at 23:30 UTC on 1 January and then daily.
func loads(tb *readtest.Table, before []Snapshot, loads ...[]string) *Source {
	snapshots := slices.Clone(before)
	var v *cache.Version
	for _, lines := range loads {
		n := len(snapshots) + 1
		v = tb.Publish(tb.Rows(lines...)...)
		snapshots = append(snapshots, Snapshot{ID: uint64(n), Version: v.Number(), AsOf: time.Date(2026, 1, n, 23, 30, 0, 0, time.UTC)})
	}
	return sourceOf(tb, v, snapshots...)
}

func stock(t *testing.T) (*readtest.Table, *Source) {
	tb := readtest.New(t, cache.Layout{Columns: readtest.Columns("sku:text", "qty:integer"), Key: []int{0}})
	return tb, loads(tb, nil, []string{"a|1"}, []string{"a|2", "b|5"}, []string{"a|3", "b|9"})
}

func TestSnapshotsAreChosenByIDByDateInTheZoneOrAllAtOnce(t *testing.T) {
	_, s := stock(t)
	s.Zone = time.FixedZone("east", 3600)
	for query, want := range map[string]string{
		"":                              "3 9",
		"snapshot=2":                    "2 5",
		"snapshot=2026-01-02":           "1",
		"snapshot=2030-01-01":           "3 9",
		"snapshot=2026-01-02T23:30:00Z": "2 5",
		"snapshot=all":                  "1 2 5 3 9",
		"snapshot=all&order=qty.desc":   "1 5 2 9 3",
		"snapshot=all&order=_snapshot.desc&_snapshot=gte.2026-01-03": "3 9 2 5",
	} {
		if got := readAll(t, s, "select=qty&limit=1&"+query); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	for _, query := range []string{"snapshot=4", "snapshot=2026-01-01"} {
		if _, err := s.Page(query); !fault.Is(err, fault.NotFound) {
			t.Errorf("%s: got %v", query, err)
		}
	}
}

func TestPagesOfAllSnapshotsDoNotSeeOneDroppedOrAdded(t *testing.T) {
	tb, s := stock(t)
	const query = "snapshot=all&select=qty&order=_snapshot.desc&count=true"
	cursor := nextOf(t, s, query+"&limit=1")
	later := loads(tb, s.Snapshots, []string{"a|4"})
	later.Snapshots = later.Snapshots[1:]
	lines, page, err := readPage(t, later.Page, query+"&cursor="+cursor)
	if got := strings.Join(lines, " "); err != nil || got != "9 2 5 1" || page.Count != 5 {
		t.Errorf("got %s, %+v, %v", got, page, err)
	}
}

func TestSnapshotsFromBeforeARebuildKeepAllTheirValues(t *testing.T) {
	tb := readtest.New(t, cache.Layout{Columns: readtest.Columns("id:integer", "gone:date", "qty:integer"), Key: []int{0}})
	s := loads(tb, nil, []string{"9|2025-01-01|1", "10|NULL|2"})
	tb.Layout = cache.Layout{Columns: readtest.Columns("QTY:integer", "id:text", "_snapshot:boolean"), Key: []int{1}}
	s = loads(tb, s.Snapshots, []string{"3|x|true"})
	for query, want := range map[string]string{
		"snapshot=1":                      "9|2025-01-01|1 10|NULL|2",
		"snapshot=all&select=qty&id=lt.9": "2",
		"snapshot=all": "2026-01-01T23:30:00Z|2|10|NULL|NULL 2026-01-01T23:30:00Z|1|9|NULL|2025-01-01 " +
			"2026-01-02T23:30:00Z|3|x|true|NULL",
	} {
		if got := readAll(t, s, "limit=1&"+query); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	all, release, err := s.Table("t", true)
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	if got := strings.Join(table.Names(all.Columns), " "); got != "_snapshot QTY id _snapshot_ gone" {
		t.Errorf("the columns are %s", got)
	}
}

func TestATableKeepsItsVersionsUntilItIsReleased(t *testing.T) {
	tb, s := stock(t)
	all, release, err := s.Table("t", true)
	if err != nil {
		t.Fatal(err)
	}
	tb.Publish()
	collect := func() {
		if err := tb.Store.Collect(t.Context(), tb.ID, nil, time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		collect()
		rows := 0
		if err := all.Rows(t.Context(), func(table.Row) error { rows++; return nil }); err != nil || rows != 5 {
			t.Fatalf("%d rows, %v", rows, err)
		}
	}
	release()
	collect()
	for _, k := range s.Snapshots {
		if _, err := tb.Open(k.Version); err == nil {
			t.Errorf("version %d is still pinned", k.Version)
		}
	}
}
