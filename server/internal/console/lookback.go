package console

import (
	"cmp"
	"fmt"
	"slices"

	"tideline/costing"
	"tideline/internal/period"
)

type lookbackView struct {
	costing.Advice
	Options            []lookbackOption
	Lateness, TradeOff *chart
	Differs            bool // from the recommended one
	Probed             bool // the probe reaches as far as is recommended, so there is nothing to apply
}

type lookbackOption struct {
	costing.Candidate
	Current, Recommended bool
}

func (v *visit) lookback() error {
	return v.renderTab("lookback", func(a *apiView) (any, error) {
		advice, err := v.service.Advice(v.caller, a.Name, 1)
		l := &lookbackView{Advice: advice, Differs: advice.Recommended != nil && !sameDuration(*advice.Recommended, advice.Current)}
		if reach := a.ProbeReach(); reach != "" && advice.Recommended != nil && !longer(*advice.Recommended, reach) {
			l.Probed, l.Differs = true, false
		}
		for _, c := range advice.Candidates {
			l.Options = append(l.Options, lookbackOption{c, sameDuration(c.Lookback, advice.Current),
				!l.Probed && advice.Recommended != nil && sameDuration(c.Lookback, *advice.Recommended)})
		}
		if advice.ObservedChanges > 0 {
			l.Lateness = latenessChart(l.Options, cmp.Or(a.ProbeReach(), advice.Current))
			if !l.Probed {
				l.TradeOff = tradeOffChart(l.Options)
			}
		}
		return l, err
	})
}

func (v *visit) applyLookback() error {
	advice, err := v.service.ApplyLookback(v.r.Context(), v.caller, v.name(), v.typed("lookback"), 1)
	if err != nil {
		return err
	}
	return v.done(apiPath(v.name())+"/lookback", "The lookback is now "+advice.Current+", from the next refresh.")
}

// durationOf reads a duration that the service has accepted. None is zero.
func durationOf(text string) period.Duration {
	d, _ := period.ParseDuration(text)
	return d
}

func sameDuration(a, b string) bool { return durationOf(a).Equal(durationOf(b)) }

func longer(a, b string) bool { return durationOf(a).Approx() > durationOf(b).Approx() }

// relevant drops the lookbacks that are longer than any that matters, but for the first.
func relevant(options []lookbackOption) []lookbackOption {
	for i, o := range slices.Backward(options) {
		if o.Changes > 0 || o.Current || o.Recommended {
			return options[:min(i+2, len(options))]
		}
	}
	return options
}

func latenessChart(options []lookbackOption, reach string) *chart {
	c := &chart{Title: "How late changes arrive", XTitle: "Lookback needed to catch them", YTitle: "Changed rows"}
	var columns []column
	for _, o := range relevant(options) {
		s := series{"bar", "solid", "Within " + reach + ", and caught"}
		if o.Changes > 0 && longer(o.Lookback, reach) {
			s = series{"bar", "alarm", "Beyond it"}
		}
		columns = append(columns, column{float64(o.Changes), o.Lookback, plural(o.Changes, "change", "changes") + " needed " + o.Lookback, s})
	}
	c.addColumns(columns, 0)
	return c
}

// tradeOffChart is nil while the cost of a lookback cannot be estimated.
func tradeOffChart(options []lookbackOption) *chart {
	options = slices.DeleteFunc(slices.Clone(relevant(options)), func(o lookbackOption) bool { return o.Caught == nil || o.EstimatedCU == nil })
	if len(options) == 0 {
		return nil
	}
	costs, shares := scaleTo(*options[len(options)-1].EstimatedCU), scale{25, 4}
	c := &chart{
		Title: "Share caught against cost", XTitle: "Estimated cost of one refresh (CU)", YTitle: "Changes caught",
		XTicks: costs.ticks(costs.x, ""), YTicks: shares.ticks(shares.y, "%"),
	}
	var points []point
	for _, o := range options {
		d := dot{X: costs.x(*o.EstimatedCU), Y: shares.y(*o.Caught * 100), Tip: fmt.Sprintf("%s catches %s for %s", o.Lookback, percent(o.Caught), cu(o.EstimatedCU))}
		s := series{"dot", "small", "Other lookbacks"}
		switch {
		case o.Recommended:
			s, d.Label = series{"dot", "solid", "Recommended"}, o.Lookback
		case o.Current:
			s, d.Label = series{"dot", "hollow", "Current"}, o.Lookback
		}
		d.Class = s.Class
		c.explain(s)
		c.Dots, points = append(c.Dots, d), append(points, point{d.X, d.Y})
	}
	c.Lines = []line{{pointsOf(points), "faint"}}
	return c
}
