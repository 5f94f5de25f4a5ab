package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/refresh"
	"tideline/internal/table"
	"tideline/queries"
)

// settleRows decides whether the cached rows outlive the edit, and sets the record's columns.
func (e *edit) settleRows() error {
	rec, rebuild := &e.rec, e.options.Rebuild
	if rec.Version == 0 || (rebuild != nil && *rebuild) || (rebuild == nil && rec.RebuildPending) {
		rec.RebuildPending, rec.Returned = rec.Version > 0, e.checked.returned
		shape, err := refresh.Bind(e.spec, rec.Returned)
		if err == nil && rec.Version == 0 {
			rec.Shown = shown(shape.Layout.Columns)
		}
		return err
	}
	meaning := []string{"definition"}
	if e.old != nil {
		meaning = e.spec.Changes(e.old)
	}
	if rebuild != nil {
		rec.Inputs = ""
		return e.keepRows(meaning)
	}
	if len(meaning) > 0 {
		return e.rebuildRequired(meaning, "changing "+strings.Join(meaning, ", ")+" changes what the rows mean",
			"or with rebuild=false to keep the rows as they are")
	}
	e.keepsProbes = true
	if _, _, err := refresh.Match(rec.Returned, e.checked.returned, "backfill_sql"); err != nil && len(e.spec.Refs) == 0 {
		e.notes = append(e.notes, fault.Warn(string(fault.SchemaMismatch), "%s. Refreshes will fail until the definition is applied with rebuild=true, or with rebuild=false to add a column.", fault.From(err).Message))
	}
	return nil
}

func (e *edit) rebuildRequired(fields []string, why, otherwise string) *fault.Error {
	cu, cost := e.service.backfillCU(&e.rec), ""
	if cu != nil {
		cost = fmt.Sprintf("; the last backfill cost %.0f CU", *cu)
	}
	err := fault.New(fault.RebuildRequired, "%s needs a rebuild: %s%s", e.spec.Name, why, cost).
		WithHint("Nothing was changed. Apply it again with rebuild=true, and the old rows serve until the new ones are loaded, %s.", otherwise)
	err.Details.Fields, err.Details.BackfillCU = fields, cu
	return err
}

// keepRows checks that the cached rows fit the new definition, whose extra columns go after theirs.
func (e *edit) keepRows(meaning []string) (err error) {
	if e.base, err = e.service.open(&e.rec); err != nil {
		return err
	}
	stored := e.base.Layout()
	old := stored.Columns
	if len(e.spec.Definition.PrimaryKey) == 0 && old[0].Name == refresh.IDColumn && table.Find(e.checked.returned, refresh.IDColumn) < 0 {
		old = old[1:]
	}
	columns := slices.Clone(old)
	for _, c := range e.checked.returned {
		if table.Find(old, c.Name) < 0 {
			columns = append(columns, c)
		}
	}
	if columns, _, err = refresh.Match(columns, e.checked.returned, "backfill_sql"); err != nil {
		mismatch := fault.From(err)
		refusal := e.rebuildRequired(meaning, "the rows cannot be kept, as "+mismatch.Message, "or keep the old columns as they were")
		refusal.Details.Missing, refusal.Details.Retyped = mismatch.Details.Missing, mismatch.Details.Retyped
		return refusal
	}
	shape, err := refresh.Bind(e.spec, columns)
	if err != nil {
		return err
	}
	if !slices.Equal(shape.Layout.Key, stored.Key) || shape.Layout.Columns[0].Name != stored.Columns[0].Name {
		return e.rebuildRequired([]string{"primary_key"}, "the rows cannot be kept under another key", "or keep the key as it was")
	}
	e.rec.Returned, e.rec.Added, e.rec.RebuildPending = columns, e.rec.Added+len(columns)-len(old), false
	return e.keepCoverage(meaning)
}

// keepCoverage fits the coverage of kept rows to the new definition's periods.
func (e *edit) keepCoverage(meaning []string) error {
	spec, c := e.spec, &e.rec.Coverage
	floor := func(t time.Time) time.Time { return spec.Grain.Floor(t.In(spec.Zone)) }
	if c.Start, c.Cutoff = floor(c.Start), floor(c.Cutoff); slices.Contains(meaning, "start") {
		c.Start = spec.StartAt(c.Through.In(spec.Zone))
	}
	if spec.Policy != queries.Append || !spec.Incremental.Windowed || !slices.Contains(meaning, "policy") {
		return nil
	}
	// Append goes on from End, so the periods that had not settled must come again.
	if len(spec.Definition.PrimaryKey) == 0 {
		return e.rebuildRequired([]string{"policy"}, "the rows cannot be kept, as append would add those of the open periods twice", "or keep the policy as it was")
	}
	c.End = floor(spec.Lookback.Before(c.Through.In(spec.Zone)))
	return nil
}

// relayout stages the kept rows under their new columns and indexes. It reads no source.
func (e *edit) relayout(ctx context.Context) error {
	if e.rec.needsBackfill() {
		return nil
	}
	shape, err := refresh.Bind(e.spec, e.rec.Returned)
	if err != nil {
		return err
	}
	if e.base == nil {
		if e.base, err = e.service.open(&e.rec); err != nil {
			return err
		}
	}
	if e.staging, err = e.service.store.Stage(e.rec.Table, e.base, shape.Layout); err != nil {
		return err
	}
	var version *cache.Version
	if version, err = e.staging.Finish(ctx); err == nil {
		e.rec.Version, e.rec.Shown = version.Number(), shown(shape.Layout.Columns)
	}
	return err
}
