package service

import (
	"github.com/prometheus/client_golang/prometheus"
)

func byAPI(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("tideline_"+name, help, append([]string{"api"}, labels...), nil)
}

var (
	spentDesc     = byAPI("cu_spent_total", "Compute units of every query that the API caused.")
	fullDesc      = byAPI("cu_full_refresh_total", "Compute units that its refreshes would have cost with the backfill SQL.")
	savedDesc     = byAPI("cu_saved", "Compute units saved so far; may be negative.")
	unknownDesc   = byAPI("queries_of_unknown_cost_total", "Queries for which the engine gave no final figures.")
	runsDesc      = byAPI("runs_total", "Runs that have ended.", "kind", "status")
	staleDesc     = byAPI("stale", "1 if a refresh has failed or is overdue.")
	stalenessDesc = byAPI("staleness_seconds", "Time since covered_through.")
	driftDesc     = byAPI("drift_rows", "Rows that audits found wrong and nothing has mended.")
	rowsDesc      = byAPI("rows", "Rows in the cache.")
)

type apiMetrics struct {
	service *Service
	caller  Caller
}

// Collector reports on the APIs whose accounts the caller may see.
func (s *Service) Collector(c Caller) prometheus.Collector { return apiMetrics{s, c} }

// Describe sends nothing, so that an API may come or go between two scrapes.
func (apiMetrics) Describe(chan<- *prometheus.Desc) {}

func (c apiMetrics) Collect(out chan<- prometheus.Metric) {
	for _, metric := range c.gather() {
		out <- metric
	}
}

func (c apiMetrics) gather() (metrics []prometheus.Metric) {
	s := c.service
	if need(c.caller, Editor) != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	for name, a := range s.apis {
		rec := &a.rec
		if !s.mayRead(c.caller, rec) {
			continue
		}
		add := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
			metrics = append(metrics, prometheus.MustNewConstMetric(desc, kind, value, append([]string{name}, labels...)...))
		}
		total := rec.Books.Total
		add(spentDesc, prometheus.CounterValue, total.SpentCU)
		add(fullDesc, prometheus.CounterValue, total.FullRefreshCU)
		add(savedDesc, prometheus.GaugeValue, total.SavedCU)
		add(unknownDesc, prometheus.CounterValue, float64(total.UnknownQueries))
		for _, count := range rec.Books.Ended {
			add(runsDesc, prometheus.CounterValue, float64(count.Runs), string(count.Kind), string(count.Status))
		}
		stale := 0.0
		if failed, overdueAt := s.staleness(rec); failed || (!overdueAt.IsZero() && now.After(overdueAt)) {
			stale = 1
		}
		add(staleDesc, prometheus.GaugeValue, stale)
		if through := rec.Coverage.Through; !through.IsZero() {
			add(stalenessDesc, prometheus.GaugeValue, now.Sub(through).Seconds())
		}
		add(driftDesc, prometheus.GaugeValue, float64(rec.DriftRows))
		add(rowsDesc, prometheus.GaugeValue, float64(rec.RowCount))
	}
	return metrics
}
