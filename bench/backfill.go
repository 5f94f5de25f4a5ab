package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Trino's driver is registered with database/sql by the engine that imports it.

// drain gives the seconds to step through a result, doing nothing with its values.
func (b *bench) drain(db *sql.DB, query string) float64 {
	return timed(func() {
		rows, count := must(db.QueryContext(b.ctx, query)), 0
		defer rows.Close()
		for rows.Next() {
			count++
		}
		if check(rows.Err()); count != b.rows {
			failf("the driver gave %d rows", count)
		}
	})
}

func (b *bench) open(driver, address string) *sql.DB {
	db := must(sql.Open(driver, address))
	b.cleanup(func() { _ = db.Close() })
	return db
}

// compareBackfills times a whole run on the real server against the driver alone.
func (b *bench) compareBackfills(engine, source, query string, drain func() float64, t target) {
	s := b.serve(b.folder(), source)
	backfills := 0
	backfill := func() float64 {
		backfills++
		return s.backfill(fmt.Sprint(apiName, backfills), definition(query, ""), b.rows)
	}
	alternate(1, backfill, drain) // to warm the engine
	taken := alternate(b.rounds, backfill, drain)
	report("a whole backfill from "+engine+", against draining its driver", seconds, taken[0], taken[1], t)
}

func (b *bench) reportMemory(engine, source, query string, limit float64) {
	s := b.serve(b.folder(), source)
	// A worker may end with its query, so its memory is sampled along the way.
	var workers float64
	var sampling sync.WaitGroup
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	sampling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			workers = max(workers, s.childrenMemory())
		}
	})
	s.backfill(apiName, definition(query, ""), 10*b.rows)
	stop()
	sampling.Wait()
	report("peak memory for a backfill of the large table from "+engine+", against the limit", mebibytes, samples{s.peakMemory() + workers}, samples{limit}, atMost(1))
}

func measureDuckDB(b *bench) {
	dir, db := b.warehouse(b.csv()), b.open("duckdb", "")
	must(db.ExecContext(b.ctx, "CREATE VIEW events AS FROM "+literal(filepath.Join(dir, "events.parquet"))))
	b.compareBackfills("DuckDB", "duckdb:"+dir, plainSQL, func() float64 { return b.drain(db, plainSQL) }, atMost(2))
}

func measureDuckDBMemory(b *bench) {
	csv := filepath.Join(b.folder(), "events.csv")
	events{rows: 10 * b.rows}.all().writeCSV(csv)
	b.reportMemory("DuckDB", "duckdb:"+b.warehouse(csv), plainSQL, 768<<20)
}

// trinoEvents is SQL for rows like the events, from Trino's own hashes.
func trinoEvents(rows int) string {
	return fmt.Sprintf(`SELECT bitwise_and(from_big_endian_64(xxhash64(to_big_endian_64(n))), 4611686018427387903) AS id,
		date_add('second', -1 - n * 86400 / %d, TIMESTAMP '2025-01-01 00:00:00.000000') AS seen_at,
		CAST(1000 + mixed %% %d AS integer) AS account, CAST(mixed / 7 %% 100000 * 0.01 AS decimal(12,2)) AS amount,
		CAST(ARRAY['%s'][1 + mixed / 11 %% 4] AS varchar) AS status, lower(to_hex(md5(to_big_endian_64(n)))) AS digest,
		'order ' || CAST(mixed / 13 %% 100000 AS varchar) AS note
		FROM (SELECT n, crc32(to_big_endian_64(n)) AS mixed FROM (
			SELECT low * %d + high AS n FROM UNNEST(sequence(0, %[4]d - 1)) AS h(high) CROSS JOIN UNNEST(sequence(0, 4999)) AS l(low)))`,
		rowsADay, accounts, strings.Join(statuses, "','"), rows/5000)
}

func (b *bench) trinoURL() *url.URL {
	if b.trino == "" {
		failf(`it needs a Trino: add --trino "$(scripts/trino.sh)"`)
	}
	return must(url.Parse(b.trino))
}

func measureTrino(b *bench) {
	source := b.trinoURL()
	db := b.open("trino", (&url.URL{Scheme: "http", User: source.User, Host: source.Host}).String())
	schema := "iceberg.bench_" + strings.ToLower(rand.Text())
	must(db.ExecContext(b.ctx, "CREATE SCHEMA "+schema))
	b.cleanup(func() { _, _ = db.Exec("DROP SCHEMA " + schema + " CASCADE") }) // a failure leaves only a table behind
	must(db.ExecContext(b.ctx, "CREATE TABLE "+schema+".events AS "+trinoEvents(b.rows)))
	query := "SELECT * FROM " + schema + ".events"
	b.compareBackfills("Trino", b.trino, query, func() float64 { return b.drain(db, query) }, atMost(1.2))
}

func measureTrinoMemory(b *bench) {
	b.reportMemory("Trino", b.trinoURL().String(), trinoEvents(10*b.rows), 512<<20)
}
