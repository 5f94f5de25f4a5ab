package read

import (
	"bytes"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/read/readtest"
)

func nextOf(t testing.TB, s *Source, query string) string {
	t.Helper()
	_, page, err := readPage(t, s.Page, query)
	if err != nil || page.Next == "" || url.QueryEscape(page.Next) != page.Next {
		t.Fatalf("%s: the cursor is %q: %v", query, page.Next, err)
	}
	return page.Next
}

func TestACursorKeepsItsVersionOverRebuildAndRestartUntilThatIsCollected(t *testing.T) {
	tb, s := items(t)
	s.CoveredThrough = time.Date(2026, 1, 9, 8, 0, 0, 1, time.UTC)
	query := "select=id,price&order=price.desc&count=true&limit=2"
	query += "&cursor=" + nextOf(t, s, query)

	tb.Layout = cache.Layout{Columns: readtest.Columns("other:text"), Key: []int{0}}
	tb.Publish(tb.Rows("new")...)
	later := sourceOf(tb, tb.Restart())
	later.CoveredThrough = s.CoveredThrough.Add(time.Hour)
	lines, page, err := readPage(t, later.Page, query)
	if got := strings.Join(lines, " "); err != nil || got != "3|5 4|-0" || page.Count != 5 {
		t.Fatalf("got %s, %+v, %v", got, page, err)
	}
	q, err := later.Page(query)
	if err != nil {
		t.Fatal(err)
	}
	if m := q.Meta(time.Now()); m.Version != 1 || !m.CoveredThrough.Equal(s.CoveredThrough) {
		t.Errorf("the page claims %+v", m)
	}
	q.Close()

	if err := tb.Store.Collect(t.Context(), tb.ID, nil, time.Unix(1, 0)); err != nil {
		t.Fatal(err)
	}
	if _, err := later.Page(query); !fault.Is(err, fault.CursorExpired) {
		t.Errorf("after collection: %v", err)
	}
}

func TestACursorServesOnlyItsOwnAPIAndQuery(t *testing.T) {
	tb, s := items(t)
	const query = "id=gt.0&shop=neq.c&order=price&select=id"
	cursor := "&cursor=" + nextOf(t, s, query+"&limit=1&count=true")
	if lines, _, err := readPage(t, s.Page, "select=id&order=price&shop=neq%2Ec&where.id=gt.0&limit=2&format=csv"+cursor); err != nil || !slices.Equal(lines, []string{"3", "1"}) {
		t.Errorf("the same query, spelled otherwise: %v, %v", lines, err)
	}
	refused := func(s *Source, query string, code fault.Code) {
		t.Helper()
		if _, err := s.Page(query); !fault.Is(err, code) || fault.From(err).Details.Field != "cursor" {
			t.Errorf("%s: got %v", query, err)
		}
	}
	for _, other := range []string{query + "&id=lt.9", query + ",tag", query + "&snapshot=all", "id=gt.0&shop=neq.c&order=price.desc&select=id", ""} {
		refused(s, other+cursor, fault.BadRequest)
	}
	for i := len("&cursor="); i < len(cursor); i++ {
		refused(s, query+cursor[:i]+map[bool]string{true: "B", false: "A"}[cursor[i] == 'A']+cursor[i+1:], fault.BadRequest)
	}
	otherAPI, otherServer := sourceOf(tb, s.Version), sourceOf(tb, s.Version)
	otherAPI.API, otherServer.Secret = "other", []byte("other")
	refused(otherAPI, query+cursor, fault.BadRequest)
	refused(otherServer, query+cursor, fault.BadRequest)

	tb.Renew()
	refused(sourceOf(tb, tb.Publish(tb.Rows("b|4")...)), query+cursor, fault.CursorExpired)
}

func TestACursorIsShortWhateverTheRowsAreOrderedBy(t *testing.T) {
	tb := readtest.New(t, cache.Layout{Columns: readtest.Columns("id:integer", "text:text"), Key: []int{0}})
	long := strings.Repeat("x", 100_000)
	s := sourceOf(tb, tb.Publish(tb.Rows("1|"+long+"b", "2|"+long+"a")...))
	if cursor := nextOf(t, s, "order=text&limit=1"); len(cursor) > 100 {
		t.Errorf("the cursor has %d characters", len(cursor))
	}
	if got := readAll(t, s, "order=text&limit=1&select=id"); got != "2 1" {
		t.Errorf("got %s", got)
	}
}

func TestACursorFindsManySnapshotsAgainOrKnowsThatItCannot(t *testing.T) {
	all := make([]Snapshot, 300)
	for i := range all {
		all[i] = Snapshot{ID: uint64(2*i + 1), Version: uint64(i / 2), AsOf: time.Unix(int64(i)*86400, 7).UTC()}
	}
	var sent, received cursor
	sent.setSnapshots(all[:200])
	if data := sent.append(nil); !received.parse(data) || len(data) > 1000 {
		t.Fatalf("a cursor of %d bytes", len(data))
	}
	// The oldest have been dropped, and the newest replaced.
	got, whole := received.snapshots(slices.Concat(all[namedSnapshots:199], all[200:]))
	if diff := cmp.Diff(all[:200], got); !whole || diff != "" {
		t.Error(whole, diff)
	}
	if _, whole := received.snapshots(all[namedSnapshots+1:]); whole {
		t.Error("a lost snapshot was not noticed")
	}
}

// Even a cursor with a true signature, which no client can make, must do no harm.
func FuzzNoCursorIsAnInternalError(f *testing.F) {
	tb, s := items(f)
	s = sourceOf(tb, s.Version, Snapshot{ID: 1, Version: 1, AsOf: time.Unix(1, 0)})
	for _, query := range []string{"order=price.desc", "snapshot=all"} {
		data, _ := cursorEncoding.DecodeString(nextOf(f, s, query+"&limit=1"))
		f.Add(data[:len(data)-signatureBytes], query == "snapshot=all")
	}
	f.Fuzz(func(t *testing.T, data []byte, all bool) {
		p := params{order: "price.desc"}
		if all {
			p = params{Options: Options{Snapshot: allSnapshots}}
		}
		query := fmt.Sprintf("order=%s&snapshot=%s&cursor=", p.order, p.Snapshot)
		if _, err := s.Page(query + cursorEncoding.EncodeToString(append(bytes.Clone(data), make([]byte, signatureBytes)...))); !fault.Is(err, fault.BadRequest) {
			t.Fatalf("without a signature: %v", err)
		}
		var c cursor
		if !c.parse(data) {
			return
		}
		if _, _, err := readPage(t, s.Page, query+s.encodeCursor(&c, p.appendIdentity(nil))); err != nil && !fault.Is(err, fault.CursorExpired) {
			t.Fatal(err)
		}
	})
}
