package main

import "time"

// closeRounds multiplies the rounds, since the two sides differ by less than the machine's speed wanders.
const closeRounds = 3

// measureRelease compares reads and merges with those of an earlier binary.
func measureRelease(b *bench) {
	if b.release == "" {
		failf("it needs the binary of an earlier release: add --release PATH")
	}
	warehouse, keys := b.warehouse(b.csv()), b.keys()
	// The release checks no windows, and this SQL changes every row that it reads.
	ours := b.serveEvents(warehouse, "check_windows: false")
	earlier := reading{server: b.serveRelease(b.folder(), "duckdb:"+warehouse)}
	earlier.backfill(apiName, definition(changingSQL, ""), b.rows)
	earlier.token = earlier.readerToken()
	ours.warm()
	earlier.warm()

	for _, kind := range []struct{ name, path string }{{"one row", rowPath}, {"a 100-row page", pagePath}} {
		sides := []func() float64{b.peak(ours.load(kind.path, keys)), b.peak(earlier.load(kind.path, keys))}
		alternate(2, sides...) // until each heap has grown to its goal
		taken := alternate(closeRounds*b.rounds, sides...)
		report(kind.name+", against the release", perSecond, taken[0], taken[1], atLeast(1))
	}

	merges := func(r reading) func() float64 {
		asOf := backfillTime
		return func() float64 {
			asOf = asOf.Add(time.Second)
			return timed(func() { r.run(apiName, "refresh", asOf, windowRows) })
		}
	}
	taken := alternate(closeRounds*b.merges, merges(ours), merges(earlier))
	report("a whole refresh that changes 10k rows, against the release", milliseconds, taken[0], taken[1], atMost(1))
}
