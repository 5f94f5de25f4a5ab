package costing

import (
	"testing"
	"time"

	"tideline/internal/period"
)

func TestAnIdleRefreshIsCountedApart(t *testing.T) {
	var a Account
	var sum Totals
	for _, r := range []Run{
		{Backfill: true, Whole: true, Fetched: Cost{CU: 1000, Bytes: 1000}},
		{Idle: true, Spent: Cost{CU: 50, Bytes: 50}},
		{Fetched: Cost{CU: 100, Bytes: 100}, Spent: Cost{CU: 150, Bytes: 150}},
	} {
		var added Totals
		r.Refresh, r.Weights = true, DefaultWeights()
		a, added = a.Record(r)
		sum = sum.Add(added)
	}
	if sum.Refreshes != 3 || sum.IdleRefreshes != 1 || sum.IdleSavedCU != 950 {
		t.Errorf("got %+v", sum)
	}
}

func TestWatchIsAdvisedOnlyWhereItGainsAndCanBeHad(t *testing.T) {
	week := Setting{Grain: period.Day, Covered: time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC), Lookback: period.Day.Periods(7), Weights: DefaultWeights()}
	evidence := func(lateness ...int) Evidence {
		e := Evidence{Model: Model{Refreshes: []Sample{{Periods: 9, Fresh: 2, Cost: Cost{Bytes: 900}}}}}
		day := Observed{Runs: 1}
		for _, periods := range lateness {
			day.Late = append(day.Late, Lateness{periods, periods, 1})
		}
		for range enoughRuns {
			e.Days = append(e.Days, day)
		}
		return e
	}
	for _, c := range []struct {
		lateness []int
		method   string
		want     WatchAdvice
	}{
		{[]int{0, 1, 2, 3, 4, 5, 6, 7}, "by_period", WatchAdvice{}},
		{[]int{0, 6}, "by_period", WatchAdvice{Cheaper: true}},
		{[]int{0, 6}, "as_whole", WatchAdvice{}},
		{[]int{0, 53}, "by_period", WatchAdvice{Safer: true, Cheaper: true}},
		{[]int{0, 53}, "as_whole", WatchAdvice{Safer: true}},
		{[]int{0, 53}, "not_watched", WatchAdvice{}},
	} {
		tables := Watchability{Tables: []WatchedTable{{Table: "sales", Method: c.method}}}.WithVerdict(false)
		var got WatchAdvice
		if a := (Advice{Watch: evidence(c.lateness...).AdviseWatch(week)}).WithWatch(tables).Watch; a != nil {
			got = WatchAdvice{Safer: a.Safer, Cheaper: a.Cheaper}
		}
		if got != c.want {
			t.Errorf("%v on a table that is %s: got %+v", c.lateness, c.method, got)
		}
	}
}
