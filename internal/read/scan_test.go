package read

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/read/readtest"
	"tideline/internal/table"
)

// sales has 60 days of 1,000 accounts, an index on (status, fee), one on name, and one of keys alone on fee.
func sales(t *testing.T) *Source {
	tb := readtest.New(t, cache.Layout{
		Columns: readtest.Columns("day:integer", "account:integer", "status:text", "fee:integer", "name:text", "a note:integer"),
		Key:     []int{0, 1},
		Indexes: []cache.Index{{Columns: []int{2, 3}, Covering: true}, {Columns: []int{4}, Covering: true}, {Columns: []int{3}}},
	})
	lines := make([]string, 60_000)
	for i := range lines {
		lines[i] = fmt.Sprintf("%d|%d|s%d|%d|n%05d|%d", i/1000, i%1000, i%3, i*7919%6000, i*7919%60_000, i)
	}
	return sourceOf(tb, tb.Publish(tb.Rows(lines...)...))
}

func TestLargeTables(t *testing.T) {
	s := sales(t)

	t.Run("a page on the key or an index reads only near its rows", func(t *testing.T) {
		for query, most := range map[string]int{
			"":                                    11,
			"order=day.desc":                      11,
			"order=day.desc,account.desc":         11,
			"order=day,account.desc":              11,
			"day=eq.30&account=gt.500":            11,
			"day=gte.50&order=day.desc":           11,
			"day=in.(3,40,59)":                    20,
			"day=in.(3,40,59)&order=day.desc":     20,
			"day=in.(3,40)&order=account.desc":    30,
			"order=name.desc":                     11,
			"order=fee.desc":                      11,
			"order=fee.nullsfirst":                11,
			"order=name.desc.nullsfirst":          11,
			"_or=(day.eq.3,day.in.(40,59))":       20,
			"_and=(day.eq.30,account.gt.500)":     11,
			"status=eq.s1&order=fee.desc":         11,
			"status=in.(s1,s2)&order=fee":         30,
			"order=status.desc,fee":               11,
			"name=like.n5999*&limit=3":            10,
			"name=gte.n59950":                     200, // narrow: sorted
			"name=gte.n01000":                     20,  // wide: read by key
			"status=eq.s2":                        40,
			"fee=in.(7,8,9)":                      30,
			"order=day.desc,a+note.desc":          1100,
			"day=eq.7&a+note=gte.7980&order=name": 2500,
		} {
			if !strings.Contains(query, "limit") {
				query += "&limit=10"
			}
			for _, cursor := range []string{"", nextOf(t, s, query)} {
				q, err := s.Page(query + "&cursor=" + cursor)
				if err != nil {
					t.Fatal(err)
				}
				p := new(pager)
				if _, err := p.fill(t.Context(), q); err != nil || p.entries > most || p.taken == 0 {
					t.Errorf("%s: %d entries read for %d rows, want %d at most: %v", query, p.entries, p.taken, most, err)
				}
			}
		}
	})

	t.Run("a long scan loses and repeats no row", func(t *testing.T) {
		for _, order := range []string{"day", "day.desc,account.desc"} {
			_, page, err := readPage(t, s.Page, "a+note=not.in.(1,59998)&count=true&order="+order)
			if err != nil || page.Count != 59_998 {
				t.Errorf("counted %d: %v", page.Count, err)
			}
			lines, _, _ := readPage(t, s.Page, "select=a+note&a+note=in.(0,9998,9999,10000,10001,49998,49999,50000,50001,59999)&order="+order)
			if len(slices.Compact(slices.Clone(lines))) != 10 || len(lines) != 10 {
				t.Errorf("order=%s gave %v", order, lines)
			}
		}
	})

	t.Run("a search that takes too long names the index to add", func(t *testing.T) {
		hurried := &Source{API: s.API, Version: s.Version, Zone: s.Zone, ScanLimit: -1}
		for query, hint := range map[string]string{
			"a+note=eq.-1":                   `indexes: [["a note"]]`,
			"account=lt.0":                   `indexes: [[account]]`,
			"status=eq.s1&order=a+note.desc": `indexes: [[status, "a note"]]`,
			"name=like.*x":                   "/export",
			"day=gte.0&count=true":           "count=true",
		} {
			if _, _, err := readPage(t, hurried.Page, query); !fault.Is(err, fault.Timeout) || !strings.Contains(fault.From(err).Hint, hint) {
				t.Errorf("%s: got %v", query, err)
			}
		}
		if lines, _, err := readPage(t, hurried.Export, "a+note=eq.59999"); err != nil || len(lines) != 1 {
			t.Errorf("an export has no time limit, but gave %v, %v", lines, err)
		}
	})

	t.Run("an export in an order with no index reads each row once", func(t *testing.T) {
		for _, limit := range []int{0, 20_000} {
			q, err := s.ExportOf(Request{Order: []Order{{Column: "a note", Descending: true}}, Options: Options{Limit: limit}})
			if err != nil {
				t.Fatal(err)
			}
			want := int64(60_000)
			p := &pager{yield: func(row table.Row) error {
				want--
				if got, _ := row.At(5).Int(); got != want {
					return fmt.Errorf("got %d, want %d", got, want)
				}
				return nil
			}}
			if _, err := p.fill(t.Context(), q); err != nil || p.entries != 60_000 || p.taken != cmp.Or(limit, 60_000) {
				t.Errorf("%d entries read for %d rows: %v", p.entries, p.taken, err)
			}
		}
	})

	t.Run("a page that outgrows its memory says how much would do", func(t *testing.T) {
		for _, query := range []string{"limit=10000", "limit=10000&format=csv", "limit=10000&order=a+note.desc"} {
			q, err := s.Page(query)
			if err != nil {
				t.Fatal(err)
			}
			want, _, _ := q.AppendPage(t.Context(), nil, false)
			q.LimitMemory(64 << 10)
			partial, _, err := q.AppendPage(t.Context(), nil, false)
			needs, ok := errors.AsType[*NeedsMemoryError](err)
			if !ok || len(partial) > 65<<10 {
				t.Fatalf("%s: %d bytes, %v", query, len(partial), err)
			}
			q.LimitMemory(needs.Bytes)
			if got, _, err := q.AppendPage(t.Context(), nil, false); err != nil || !bytes.Equal(got, want) || needs.Bytes > 10*len(want) {
				t.Errorf("%s: with %d bytes, for a page of %d: %v", query, needs.Bytes, len(want), err)
			}
		}
	})

	t.Run("a search stops when its client leaves", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		q, err := s.Export("a+note=lt.0")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := q.Read(ctx, func(table.Row) error { return nil }); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestWideRowsAreSortedAndPagedInBoundedBytes(t *testing.T) {
	const count, size = 40, 1 << 20
	tb := readtest.New(t, cache.Layout{Columns: readtest.Columns("id:integer", "rank:integer", "text:text"), Key: []int{0}})
	rows, ranks := make([]table.Row, count), make([]string, count)
	for i := range rows {
		rank := int64(i * 7 % count)
		// Small rows among the large must not slip in past one that was turned away.
		rows[i] = table.RowOf(table.AppendInt(nil, int64(i)), table.AppendInt(nil, rank), bytes.Repeat([]byte("x"), 1+min(i%4, 1)*size))
		ranks[i] = strconv.Itoa(i)
	}
	s := sourceOf(tb, tb.Publish(rows...))
	if got := readAll(t, s, "order=rank&select=rank"); got != strings.Join(ranks, " ") {
		t.Errorf("got %s", got)
	}
	for _, query := range []string{"order=rank&select=rank", "order=rank&select=rank&limit=100"} {
		if got, _, err := readPage(t, s.Export, query); err != nil || !slices.Equal(got, ranks) {
			t.Errorf("%s exported %v, %v", query, got, err)
		}
	}
	q, err := s.Page("order=rank")
	if err != nil {
		t.Fatal(err)
	}
	p := new(pager)
	page, err := p.fill(t.Context(), q)
	if err != nil || page.Next == "" || len(p.body) > pageBytes+2*size || p.top.bytes > sortBytes {
		t.Errorf("a page of %d bytes, sorted in %d, before %q: %v", len(p.body), p.top.bytes, page.Next, err)
	}
}

func TestARowThatIsFilteredOutDoesNotEndASort(t *testing.T) {
	tb := readtest.New(t, cache.Layout{Columns: readtest.Columns("day:integer", "id:integer", "kind:text", "rank:integer"), Key: []int{0, 1}})
	s := sourceOf(tb, tb.Publish(tb.Rows("1|1|a|9", "1|2|a|8", "1|3|a|7", "1|4|z|0", "1|5|a|1")...))
	if got := readAll(t, s, "kind=eq.a&order=day,kind,rank&select=id&limit=1"); got != "5 3 2 1" {
		t.Errorf("got %s", got)
	}
}

func TestAPageIsTheSameOnceItsRowsAreKeptAsJSON(t *testing.T) {
	s := sales(t)
	body := func(query string) string {
		q, err := s.Page(query)
		if err != nil {
			t.Fatal(err)
		}
		defer q.Close()
		text, _, err := q.AppendPage(t.Context(), nil, false)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	queries := []string{
		"limit=1", "limit=2", "limit=10000", "day=eq.3&limit=999", "day=eq.3&limit=1000", "day=eq.3&limit=1001&count=true",
		"day=eq.3&account=lt.7", "day=eq.3&status=eq.s1", "day=lte.3&order=day.desc&limit=1500", "order=day.desc,account.desc",
		"status=eq.s1&order=fee&limit=700", "status=eq.s1&order=fee.desc&limit=700", "order=fee&limit=300", "day=eq.99",
	}
	for _, query := range queries {
		for round := range 8 {
			// A selection of columns is always written row by row.
			want, _, _ := strings.Cut(body(query+"&select=*"), `"next":"`)
			if got, _, _ := strings.Cut(body(query), `"next":"`); got != want {
				t.Fatalf("%s, in round %d:\n got %.300s\nwant %.300s", query, round, got, want)
			}
		}
	}
}
