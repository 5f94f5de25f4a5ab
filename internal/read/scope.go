package read

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"tideline/internal/fault"
	"tideline/internal/rowfilter"
	"tideline/internal/table"
)

// A scope is the part of a filtered API that one caller sees.
type scope struct {
	set    bool       // For or Unfiltered made it
	values [][]string // of the claim of each rule; nil if all rows are seen
	key    string     // the rules with their values, for tags, cursors and caches
}

// For gives the Source as a reader with these claims sees it: every method of the
// result reads only the rows that the row filter leaves. It shares s's pin.
func (s *Source) For(claims rowfilter.Claims) (*Source, error) {
	if len(s.RowFilter) == 0 {
		return s, nil
	}
	sc := scope{set: true, values: make([][]string, len(s.RowFilter))}
	key := make([]byte, 0, 64)
	for i, rule := range s.RowFilter {
		values, err := claims.Values(rule.Claim)
		if errors.Is(err, rowfilter.ErrMissing) {
			return nil, fault.New(fault.Forbidden, "%s shows each reader its own rows, and this token has no claim %q", s.API, rule.Claim).
				WithField("claims."+rule.Claim).WithHint(`Use a token with "claims": {%q: VALUE}.`, rule.Claim)
		} else if err != nil {
			return nil, badClaim(rule, "the claim %q %v", rule.Claim, err)
		}
		sc.values[i] = values
		key = strconv.AppendQuote(append(key, ';'), rule.Column)
		for _, v := range values {
			key = strconv.AppendQuote(key, v)
		}
	}
	sc.key = string(key)
	return s.within(sc), nil
}

// Unfiltered gives the Source with all its rows, for editors, admins and runs. It shares s's pin.
func (s *Source) Unfiltered() *Source {
	if len(s.RowFilter) == 0 {
		return s
	}
	return s.within(scope{set: true})
}

// Filtered reports whether the caller sees only some of the rows. Version still
// holds all of them, so nothing of it but its number may be shown.
func (s *Source) Filtered() bool {
	return len(s.RowFilter) > 0 && (!s.scope.set || s.scope.values != nil)
}

// within copies the Source field by field, since it holds a sync.Once.
func (s *Source) within(sc scope) *Source {
	return &Source{
		API: s.API, Description: s.Description, Sensitivity: s.Sensitivity, Public: s.Public, RowFilter: s.RowFilter,
		Version: s.Version, Snapshots: s.Snapshots, Open: s.Open,
		Style: s.Style, Zone: s.Zone, Calendar: s.Calendar, Secret: s.Secret, ScanLimit: s.ScanLimit,
		RefreshedAt: s.RefreshedAt, CoveredThrough: s.CoveredThrough, NextRunAt: s.NextRunAt, OverdueAt: s.OverdueAt,
		Failed: s.Failed, DriftRows: s.DriftRows,
		scope: sc, state: s.shared(),
	}
}

// addRowFilter adds a filter for each rule. The planner treats them as any others,
// so a key or an index that begins with their columns is read only in the caller's range.
func (q *Query) addRowFilter() error {
	s := q.source
	if len(s.RowFilter) > 0 && !s.scope.set {
		return fmt.Errorf("%s has a row filter, and was read with no caller", s.API)
	}
	for i, values := range s.scope.values {
		rule := s.RowFilter[i]
		at := table.Find(q.view.columns, rule.Column)
		if at < 0 || slices.ContainsFunc(q.view.layouts, func(l *layout) bool { return table.Find(l.columns, rule.Column) < 0 }) {
			return fault.New(fault.Forbidden, "these rows of %s were loaded without the column %q, which its row filter needs", s.API, rule.Column).
				WithHint("Ask for a later snapshot or the latest rows. If those lack it too, wait for the API's rebuild.")
		}
		f, err := q.compileTest(at, Condition{Op: In, Values: values})
		if err != nil {
			return badClaim(rule, "the claim %q does not fit the row filter of %s: %s", rule.Claim, s.API, fault.From(err).Message)
		}
		f.ofRowFilter = true
		q.filters = append(q.filters, f)
	}
	return nil
}

func badClaim(rule rowfilter.Rule, message string, args ...any) error {
	return fault.New(fault.BadValue, message, args...).WithField("claims."+rule.Claim).
		WithHint("Use a token whose claim is a value of the column %q, or a list of such values.", rule.Column)
}
