package main

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"tideline/internal/engine/duckdb"
	"tideline/internal/table"
)

// events is the table of every measure: rows of about 100 bytes as CSV, whose time grows with their number.
type events struct {
	rows int
	// clustered keys grow with time too. Otherwise they are random.
	clustered bool
}

const (
	rowsADay = 5000
	// windowRows are those of a refresh, which reads two days.
	windowRows = 2 * rowsADay
	accounts   = 5000
	firstKey   = 1e15 // so that every key has 16 digits
	keyMask    = 1<<52 - 1
	day        = 24 * time.Hour
)

var (
	// historyEnd is where a table's first rows end, whatever their number.
	historyEnd = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	statuses   = []string{"paid", "pending", "refunded", "failed"}

	eventColumns = []table.Column{
		{Name: "id", Type: table.Type{Kind: table.Integer}},
		{Name: "seen_at", Type: table.Type{Kind: table.Timestamp, Fraction: 6}},
		{Name: "account", Type: table.Type{Kind: table.Integer}},
		{Name: "amount", Type: table.DecimalOf(12, 2)},
		{Name: "status", Type: table.Type{Kind: table.Text}},
		{Name: "digest", Type: table.Type{Kind: table.Text}},
		{Name: "note", Type: table.Type{Kind: table.Text}},
	}
)

// eventSchema is the same columns for PostgreSQL, DuckDB and SQLite.
const eventSchema = "id bigint, seen_at timestamp, account integer, amount decimal(12,2), status text, digest text, note text"

func (e events) keys() string {
	if e.clustered {
		return "clustered keys"
	}
	return "scattered keys"
}

// murmur is MurmurHash2 of one number. pgbench has it too, and so can name the same keys.
func murmur(n int, seed uint64) uint64 {
	const m, r = 0xc6a4a7935bd1e995, 47
	k := uint64(n) * m
	h := (seed ^ (8 * m % (1 << 64)) ^ (k^k>>r)*m) * m
	h = (h ^ h>>r) * m
	return h ^ h>>r
}

func (e events) key(n int) int64 {
	if e.clustered {
		return firstKey + int64(n)
	}
	return firstKey + int64(murmur(n, 1)&keyMask)
}

type event struct {
	id, account, cents int64
	seenAt             time.Time
	status, note       string
	digest             [32]byte
}

// A batch is the rows with numbers from from up to to. Each edition gives them other amounts.
type batch struct {
	events
	from, to int
	edition  int
	// gaps leaves out one row in a hundred of the first day.
	gaps bool
	// revisits gives the first day's rows the keys of old ones that no refresh has touched.
	revisits bool
}

func (e events) all() batch { return batch{events: e, to: e.rows} }

// window is the two days that end a number of days after the history does.
func (e events) window(days, edition int) batch {
	to := e.rows + days*rowsADay
	return batch{events: e, from: to - windowRows, to: to, edition: edition}
}

// lastDay is the start of the day of the batch's newest rows.
func (b batch) lastDay() time.Time {
	return historyEnd.Add(time.Duration((b.to-b.rows)/rowsADay-1) * day)
}

// each gives the rows in an order that follows neither key nor time.
func (b batch) each(yield func(*event)) {
	const stride = 2654435761 // a prime, so it reaches every row once
	var v event
	var random [16]byte
	for i := range b.to - b.from {
		n := b.from + i*stride%(b.to-b.from)
		if b.gaps && n < b.from+rowsADay && n%100 == 0 {
			continue
		}
		mixed, keyed := murmur(n, 2), n
		if b.revisits && n < b.from+rowsADay {
			keyed = n - b.from + b.edition*rowsADay
		}
		v.id, v.account, v.status = b.key(keyed), 1000+int64(mixed%accounts), statuses[mixed>>32%4]
		v.seenAt = historyEnd.Add(time.Duration(n-b.rows) * (day / rowsADay)).Truncate(time.Second)
		v.cents, v.note = int64(mixed>>40%100_000)+int64(b.edition), "order "+strconv.Itoa(int(mixed>>16%100_000))
		binary.BigEndian.PutUint64(random[:], murmur(n, 3))
		binary.BigEndian.PutUint64(random[8:], murmur(n, 4))
		hex.Encode(v.digest[:], random[:])
		yield(&v)
	}
}

func (v *event) appendRow(row table.Row) table.Row {
	var value, digits [32]byte
	row = row.Append(table.AppendInt(value[:0], v.id))
	row = row.Append(table.AppendWall(value[:0], v.seenAt))
	row = row.Append(table.AppendInt(value[:0], v.account))
	row = row.Append(table.AppendDigits(value[:0], false, strconv.AppendInt(digits[:0], v.cents, 10), 2))
	return row.Append(table.Value(v.status)).Append(v.digest[:]).Append(table.Value(v.note))
}

func (b batch) writeCSV(path string) {
	file := must(os.Create(path))
	defer file.Close()
	w := bufio.NewWriterSize(file, 1<<20)
	b.each(func(v *event) {
		fmt.Fprintf(w, "%d,%s,%d,%d.%02d,%s,%s,%s\n", v.id, v.seenAt.Format(time.DateTime), v.account, v.cents/100, v.cents%100, v.status, v.digest[:], v.note)
	})
	check(w.Flush())
}

// csv is the file of the usual table, written once for all measures.
func (b *bench) csv() string {
	path := filepath.Join(b.dir, "events.csv")
	if _, err := os.Stat(path); err != nil {
		events{rows: b.rows}.all().writeCSV(path)
	}
	return path
}

// warehouse makes a folder for DuckDB, with the rows of a CSV file as events.parquet.
func (b *bench) warehouse(csv string) string {
	dir := b.folder()
	check(duckdb.Exec(b.ctx, "CREATE TABLE events ("+eventSchema+")",
		"COPY events FROM "+literal(csv)+" (HEADER false)", "COPY events TO "+literal(filepath.Join(dir, "events.parquet"))))
	return dir
}

// definition is that of an API over the events. Its refreshes read two days.
func definition(sql string, more string) string {
	if !strings.Contains(more, "lookback:") {
		more += "\nlookback: 1d"
	}
	return fmt.Sprintf("primary_key: id\ntime_column: seen_at\nbackfill_sql: %q\n%s", sql, more)
}

const (
	plainSQL = "SELECT * FROM events"
	// changingSQL gives every row another amount at each second of as_of.
	changingSQL = `SELECT * REPLACE (CAST(amount + {{ .Now.Unix }} % 1000 AS DECIMAL(12,2)) AS amount) FROM events WHERE {{ window "seen_at" }}`
)
