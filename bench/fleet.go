package main

import (
	"fmt"
	"log"
	"regexp"
	"time"
)

const memberRows = 100

func member(n int) string { return fmt.Sprint("api", n) }

// fleet makes a data folder of small APIs that have rows. Each run changes them all.
func (b *bench) fleet(apis int, schedule func(n int) string) (data, source string) {
	data, source = b.folder(), "duckdb:"+b.folder()
	s := b.serve(data, source)
	defer s.stop()
	query := fmt.Sprintf("SELECT n AS id, {{ sqlTimestamp .Now }} AS seen_at, md5(n::TEXT) AS digest FROM range(%d) t(n)", memberRows)
	for n := range apis {
		s.register(member(n), definition(query, fmt.Sprintf("schedule: %q", schedule(n))))
		s.run(member(n), "refresh", time.Now(), memberRows)
	}
	return data, source
}

func measureStartup(b *bench) {
	startup := func(apis int) func() float64 {
		data, source := b.fleet(apis, func(int) string { return "@every 24h" })
		return func() float64 {
			var s *server
			defer func() {
				if s != nil {
					s.stop()
				}
			}()
			return timed(func() {
				s = b.serve(data, source)
				s.get("/v1/apis/" + member(apis-1) + "/rows/0")
			})
		}
	}
	taken := alternate(3*b.rounds, startup(b.apis), startup(10))
	report(fmt.Sprintf("start-up to the first row with %d APIs, against 10", b.apis), milliseconds, taken[0], taken[1], atMost(2))
}

// measureSoak has the scheduler refresh each API every five minutes while all are read.
func measureSoak(b *bench) {
	const (
		readEvery, readsAScrape = 20 * time.Millisecond, 100
		// A figure that does not grow still wavers with the garbage collector.
		tolerance = 1.05
	)
	data, source := b.fleet(b.apis, func(n int) string { return fmt.Sprintf("%d-59/5 * * * *", n%5) })
	// Old versions stay in the chunk cache until they expire, which must begin before the soak does.
	s := b.serve(data, source, "--keep-versions", "30s")
	gauges := []struct {
		name, metric string
		unit         unit
		taken        samples
	}{
		{name: "the Go heap's goal", metric: "go_memstats_next_gc_bytes", unit: mebibytes},
		{name: "resident memory", metric: "process_resident_memory_bytes", unit: mebibytes},
		{name: "goroutines", metric: "go_goroutines", unit: pieces},
	}
	// The first half as long again is a warm-up, in which each API runs once in this process.
	began := time.Now().Add(b.soak / 2)
	for n := 0; time.Since(began) < b.soak; n++ {
		s.get("/v1/apis/" + member(n%b.apis) + "/rows")
		if b.pause(readEvery); n%readsAScrape != 0 || time.Now().Before(began) {
			continue
		}
		metrics := string(s.get("/metrics"))
		for i, g := range gauges {
			gauges[i].taken = append(g.taken, figureIn(metrics, regexp.MustCompile(`\n`+g.metric+` (\S+)`)))
		}
	}
	refreshes := 0
	for n := range b.apis {
		refreshes += decode[struct{ Version int }](s.get("/v1/apis/"+member(n))).Version - 1
	}
	log.Printf("the scheduler published %d refreshes", refreshes)
	if b.scale == fullScale && refreshes < 2*b.apis {
		failf("the scheduler fell behind")
	}
	for _, g := range gauges {
		fifth := max(1, len(g.taken)/5)
		report(g.name+" in the last fifth of the soak, against the first", g.unit, g.taken[len(g.taken)-fifth:], g.taken[:fifth], atMost(tolerance))
	}
}
