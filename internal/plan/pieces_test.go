package plan

import (
	"testing"

	"tideline/internal/table"
)

func TestPiecesAreWholePeriodsThatFillTheWindow(t *testing.T) {
	for _, c := range []struct{ name, fields, asOf, want string }{
		{"no batch", "start: 2026-01-01", "2026-01-09 08:00", "2026-01-01..2026-01-10"},
		{"a short last piece", "start: 2026-01-01\nbatch: 4d", "2026-01-09 08:00", "2026-01-01..2026-01-05, 2026-01-05..2026-01-09, 2026-01-09..2026-01-10"},
		{"no empty last piece", "start: 2026-01-02\nbatch: 4d", "2026-01-09 08:00", "2026-01-02..2026-01-06, 2026-01-06..2026-01-10"},
		{"longer than the window", "start: 2026-01-01\nbatch: 1y", "2026-01-09 08:00", "2026-01-01..2026-01-10"},
		{"rounded outward", "start: 2026-01-06\nbatch: 36h", "2026-01-09 08:00", "2026-01-06..2026-01-08, 2026-01-08..2026-01-10"},
		{"shorter than a period", "start: 2026-01-15\nbatch: 1d\ngrain: month", "2026-02-09 08:00", "2026-01-01..2026-02-01, 2026-02-01..2026-03-01"},
		{"over a short day", "start: 2026-03-08\nbatch: 1d\ntimezone: America/New_York", "2026-03-09 12:00",
			"2026-03-08 05:00..2026-03-09 04:00, 2026-03-09 04:00..2026-03-10 04:00"},
		{"a repeated hour stays in one", "start: 2025-11-02\nbatch: 1h\n" + newYorkHour, "2025-11-02 07:30",
			"2025-11-02 04:00..2025-11-02 05:00, 2025-11-02 05:00..2025-11-02 07:00, 2025-11-02 07:00..2025-11-02 08:00"},
	} {
		for _, sql := range []string{windowedSQL, derivedSQL} {
			p := newAPI(t, keyed+sql+c.fields, table.Timestamp).refresh(c.asOf)
			expect(t, c.name, spanText(p.Pieces(p.Ranges)...), c.want)
		}
	}
}

func TestPlainIncrementalSQLIsNeverCutIntoPieces(t *testing.T) {
	p := newAPI(t, keyed+plainSQL+"start: 2026-01-01\nbatch: 1d", table.Date).refresh("2026-01-09", "2026-01-10")
	expect(t, "pieces", spanText(p.Pieces(p.Ranges)...), "2026-01-07..2026-01-11")
}

func TestPlainSQLIsWrappedWhateverItEndsWith(t *testing.T) {
	p := newAPI(t, keyed+"time_column: t\nbackfill_sql: SELECT * FROM s; -- all of it", table.Date).refresh("2026-01-09", "2026-01-10")
	const from = " FROM (SELECT * FROM s\n) AS tideline WHERE (\"t\" >= DATE '2026-01-06' AND \"t\" < DATE '2026-01-11')"
	sql, err := p.Render(p.Window)
	expect(t, "error", err, nil)
	expect(t, "fetch", sql, "SELECT *"+from)
	sql, err = p.RenderReach(p.Window)
	expect(t, "error", err, nil)
	expect(t, "reach", sql, "SELECT 1 AS reached"+from+" LIMIT 1")
}

func TestTheBackfillProbesWhatTheNextRefreshWill(t *testing.T) {
	a := newAPI(t, keyed+windowedSQL+probeSQL+"probe_lookback: 1w\nstart: 2025-01-01", table.Date)
	expect(t, "backfill", spanText(*a.refresh("2026-01-09 08:00").Probe), "2026-01-02..2026-01-10")
	expect(t, "refresh", spanText(*a.refresh("2026-01-10 08:00").Probe), "2026-01-02..2026-01-11")
	expect(t, "audit", a.run(Request{Kind: Repair, AsOf: at("2026-01-11")}).Probe, nil)
}

// january gives probes over a window, with digests by the day of January 2026.
func january(window string, digests map[int]uint64) *Probes {
	probes := &Probes{Window: span(window), Digests: map[int64]uint64{}}
	for day, digest := range digests {
		probes.Digests[at("2026-01-01").AddDate(0, 0, day-1).Unix()] = digest
	}
	return probes
}

func TestOnlyPeriodsWhoseProbesDifferAreFetched(t *testing.T) {
	const window = "2026-01-01..2026-01-07"
	p := newAPI(t, keyed+windowedSQL+probeSQL, table.Date).refresh("2026-01-06")
	was := january(window, map[int]uint64{1: 10, 2: 20, 3: 30, 5: 50})
	forgotten := january(window, map[int]uint64{1: 10, 2: 20, 3: 30, 5: 50})
	forgotten.Forget(at("2026-01-02"))
	forgotten.Forget(at("2026-01-06"))
	for _, c := range []struct {
		name     string
		was, now *Probes
		want     string
	}{
		{"none changed", was, was, ""},
		{"changed", was, january(window, map[int]uint64{1: 10, 2: 21, 3: 30, 5: 50}), "2026-01-02..2026-01-03"},
		{"appeared", was, january(window, map[int]uint64{1: 10, 2: 20, 3: 30, 4: 40, 5: 50}), "2026-01-04..2026-01-05"},
		{"vanished", was, january(window, map[int]uint64{1: 10, 2: 20, 3: 30}), "2026-01-05..2026-01-06"},
		{"neighbours are joined", was, january(window, map[int]uint64{1: 11, 2: 21, 3: 30, 4: 40}), "2026-01-01..2026-01-03, 2026-01-04..2026-01-06"},
		{"never probed, though empty", was, january("2026-01-05..2026-01-09", map[int]uint64{5: 50}), "2026-01-07..2026-01-09"},
		{"no probe before", nil, was, window},
		{"repaired since", forgotten, was, "2026-01-02..2026-01-03, 2026-01-06..2026-01-07"},
	} {
		expect(t, c.name, spanText(p.Changed(c.was, *c.now)...), c.want)
	}
	now := january("2026-01-03..2026-01-09", map[int]uint64{3: 30})
	expect(t, "silent", spanText(p.Silent(*was, *now)...), "2026-01-04..2026-01-05, 2026-01-06..2026-01-07")
}

func TestAChangeInARepeatedHourFetchesBothTimesRound(t *testing.T) {
	p := newAPI(t, keyed+windowedSQL+probeSQL+newYorkHour, table.Timestamp).refresh("2025-11-02 08:30")
	was := Probes{Window: span("2025-11-02 03:00..2025-11-02 09:00").In(p.spec.Zone)}
	now := Probes{Window: was.Window, Digests: map[int64]uint64{at("2025-11-02 05:00").Unix(): 7}}
	expect(t, "fetched", spanText(p.Changed(&was, now)...), "2025-11-02 05:00..2025-11-02 07:00")
}
