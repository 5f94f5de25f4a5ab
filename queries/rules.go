package queries

import (
	"slices"
	"strings"

	"tideline/internal/fault"
	"tideline/internal/period"
)

// checkTogether applies the rules between fields, and gives the first that is broken.
func (s *Spec) checkTogether() error {
	d := s.Definition
	var (
		keyed    = len(d.PrimaryKey) > 0
		timed    = d.TimeColumn != ""
		revises  = s.Policy.revises()
		plain    = s.Incremental != nil && !s.Incremental.Windowed
		ahead    = s.OpenEnded || !s.Lookahead.IsZero()
		auto     = d.Lookback == autoLookback
		ignored  = func(name string) bool { return slices.ContainsFunc(d.IgnoreColumns, sameName(name)) }
		policy   = "policy " + string(s.Policy)
		addTime  = "Set time_column to the result's column of dates or times."
		addEnd   = "Bound it with .End too, as {{ window \"column\" }} does, or set time_column."
		addKey   = "Set primary_key to the columns that identify a row."
		addAuto  = "Set lookback: auto, or remove it."
		windowed = "In place of its fixed dates, " + windowEdit + "; or remove incremental_sql and set time_column."
	)
	for _, rule := range []struct {
		broken               bool
		field, message, hint string
	}{
		{revises && !keyed, "primary_key", "it is missing, and " + policy + " matches rows by key",
			addKey + " Rows without a key can use policy append or full."},
		{revises && d.Lookback == "" && !d.Watch, "lookback", "it is missing",
			"Say how late a row can reach the source, such as lookback: 3d, or set watch: true. To reload everything each time, set policy: full."},
		{!keyed && d.UpdatedColumn != "", "updated_column", "it needs a primary_key", addKey},
		{!keyed && d.DeletedColumn != "", "deleted_column", "it needs a primary_key", addKey},
		{d.UpdatedColumn != "" && strings.EqualFold(d.UpdatedColumn, d.DeletedColumn), "deleted_column",
			"it is also the updated_column", "Name a column that is true in a deleted row."},
		{slices.ContainsFunc(d.PrimaryKey, sameName(d.DeletedColumn)), "deleted_column",
			"it is part of the primary_key, so it would hide no other row", "Take it out of the key."},
		{slices.ContainsFunc(d.PrimaryKey, ignored), "ignore_columns", "it names a column of the primary_key", "Take that column out of ignore_columns."},
		{ignored(d.TimeColumn), "ignore_columns", "it names the time_column", "Take that column out of ignore_columns."},
		{ignored(d.DeletedColumn), "ignore_columns", "it names the deleted_column", "Take that column out of ignore_columns."},

		{s.Probe != nil && !revises, "probe_sql", policy + " does not fetch changed periods",
			"Remove probe_sql, or use policy replace_window or merge."},
		{s.Probe != nil && !timed, "time_column", "it is missing, and probe_sql needs it", addTime},
		{s.Probe != nil && !s.Probe.Windowed, "probe_sql", "it must be windowed", "Group it by period, and " + windowEdit + "."},
		{s.Probe != nil && plain, "incremental_sql", "it is plain, and probe_sql needs windowed SQL to fetch single periods", windowed},
		{s.Probe == nil && d.ProbeLookback != "", "probe_lookback", "it needs probe_sql", "Add probe_sql, or remove it."},

		{s.Policy == ReplaceWindow && !timed, "time_column", "it is missing, and " + policy + " needs it", addTime},
		{s.Policy == ReplaceWindow && plain, "incremental_sql", "it is plain, and " + policy + " needs windowed SQL to know what it may delete", windowed},
		{s.Policy == Append && !plain && !s.Backfill.Windowed && !timed, "time_column",
			"it is missing, so plain backfill_sql would load periods that append then adds again", addTime},
		{s.Policy == Append && !plain && !timed && s.Backfill.endless, "backfill_sql",
			"it does not stop at the window's end, so append would add the later rows again", addEnd},
		{s.Policy == Append && !plain && !timed && s.Incremental.endless, "incremental_sql",
			"it does not stop at the window's end, so append would add the later rows again", addEnd},
		{s.Policy == Append && plain && s.Audit != nil, "audit",
			"with plain SQL, " + policy + " keeps past results that the source cannot give again", "Remove audit."},

		{!s.Margin.IsZero() && !timed, "time_column", "it is missing, and margin needs it to drop the rows outside the window", addTime},
		{ahead && s.Policy == Append, "lookahead", policy + " reads a period only once it has passed", "Remove lookahead, or use policy replace_window."},
		{s.OpenEnded && s.Probe != nil, "lookahead", "probe_sql needs a window that ends", "Give lookahead a duration, such as 2y."},
		{s.Retention != nil && !timed, "time_column", "it is missing, and retention needs it", addTime},
		{d.TimeFormat != "" && !timed, "time_column", "it is missing, and time_format describes it", addTime},
		{d.TimeFormat == defaultTimeFormat && s.Grain == period.Hour, "time_format", "yyyymmdd cannot tell hours apart",
			"Use grain: day, or a column of seconds or millis."},
		{s.Batch != nil && d.Start == "", "start", "it is missing, and batch needs it", fieldHint("start")},
		{s.Batch != nil && !s.Backfill.Windowed && !timed, "batch", "plain backfill_sql cannot be read in pieces without a time_column",
			"Set time_column, or in backfill_sql " + windowEdit + "."},
		{s.Batch != nil && !timed && (s.Backfill.endless || (s.Incremental != nil && s.Incremental.endless)), "batch",
			"the SQL does not stop at the window's end, so each piece would return the rows of the later ones too", addEnd},
		{d.Audit != nil && d.Audit.Slice != "" && d.Audit.Slice != wholeSlice && !timed, "time_column",
			"it is missing, and an audit of a slice needs it", addTime + " Or audit everything, with slice: all."},

		{s.Auto != nil && plain, "lookback", "auto cannot move the window of plain incremental_sql, whose lookback is in its text", windowed},
		{s.Auto != nil && !timed, "time_column", "it is missing, and lookback: auto needs it", addTime},
		{!auto && d.MinLookback != "", "min_lookback", "it applies to lookback: auto only", addAuto},
		{!auto && d.MaxLookback != "", "max_lookback", "it applies to lookback: auto only", addAuto},
		{!auto && d.AuditShare != nil, "audit_share", "it applies to lookback: auto only", addAuto},

		{s.Public && s.Sensitivity > General, "access", "an API whose sensitivity is " + s.Sensitivity.String() + " cannot be public",
			"Remove access: public, and give its readers tokens."},
	} {
		if rule.broken {
			return invalid(rule.field, rule.hint, "%s", rule.message)
		}
	}
	return nil
}

func sameName(name string) func(string) bool {
	return func(other string) bool { return strings.EqualFold(name, other) }
}

func (s *Spec) warnings() (warnings []fault.Warning) {
	d := s.Definition
	unused := func(when bool, field, why string) {
		if when {
			warnings = append(warnings, fault.Warn("unused_field", "%s has no effect: %s.", field, why))
		}
	}
	const reloads = "policy full reloads every row with backfill_sql"
	unused(s.Policy == Full && d.IncrementalSQL != "", "incremental_sql", reloads)
	unused(s.Policy == Full && d.Lookback != "", "lookback", reloads)
	unused(s.Policy == Append && !s.Incremental.Windowed && !s.Backfill.Windowed && !s.Lookback.IsZero(), "lookback",
		"with plain SQL, policy append adds each run's whole result")
	unused(d.Start != "" && !s.Backfill.Windowed && d.TimeColumn == "", "start",
		"backfill_sql is plain, and there is no time_column to filter it on")
	unused(s.Probe != nil && d.ProbeLookback != "" && s.Auto == nil && s.ProbeLookback.Approx() < s.Lookback.Approx(), "probe_lookback",
		"a probe reads the lookback at least")

	unused(!s.Margin.IsZero() && !s.Backfill.Windowed && (s.Incremental == nil || !s.Incremental.Windowed), "margin",
		"the SQL is plain, and has no window to widen")

	for _, q := range []*SQL{s.Backfill, s.Incremental, s.Probe} {
		if q != nil && q.commentedWindow {
			warnings = append(warnings, fault.Warn("window_in_comment",
				"%s uses the window only inside an SQL comment, so it counts as plain SQL. Take the filter out of the comment, or remove it.", q.Field))
			break
		}
	}
	for _, q := range []*SQL{s.Incremental, s.Backfill} {
		inPieces := s.Policy != Full || s.Batch != nil
		if q != nil && inPieces && q.Windowed && !q.Derived && q.Traits.overAcrossPeriods && s.Margin.IsZero() {
			warnings = append(warnings, fault.Warn("window_function",
				"%s is windowed and uses OVER across periods, which sees one window's rows only. For a moving average or lag, set margin. %s",
				q.Field, runningTotalHint))
			break
		}
	}
	if len(s.Refs) > 0 && s.Schedule != nil {
		warnings = append(warnings, fault.Warn("refreshed_twice",
			"%s is refreshed whenever a parent changes, so its schedule refreshes it twice. Remove schedule, unless its SQL depends on the time.", s.Name))
	}
	return append(warnings, s.groupingWarnings()...)
}
