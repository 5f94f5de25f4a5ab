package console

import (
	"math"
	"slices"
	"testing"
	"time"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/period"
)

func TestNumbersAreReadableAndClaimNoMoreThanIsKnown(t *testing.T) {
	for _, test := range [][2]string{
		{compact(0), "0"}, {compact(950), "950"}, {compact(1_234_567), "1.23M"}, {compact(904_970_000), "905M"},
		{compact(999_999), "1M"}, {compact(-87_190_000), "-87.2M"}, {compact(2.5e12), "2.5T"}, {compact(0.125), "0.125"},
		{count(0), "0"}, {count(-123), "-123"}, {count(-1234567), "-1,234,567"},
		{percent(new(0.9037)), "90.4%"}, {percent(new(0.99999)), ">99.9%"}, {percent(new(1.0)), "100%"},
		{percent(new(-0.0001)), "0%"}, {percent(new(-1.5)), "-150%"}, {percent(nil), noFigure},
		{costCU(costing.Cost{Unknown: true}), "unknown"}, {costCU(costing.Cost{CU: 1200, Rows: 1200, Unknown: true}), "≥\u00a01.2K\u00a0CU"},
		{money(1234.5, "USD"), "1,235\u00a0USD"}, {money(0.004, "USD"), "0.0040\u00a0USD"},
	} {
		if test[0] != test[1] {
			t.Errorf("got %q, want %q", test[0], test[1])
		}
	}
}

func TestAWindowIsNamedByItsFirstAndLastDayInItsZone(t *testing.T) {
	berlin := zoneOf("Europe/Berlin")
	at := func(month time.Month, day, hour int) time.Time {
		return time.Date(2026, month, day, hour, 0, 0, 0, berlin).UTC()
	}
	for want, r := range map[string]period.Range{
		"27 Mar – 29 Mar 2026":      {Start: at(3, 27, 0), End: at(3, 30, 0)},
		"9 Jan 2026":                {Start: at(1, 9, 0), End: at(1, 10, 0)},
		"all history to 9 Jan 2026": {End: at(1, 10, 0)},
		"all history":               {},
		"no period":                 {Start: at(1, 9, 0), End: at(1, 9, 0)},
		"9 Jan 2026, 06:00 up to 10 Jan 2026, 00:00": {Start: at(1, 9, 6), End: at(1, 10, 0)},
	} {
		if got := span(r, berlin); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAScaleHoldsItsValuesInFewSteps(t *testing.T) {
	for most := 0.3; most < 1e15; most *= 1.37 {
		s := scaleTo(most)
		if x := s.x(most); x > 100.0001 || (most > 1 && x < 50) || s.steps > 5 || s.step != math.Trunc(s.step) {
			t.Errorf("%g is at %v of %+v", most, x, s)
		}
	}
}

func TestTheCumulativeChartCountsAuditsAndFailuresAsSpendAlone(t *testing.T) {
	run := func(kind api.Kind, status api.Status, cu float64) api.Run {
		return api.Run{Kind: kind, Status: status, Cost: costing.Cost{CU: cu}}
	}
	// The backfill, of 100, has left the history.
	totals := totalsByRun([]api.Run{
		run(api.Incremental, api.Succeeded, 10), run(api.Incremental, api.Failed, 5),
		run(api.Verify, api.Succeeded, 100), run(api.Incremental, api.Succeeded, 10),
	}, costing.Totals{SpentCU: 225, FullRefreshCU: 300, Refreshes: 3}, time.UTC)
	for i, want := range [][2]float64{{110, 200}, {115, 200}, {215, 200}, {225, 300}} {
		if got := [2]float64{totals[i].spent, totals[i].full}; got != want {
			t.Errorf("after run %d: %v, want %v", i, got, want)
		}
	}
}

func TestTheCumulativeChartByDayLeavesRoomForIdleDays(t *testing.T) {
	day := func(date string, spent float64) costing.Day {
		return costing.Day{Date: date, Totals: costing.Totals{SpentCU: spent, FullRefreshCU: 30}}
	}
	c := cumulativeChart(totalsByDay([]costing.Day{day("2026-01-01", 30), day("2026-01-02", 5), day("2026-01-05", 5)}), "")
	want := []line{{"0.00,70.00 25.00,40.00 100.00,10.00 ", fullLine.Class}, {"0.00,70.00 25.00,65.00 100.00,60.00 ", spentLine.Class}}
	if !slices.Equal(c.Lines, want) {
		t.Errorf("the lines are %v, on the ticks %v", c.Lines, c.YTicks)
	}
}
