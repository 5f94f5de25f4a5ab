package main

import (
	"os/exec"
	"path/filepath"
	"strings"
)

// loadSQLite is run by Datasette's Python, with a database, a CSV file and the columns.
const loadSQLite = `
import csv, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.execute("PRAGMA cache_size = -500000")
db.execute("CREATE TABLE events (%s)" % sys.argv[3])
db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", csv.reader(open(sys.argv[2])))
db.commit()
`

// Datasette is spared the counts and facets that it would add to each page.
const (
	datasetteRow  = "/bench/events/{}.json"
	datasettePage = "/bench/events.json?id__gte={}&_size=100&_nocount=1&_nofacet=1&_nosuggest=1"
)

// startDatasette gives the address of a Datasette that serves the events from an immutable file.
func (b *bench) startDatasette() string {
	bin, db, port := filepath.Join(b.datasette, "bin"), filepath.Join(b.folder(), "bench.db"), freePort()
	b.output(filepath.Join(bin, "python3"), "-c", loadSQLite, db, b.csv(), strings.Replace(eventSchema, "id bigint", "id integer PRIMARY KEY", 1))
	d := b.start(exec.Command(filepath.Join(bin, "datasette"), "serve", "-i", db, "-h", loopback, "-p", port, "--setting", "cache_size_kb", "500000"))
	address := loopback + ":" + port
	b.await(d, answers("http://"+address+"/-/versions.json"))
	return address
}
