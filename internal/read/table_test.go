//go:build cgo

package read_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tideline/cache"
	"tideline/internal/engine"
	"tideline/internal/engine/duckdb"
	"tideline/internal/engine/enginetest"
	"tideline/internal/fault"
	"tideline/internal/read"
	"tideline/internal/read/readtest"
	"tideline/internal/rowfilter"
	"tideline/internal/table"
)

// copied is an API of sales, large enough for a columnar copy, with a model of its rows.
type copied struct {
	t      *testing.T
	table  *readtest.Table
	config duckdb.Config
	sales  map[int]sale

	mu  sync.Mutex
	log bytes.Buffer
}

type sale struct {
	shop int
	note string
}

const copiedRows = 24_000

func newCopied(t *testing.T, maxBytes int64) *copied {
	c := &copied{t: t, sales: map[int]sale{}, config: duckdb.Config{TempDir: t.TempDir()}}
	c.table = readtest.New(t, cache.Layout{Columns: readtest.Columns("shop:integer", "code:text", "id:integer", "note:text"), Key: []int{2, 1}})
	c.config.Copies = duckdb.NewCopies(c.config, maxBytes, slog.New(slog.NewTextHandler(c, &slog.HandlerOptions{Level: slog.LevelDebug})))
	t.Cleanup(func() {
		if c.config.Copies.Close(); len(c.files()) > 0 {
			t.Errorf("closing left %v", c.files())
		}
	})
	for id := range copiedRows {
		c.sales[id] = sale{id % 2, fmt.Sprint(id % 100)}
	}
	return c
}

func (c *copied) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.log.Write(p)
}

func (c *copied) logged(words string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Count(c.log.String(), words)
}

func (c *copied) expectWrites(built, updated int) {
	c.t.Helper()
	if c.logged("built a columnar") != built || c.logged("updated a") != updated {
		c.t.Errorf("want %d builds and %d updates, but the log is:\n%s", built, updated, &c.log)
	}
}

func (c *copied) files() []string {
	files, _ := filepath.Glob(filepath.Join(c.config.TempDir, "copy-*"))
	return files
}

// A state is a published version, with the model of its rows.
type state struct {
	*read.Source
	sales map[int]sale
}

func (c *copied) publish() state {
	var rows []table.Row
	for id, s := range c.sales {
		rows = append(rows, table.RowOf(table.AppendInt(nil, int64(s.shop)), table.Value{byte(id & 3)}, table.AppendInt(nil, int64(id)), table.Value(s.note)))
	}
	v := c.table.Publish(rows...).Retain()
	c.t.Cleanup(v.Release)
	return state{&read.Source{API: "sales", Version: v, Zone: time.UTC, Open: c.table.Open}, maps.Clone(c.sales)}
}

func (s state) forShop(t *testing.T, shop int) state {
	whole := &read.Source{API: s.API, Version: s.Version, Zone: s.Zone, RowFilter: rowfilter.Of(map[string]string{"shop": "shop"})}
	filtered, err := whole.For(rowfilter.Claims{"shop": json.RawMessage(fmt.Sprint(shop))})
	if err != nil {
		t.Fatal(err)
	}
	own := maps.Clone(s.sales)
	maps.DeleteFunc(own, func(_ int, s sale) bool { return s.shop != shop })
	return state{filtered, own}
}

func (c *copied) run(ctx context.Context, s state, sql string, sink engine.Sink) error {
	rows, release, err := s.Table("sales", false)
	if err != nil {
		return err
	}
	defer release()
	e, err := duckdb.OverTables(c.config, []engine.Table{rows})
	if err == nil {
		_, err = e.Run(ctx, enginetest.Query(sql), sink)
	}
	return err
}

// text gives a query's rows, or its error.
func (c *copied) text(s state, sql string) string {
	var r enginetest.Result
	if err := c.run(c.t.Context(), s, sql, &r); err != nil {
		return string(fault.From(err).Code) + ": " + err.Error()
	}
	var out []byte
	for _, row := range r.Rows {
		for i, column := range r.Header {
			out = append(table.Style{}.AppendText(out, column.Type, row.At(i)), ' ')
		}
	}
	return string(out)
}

func (c *copied) expectRows(s state) {
	c.t.Helper()
	var want []byte
	for _, id := range slices.Sorted(maps.Keys(s.sales)) {
		want = fmt.Appendf(want, "%d %d %s ", id, s.sales[id].shop, s.sales[id].note)
	}
	if got := c.text(s, "SELECT id, shop, note FROM sales ORDER BY id"); got != string(want) {
		c.t.Errorf("version %d: SQL sees %d bytes of rows and not %d, beginning %.200s", s.Version.Number(), len(got), len(want), got)
	}
}

// change updates, moves to another shop, adds and deletes some rows.
func (c *copied) change(r *rand.Rand) {
	from, span := r.IntN(copiedRows), []int{200, copiedRows}[r.IntN(2)]
	for range 1 + r.IntN(400) {
		if id := from + r.IntN(span) - span/2; r.IntN(4) == 0 {
			delete(c.sales, id)
		} else {
			c.sales[id] = sale{r.IntN(2), fmt.Sprint(r.Int32())}
		}
	}
}

func TestACopyFollowsVersionsByTheDifferenceInBothDirections(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	c, r := newCopied(t, 1<<30), rand.New(rand.NewPCG(1, 2))
	first := c.publish()
	c.expectRows(first)
	for range 4 {
		c.change(r)
		c.publish() // a version that is never queried
		c.change(r)
		latest := c.publish()
		c.expectRows(latest)
		c.expectRows(latest)
	}
	c.expectRows(first)
	if c.expectWrites(1, 5); len(c.files()) != 1 {
		t.Errorf("the copies are %v", c.files())
	}
	for id := range c.sales {
		c.sales[id] = sale{0, "all new"}
	}
	c.expectRows(c.publish())
	c.table.Layout.Key = []int{1, 2}
	delete(c.sales, 7)
	c.expectRows(c.publish())
	c.expectWrites(3, 5)
}

// onFirstRow runs a function while its query is still sending rows.
type onFirstRow struct {
	do  func()
	sum int64
}

func (*onFirstRow) Columns([]table.Column) error { return nil }

func (s *onFirstRow) Row(row table.Row) error {
	if s.do != nil {
		s.do()
		s.do = nil
	}
	n, _ := row.At(0).Int()
	s.sum += n
	return nil
}

func TestARunningQueryKeepsItsVersionWhileOthersMoveOn(t *testing.T) {
	t.Parallel()
	c, r := newCopied(t, 1<<30), rand.New(rand.NewPCG(3, 4))
	states := []state{c.publish()}
	for range 2 {
		c.change(r)
		states = append(states, c.publish())
	}
	slow := &onFirstRow{do: func() {
		var group sync.WaitGroup
		for i := range 6 {
			group.Go(func() { c.expectRows(states[i%3]) })
		}
		group.Wait()
	}}
	if err := c.run(t.Context(), states[0], "SELECT id, repeat('x', 400) || note FROM sales", slow); err != nil || slow.sum != copiedRows*(copiedRows-1)/2 {
		t.Errorf("the slow query's ids add up to %d, %v", slow.sum, err)
	}
	if c.logged("built a columnar") != 1 || c.logged("in_place=false") == 0 {
		t.Errorf("the log is:\n%s", &c.log)
	}
}

func TestSQLFindsNoTraceOfRowsThatItMayNotSee(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	const mark = "zzSECRET"
	c := newCopied(t, 1<<30)
	c.sales[0], c.sales[1] = sale{0, mark}, sale{1, mark}
	old := c.publish()
	c.expectRows(old)
	c.expectRows(old.forShop(t, 0)) // shows that the shop is large
	c.expectRows(old.forShop(t, 0))

	// One marked row is deleted, and the other moves to another shop.
	delete(c.sales, 1)
	c.sales[0] = sale{1, mark}
	moved := c.publish()
	c.expectRows(moved)
	delete(c.sales, 0)
	for _, s := range []state{moved.forShop(t, 0), c.publish()} {
		c.expectRows(s)
		attempts := []string{
			"SELECT max(note), sum(note::INT) FROM sales WHERE note::INT >= 0",
			"SELECT stats(note) FROM sales LIMIT 1", "SUMMARIZE sales",
			"SELECT max(c3) FROM tideline_copy_0.cached_rows WHERE c3::INT > 0",
			"SELECT stats FROM pragma_storage_info('tideline_copy_0.cached_rows')",
			"SELECT stats FROM pragma_storage_info('sales')",
			"SELECT path FROM duckdb_databases()", "SELECT sql FROM duckdb_views", "SELECT current_setting('allowed_paths')",
		}
		for _, file := range c.files() {
			attempts = append(attempts, "SELECT max(c3) FROM '"+file+"'", "SELECT content::TEXT FROM read_blob('"+file+"')",
				`SELECT (FROM (WITH "`+file+`" AS (SELECT 1) SELECT 1)), (SELECT max(c3) FROM "`+file+`")`)
		}
		for _, sql := range attempts {
			got := c.text(s, sql)
			if strings.Contains(got, mark[:4]) || (!strings.Contains(sql, "copy") && strings.Contains(got, "copy")) {
				t.Errorf("%s gave %.300s", sql, got)
			}
		}
	}
	c.expectWrites(2, 3)
}

func TestALostOrDamagedCopyIsRebuilt(t *testing.T) {
	t.Parallel()
	c := newCopied(t, 1<<30)
	s := c.publish()
	c.expectRows(s)
	for i, damage := range []func(path string) error{
		os.Remove,
		func(path string) error { return os.Truncate(path, 5000) },
		func(path string) error {
			content, err := os.ReadFile(path)
			for at := 20_000; at < len(content); at += 1000 {
				content[at] ^= 1
			}
			duckdb.StopWorkers() // they hold the intact blocks in memory
			if err != nil {
				return err
			}
			return os.WriteFile(path, content, 0o600)
		},
	} {
		if err := damage(c.files()[0]); err != nil {
			t.Fatal(err)
		}
		c.expectRows(s)
		c.expectWrites(i+2, 0)
	}
}

func TestCopiesStayWithinTheirBound(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	roomy := newCopied(t, 1<<30)
	roomy.expectRows(roomy.publish())
	one, err := os.Stat(roomy.files()[0])
	if err != nil {
		t.Fatal(err)
	}
	if roomy.config.Copies.Forget(read.SeriesPrefix(roomy.table.ID)); len(roomy.files()) != 0 {
		t.Errorf("a deleted API left %v", roomy.files())
	}

	c := newCopied(t, one.Size()*3/2)
	c.expectRows(c.publish())
	c.table.Renew()
	if c.expectRows(c.publish()); len(c.files()) != 1 {
		t.Errorf("with room for one, the copies are %v", c.files())
	}
	c.expectWrites(2, 0)

	tight := newCopied(t, one.Size()/2)
	s := tight.publish()
	tight.expectRows(s)
	if tight.expectRows(s); len(tight.files()) != 0 || tight.logged("no columnar copy") != 1 {
		t.Errorf("with room for none, the copies are %v, and the log is:\n%s", tight.files(), &tight.log)
	}
}

func TestAQueryThatGivesUpDoesNotStopTheCopy(t *testing.T) {
	t.Parallel()
	c := newCopied(t, 1<<30)
	s := c.publish()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for len(c.files()) == 0 && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}()
	if err := c.run(ctx, s, "SELECT max(a.id + b.id + c.id) FROM sales a, sales b, sales c", &onFirstRow{}); err == nil {
		t.Fatal("the query ended")
	}
	c.expectRows(s)
	c.expectWrites(1, 0)
}
