package demo

import (
	"cmp"
	"net/url"
	"strings"

	"tideline/fixtures"
	"tideline/internal/config"
	"tideline/internal/engine/duckdb"
	"tideline/internal/engine/trino"
	"tideline/internal/fault"
)

const (
	usualCatalog = "iceberg"
	// ownSchema is where the tables go on Trino. A URL's own schema is likely to
	// hold real data, so it is used only if its name begins like this.
	ownSchema = "tideline_demo"
)

// warehouse is the fixtures, with the source that reads them.
type warehouse struct {
	*fixtures.Warehouse
	source config.Source
	place  string // ends the opening sentence
	close  func() error
}

// locate decides where the tables go. It writes nothing yet.
func locate(onTrino *config.Source, home folder, spec fixtures.Spec) (warehouse, error) {
	if onTrino != nil {
		return locateOnTrino(*onTrino, spec)
	}
	if !duckdb.Available {
		return warehouse{}, fault.New(fault.SourceUnavailable, "this build of Tideline lacks DuckDB, so the demo needs a Trino").
			WithHint("Run: tideline demo --source trino://user@host:8080/iceberg\nOr build Tideline with a C compiler and CGO_ENABLED=1.")
	}
	return warehouse{
		Warehouse: fixtures.InFolder(home.warehouse(), spec),
		source:    config.NewSource("duckdb:" + home.warehouse()),
		place:     "Parquet files, read by DuckDB.",
		close:     func() error { return nil },
	}, nil
}

func locateOnTrino(source config.Source, spec fixtures.Spec) (warehouse, error) {
	u, err := url.Parse(source.URL)
	if err != nil || source.Kind() != config.Trino { // not quoted, since it may hold a password
		return warehouse{}, fault.New(fault.BadRequest, "the demo's source is not a Trino URL").
			WithHint("Write it as trino://user@host:8080/iceberg, or leave --source out to use DuckDB.")
	}
	// The loader names its tables in full, and so can take the URL as it was given.
	loader := source.Trino
	loader.URL = source.URL
	db, err := trino.OpenDB(loader)
	if err != nil {
		return warehouse{}, err
	}
	catalog, schema, _ := strings.Cut(strings.ToLower(strings.Trim(u.Path, "/")), "/")
	catalog = cmp.Or(catalog, usualCatalog)
	if !strings.HasPrefix(schema, ownSchema) {
		schema = ownSchema
	}
	u.Path, u.RawPath = "/"+catalog+"/"+schema, ""
	source.URL = u.String()
	return warehouse{
		Warehouse: fixtures.OnTrino(db, catalog, schema, spec),
		source:    source,
		place:     catalog + "." + schema + " on Trino.\nLoading it takes a minute or so.",
		close:     db.Close,
	}, nil
}
