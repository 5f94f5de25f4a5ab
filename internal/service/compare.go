package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"tideline/cache"
	"tideline/costing"
	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/refresh"
	"tideline/internal/table"
	"tideline/queries"
)

// mostLookbacks bounds what one comparison may ask of a source.
const mostLookbacks = 10

// Compare runs a definition's backfill and incremental SQL, and stores none of their rows.
func (s *Service) Compare(ctx context.Context, c Caller, def queries.Definition, options CompareOptions) (costing.Comparison, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	cmpr, err := s.newComparer(c, def, options)
	if err != nil {
		return costing.Comparison{}, err
	}
	defer s.workers.Done()
	defer context.AfterFunc(s.ctx, func() {
		cancel(errStopping)
	})()
	if cmpr.shape, err = check(ctx, cmpr.source.Engine, cmpr.spec, cmpr.asOf); err != nil {
		return costing.Comparison{}, err
	}
	if !options.Estimate {
		release, err := cmpr.source.slots.acquire(ctx)
		if err != nil {
			return costing.Comparison{}, err
		}
		defer release()
	}
	if err := cmpr.compare(ctx); err != nil {
		return costing.Comparison{}, err
	}
	return cmpr.result.Judge(cmpr.source.Weights, monthOfTicks(cmpr.spec, s.now())), nil
}

// comparer is one comparison under way.
type comparer struct {
	service   *Service
	source    *source
	spec      *queries.Spec
	shape     *refresh.Shape
	asOf      time.Time
	lookbacks []period.Duration
	result    costing.Comparison

	trial *costing.Trial // that the queries are put down to
	flaw  error          // the first fault in its rows
	spent float64        // on it, for the budget
}

// newComparer checks the request. Unless it fails, it counts as one of the service's workers.
func (s *Service) newComparer(c Caller, def queries.Definition, options CompareOptions) (*comparer, error) {
	if err := need(c, Editor); err != nil {
		return nil, err
	}
	def.Name = cmp.Or(def.Name, "unnamed")
	spec, err := queries.Compile(def)
	if err != nil {
		return nil, err
	}
	if len(spec.Refs) > 0 {
		return nil, fault.New(fault.InvalidDefinition, "%s reads other APIs with ref, so it asks nothing of a source and has no incremental SQL", spec.Name).
			WithField("backfill_sql").WithHint("Compare the definitions that it refs.")
	}
	request, err := parseRun(RunRequest{AsOf: options.AsOf}, spec.Zone, s.config.Now())
	if err != nil {
		return nil, err
	}
	cmpr := &comparer{service: s, spec: spec, asOf: cmp.Or(request.AsOf, s.now()).In(spec.Zone),
		result: costing.Comparison{Name: spec.Name, Estimated: options.Estimate, Warnings: slices.Clone(spec.Warnings)}}
	if cmpr.lookbacks, err = lookbacksToTry(spec, options.Lookbacks); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.mayQuery(c, spec); err != nil {
		return nil, err
	}
	if cmpr.source, err = s.sourceOf(spec, fault.InvalidDefinition); err != nil {
		return nil, err
	}
	if s.ctx.Err() != nil {
		return nil, errStopping
	}
	s.workers.Add(1)
	return cmpr, nil
}

func lookbacksToTry(spec *queries.Spec, asked []string) ([]period.Duration, error) {
	if len(asked) > mostLookbacks {
		return nil, fault.New(fault.BadRequest, "%d lookbacks were asked for, and each is a query", len(asked)).
			WithField("lookback").WithHint("Compare %d at most.", mostLookbacks)
	}
	lookbacks := []period.Duration{spec.Lookback}
	for _, text := range asked {
		d, err := period.ParseDuration(text)
		if err != nil {
			return nil, fault.New(fault.BadRequest, "lookback: %v", err).WithField("lookback").WithHint("List durations, as in 1d,3d,7d.")
		}
		if !slices.ContainsFunc(lookbacks, d.Equal) {
			lookbacks = append(lookbacks, d)
		}
	}
	if len(lookbacks) > 1 {
		return lookbacks, movable(spec)
	}
	return lookbacks, nil
}

// unprobed is the definition as it would be without its probe.
func unprobed(spec *queries.Spec) *queries.Spec {
	plain := *spec
	plain.Probe = nil
	return &plain
}

// typicalRefresh plans a refresh at asOf that follows one a tick of the schedule
// before. It fetches the whole lookback, as if a probe had found every period changed.
func typicalRefresh(spec *queries.Spec, axis *plan.Axis, lookback period.Duration, asOf time.Time) (plan.Plan, error) {
	previous := asOf
	if spec.Schedule != nil {
		if tick := spec.Schedule.Next(asOf); !tick.IsZero() {
			previous = asOf.Add(-max(0, spec.Schedule.Next(tick).Sub(tick)))
		}
	}
	if spec.Policy == queries.Append && spec.Incremental.Windowed {
		// Within one period it would have nothing to add.
		if before := spec.Grain.Add(asOf.In(spec.Zone), -1); before.Before(previous) {
			previous = before
		}
	}
	request := plan.Request{Kind: plan.Refresh, AsOf: previous, Lookback: lookback, Axis: axis}
	first, err := plan.Make(unprobed(spec), plan.Coverage{}, request)
	if err != nil {
		return plan.Plan{}, err
	}
	first.Next.Start, request.AsOf = spec.StartAt(asOf), asOf
	return plan.Make(unprobed(spec), first.Next, request)
}

func (c *comparer) compare(ctx context.Context) error {
	backfill, _, err := trial(unprobed(c.spec), c.shape.Axis, c.asOf)
	if err != nil {
		return err
	}
	whole, err := c.try(ctx, backfill, &c.result.Backfill)
	if err != nil {
		return err
	}
	if whole != nil {
		defer whole.Close()
	}
	if c.spec.Incremental == nil {
		c.result.Lookbacks = []costing.Trial{c.result.Backfill} // each refresh is the backfill again
		return nil
	}
	for _, lookback := range c.lookbacks {
		if err := c.tryLookback(ctx, lookback, whole); err != nil {
			return err
		}
	}
	c.warn(c.service.pruningWarnings(ctx, c.source, c.spec, c.shape)...)
	return nil
}

// warn adds the warnings whose codes have not been given yet.
func (c *comparer) warn(warnings ...fault.Warning) {
	for _, w := range warnings {
		if !slices.ContainsFunc(c.result.Warnings, func(given fault.Warning) bool { return given.Code == w.Code }) {
			c.result.Warnings = append(c.result.Warnings, w)
		}
	}
}

func (c *comparer) tryLookback(ctx context.Context, lookback period.Duration, whole *refresh.Fetched) error {
	p, err := typicalRefresh(c.spec, c.shape.Axis, lookback, c.asOf)
	if err != nil {
		return err
	}
	c.warn(p.Warnings...)
	t := costing.Trial{Lookback: lookback.String()}
	part, err := c.try(ctx, p, &t)
	if err != nil {
		return err
	}
	if part != nil {
		defer part.Close()
	}
	if whole != nil && part != nil {
		drift, err := whole.Differ(ctx, part)
		if err := c.forgive(err); err != nil {
			return err
		}
		if err == nil {
			c.noteDifference(&t, drift)
		}
	}
	if c.spec.Probe != nil {
		err = c.probe(ctx, p.Window)
	}
	c.result.Lookbacks = append(c.result.Lookbacks, t)
	return err
}

func (c *comparer) noteDifference(t *costing.Trial, drift refresh.Drift) {
	t.Differ = &costing.Difference{Missing: drift.Missing, Extra: drift.Extra, Changed: drift.Changed, Keys: []string{}}
	example := ""
	for _, sample := range drift.Samples {
		t.Differ.Keys, example = append(t.Differ.Keys, sample.Key), cmp.Or(example, ", such as "+sample.Key)
	}
	if t.Differ.Any() {
		c.warn(fault.Warn("results_differ",
			"Where their windows overlap, the incremental SQL lacks %d of the backfill's rows, adds %d and has other values in %d%s. "+
				"Look for logic that is in one SQL only, or a window function or join that the window cuts off. A source that changed between the two queries does this too.",
			drift.Missing, drift.Extra, drift.Changed, example))
	}
}

// try measures or estimates a plan. It gives the rows if there are any to compare.
func (c *comparer) try(ctx context.Context, p plan.Plan, t *costing.Trial) (rows *refresh.Fetched, err error) {
	c.trial, c.flaw, c.spent, t.Window = t, nil, 0, p.Window
	if t.SQL, err = p.Render(p.Window); err != nil {
		return nil, err
	}
	if c.result.Estimated {
		return nil, c.estimate(ctx, t.SQL, p.SQL.Field)
	}
	t.Rows = new(int64)
	rows, err = refresh.FetchOnly(ctx, refresh.Job{Spec: c.spec, Plan: p, Source: c, Store: c.service.store, Columns: c.shape.Returned()})
	if err != nil || c.flaw == nil {
		return rows, err
	}
	rows.Close()
	return nil, c.forgive(c.flaw)
}

func (c *comparer) estimate(ctx context.Context, sql, field string) error {
	estimate, err := c.source.Engine.Estimate(ctx, engine.Query{SQL: sql, Zone: c.spec.Zone})
	if err != nil {
		return locate(fault.From(err), field)
	}
	c.trial.Cost = c.trial.Cost.Add(c.source.Weights.Estimated(estimate))
	return nil
}

// probe adds the cost of the probe query to the trial.
func (c *comparer) probe(ctx context.Context, window period.Range) error {
	if start := c.spec.Grain.Floor(c.spec.ProbeLookback.Before(c.asOf)); start.Before(window.Start) {
		window.Start = period.Later(start, c.spec.StartAt(c.asOf))
	}
	sql, err := c.spec.Probe.Render(window, c.asOf)
	switch {
	case err != nil:
		return err
	case c.result.Estimated:
		return c.estimate(ctx, sql, c.spec.Probe.Field)
	}
	return c.Query(ctx, refresh.Query{Purpose: refresh.Probe, Field: c.spec.Probe.Field, SQL: sql}, nil)
}

// rowFlaws fail a run, but leave the cost of its SQL worth knowing.
var rowFlaws = []fault.Code{fault.NullKey, fault.DuplicateKey, fault.OutsideWindow, fault.SchemaMismatch, fault.TooLarge}

// forgive turns a flaw in the rows into a warning, and keeps any other error.
func (c *comparer) forgive(err error) error {
	why := fault.From(err)
	if err == nil || !slices.Contains(rowFlaws, why.Code) {
		return err
	}
	c.warn(fault.Warn(string(why.Code), "A run would fail, and the rows were not compared: %s. %s",
		why.Message, strings.TrimPrefix(why.Hint, "Nothing was changed. ")))
	return nil
}

// Query runs one statement of the trial, within the definition's timeout and budget.
func (c *comparer) Query(ctx context.Context, q refresh.Query, sink engine.Sink) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.spec.Timeout,
		fault.New(fault.Timeout, "%s was stopped after its timeout of %s", q.Field, c.spec.Timeout).WithField("timeout").
			WithHint("Raise timeout, or compare with estimate, which scans nothing."))
	defer cancel()
	weights, query := c.source.Weights, engine.Query{SQL: q.SQL, Zone: c.spec.Zone}
	if budget := c.spec.BudgetCU; budget > 0 {
		query.Watch = func(stats engine.Stats) error {
			if spent := c.spent + weights.Cost(stats).CU; spent > budget {
				return fault.New(fault.OverBudget, "%s was stopped at %.0f CU, past its budget_cu of %.0f", q.Field, spent, budget).
					WithField("budget_cu").WithHint("Raise budget_cu, or compare with estimate, which scans nothing.")
			}
			return nil
		}
	}
	into := &patientSink{sink: sink}
	stats, err := c.source.Engine.Run(ctx, query, into)
	cost := weights.Cost(stats)
	c.spent, c.trial.Cost, c.flaw = c.spent+cost.CU, c.trial.Cost.Add(cost), cmp.Or(c.flaw, into.flaw)
	if q.Purpose == refresh.Fetch {
		c.trial.EngineID, *c.trial.Rows = stats.ID, *c.trial.Rows+into.rows
	}
	unbooked := c.service.enterTrial(cost, weights, err != nil)
	if err != nil {
		return locate(fault.From(err), q.Field)
	}
	return unbooked
}

// enterTrial books a query of a comparison or a preview, which belongs to no API.
func (s *Service) enterTrial(cost costing.Cost, weights costing.Weights, failed bool) error {
	entry := costing.Entry{At: s.now(), Purpose: costing.ForCompare, Failed: failed, Cost: cost}.Priced(weights)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.commit(func(tx *cache.Tx) error { return s.book(tx, &record{Table: noTable}, entry.At, entry.Totals()) })
}

// patientSink reads on after a flaw in the rows, so that the query's whole cost is measured.
type patientSink struct {
	sink engine.Sink // nil to discard the rows
	flaw error
	rows int64
}

func (p *patientSink) Columns(columns []table.Column) error {
	if p.sink == nil {
		return nil
	}
	return p.bear(p.sink.Columns(columns))
}

func (p *patientSink) Row(row table.Row) error {
	if p.rows++; p.sink == nil {
		return nil
	}
	return p.bear(p.sink.Row(row))
}

func (p *patientSink) bear(err error) error {
	if err != nil && slices.Contains(rowFlaws, fault.From(err).Code) {
		p.sink, p.flaw = nil, err
		return nil
	}
	return err
}
