package queries

import (
	"slices"
	"strings"

	"tideline/internal/period"
	"tideline/internal/sqltext"
)

// Traits are what the text of a query suggests about its rows. A view can hide
// any of them, so they steer how far a window check reads and which remedy it
// names, and never decide its verdict.
type Traits struct {
	// SpansPeriods says that a row may be made of inputs from other periods than its own.
	SpansPeriods bool
	// GroupsAcrossPeriods says that rows are sums or counts for a key that has no period in it.
	GroupsAcrossPeriods bool
	// Unbounded says that there is no limit to how old a row's inputs are, as in a running or lifetime total.
	Unbounded bool
	// Combines says that a row may be made of several inputs.
	Combines bool
	// ReadsClock says that the rows depend on the present, by the engine's clock or by as_of.
	ReadsClock bool
	// PicksLatest says that the SQL chooses each key's last row by some order.
	PicksLatest bool
	// Random says that two runs over the same data may differ.
	Random bool
	// Buckets says that the time column is computed by more than rounding to the grain.
	Buckets bool

	overAcrossPeriods bool
}

const (
	totals = "sum count avg min count_if approx_distinct approx_count_distinct array_agg list string_agg listagg min_by arg_min median stddev"
	chance = "random rand uuid gen_random_uuid shuffle tablesample sample any_value arbitrary approx_percentile approx_quantile"
)

// traitsOf reads two renderings of a query, for windows that start at different times.
func (s *Spec) traitsOf(other, sample string) Traits {
	d, sql := s.Definition, sqltext.Tokenize(sample)
	labels := sql.SelectedAs(d.TimeColumn)
	t := Traits{
		Random:      sql.Has(chance),
		PicksLatest: sql.Has("max_by arg_max argmax"),
		Buckets:     (sql.Has("group") || sql.Has("distinct")) && slices.ContainsFunc(labels, s.makesBuckets),
	}
	for _, over := range sql.Overs() {
		byKey := len(d.PrimaryKey) > 0 && !slices.ContainsFunc(d.PrimaryKey, func(name string) bool { return !over.Partition.Names(name) })
		switch {
		case d.TimeColumn != "" && over.Partition.Names(d.TimeColumn), slices.ContainsFunc(labels, within(over.Partition)):
		case byKey && over.Rest.Has("desc"):
			t.PicksLatest = true
		default:
			t.overAcrossPeriods = true
			t.Unbounded = t.Unbounded || over.Rest.Has("unbounded") || !over.Rest.Has("preceding following") && !sql.Has("lag lead")
		}
	}
	periodInKey := d.TimeColumn != "" && (len(d.PrimaryKey) == 0 || slices.ContainsFunc(d.PrimaryKey, sameName(d.TimeColumn)))
	groups := sql.Count("group")
	t.GroupsAcrossPeriods = groups > 0 && !periodInKey && sql.Has(totals)
	t.Combines = sql.Has("group over distinct")
	t.Unbounded = t.Unbounded || t.GroupsAcrossPeriods && slices.ContainsFunc(labels, func(label sqltext.Tokens) bool { return label.Has("max") })
	t.SpansPeriods = t.GroupsAcrossPeriods || t.overAcrossPeriods || groups > 1 || sql.Has("with") && sql.Has("join exists") ||
		differingTokens(sqltext.Tokenize(other), sql) > 1 || slices.ContainsFunc(labels, func(label sqltext.Tokens) bool { return label.Has("min") })
	return t
}

// within gives a test of whether an expression stands in the tokens.
func within(tokens sqltext.Tokens) func(sqltext.Tokens) bool {
	return func(expr sqltext.Tokens) bool {
		return strings.Contains(" "+strings.Join(tokens, " ")+" ", " "+strings.Join(expr, " ")+" ")
	}
}

// differingTokens counts the places in which a query follows the window's start.
func differingTokens(a, b sqltext.Tokens) int {
	count := max(len(a), len(b)) - min(len(a), len(b))
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			count++
		}
	}
	return count
}

// makesBuckets reports whether an expression shifts times, or rounds them to more than the grain.
func (s *Spec) makesBuckets(expr sqltext.Tokens) bool {
	if expr.Has("time_bucket date_bin make_date floor % case '%y-%m' '%y'") {
		return true
	}
	return slices.ContainsFunc(expr, func(token string) bool {
		unit, err := period.ParseGrain(strings.Trim(token, "'"))
		if err != nil || token[0] != '\'' || !expr.Has("date_trunc") {
			return false
		}
		// A shifted day is still a day, but a shifted week has other bounds.
		shifted := expr.Has("+ - date_add") && (unit != period.Day || s.Grain == period.Hour)
		return shifted || unit.Periods(1).Approx() > s.Grain.Periods(1).Approx()
	}) || expr.Has("-") && expr.Has("dayofweek day_of_week dow isodow weekday hour")
}
