package queries

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// aspect is a field's effective value, in a spelling that is the same for equal meanings.
type aspect struct{ field, value string }

// meaning lists what the rows mean, retention aside.
func (s *Spec) meaning() []aspect {
	d := s.Definition
	vars := []byte("{}")
	if len(d.Vars) > 0 {
		vars, _ = json.Marshal(d.Vars) // they hold only what JSON can
	}
	start := s.Grain.Floor(s.start.at).Format(time.DateTime)
	if back := s.start.back; back != nil {
		start = back.Canonical().String()
	}
	return []aspect{
		{"backfill_sql", canonicalSQL(d.BackfillSQL)},
		{"primary_key", canonicalNames(d.PrimaryKey...)},
		{"time_column", canonicalNames(d.TimeColumn)},
		{"time_format", s.TimeFormat},
		{"updated_column", canonicalNames(d.UpdatedColumn)},
		{"deleted_column", canonicalNames(d.DeletedColumn)},
		{"grain", string(s.Grain.Unit())},
		{"timezone", s.Zone.String()},
		{"source", s.Source},
		{"policy", string(s.Policy)},
		{"vars", string(vars)},
		{"start", start},
	}
}

func canonicalNames(names ...string) string { return strings.ToLower(fmt.Sprintf("%q", names)) }

// canonicalSQL drops what editors add or remove unasked.
func canonicalSQL(sql string) string {
	var b strings.Builder
	for line := range strings.Lines(sql) {
		b.WriteString(strings.TrimRightFunc(line, unicode.IsSpace) + "\n")
	}
	return strings.TrimRight(strings.TrimSpace(b.String()), "; \n")
}

// Changes lists the fields in which s gives the rows another meaning than old
// did. Any at all calls for a rebuild.
func (s *Spec) Changes(old *Spec) []string {
	var fields []string
	was := old.meaning()
	for i, now := range s.meaning() {
		// A new grain or zone moves the start, but the user did not edit that.
		movedStart := now.field == "start" && s.Definition.Start == old.Definition.Start
		// Watch brings its own default policy, which the cached rows suit as well.
		movedPolicy := now.field == "policy" && s.Definition.Watch != old.Definition.Watch && s.Policy.revises() && old.Policy.revises()
		if now != was[i] && !movedStart && !movedPolicy && (now.field != "backfill_sql" || !s.onlyReformats(old)) {
			fields = append(fields, now.field)
		}
	}
	if s.Grain != old.Grain && s.Grain.Unit() == old.Grain.Unit() {
		fields = append(fields, "period_start")
	}
	// Rows that were dropped do not come back; a shorter retention only drops more.
	if old.Retention != nil && (s.Retention == nil || s.Retention.Approx() > old.Retention.Approx()) {
		fields = append(fields, "retention")
	}
	return fields
}

// Fingerprint is the same for two specs if the pieces of one's backfill can serve the other's.
func (s *Spec) Fingerprint() string {
	d := s.Definition
	aspects := append(s.meaning(),
		aspect{"retention", d.Retention},
		aspect{"batch", d.Batch},
		aspect{"ignore_columns", canonicalNames(d.IgnoreColumns...)},
		aspect{"indexes", strings.ToLower(fmt.Sprintf("%q", d.Indexes))},
		aspect{"probe_sql", canonicalSQL(d.ProbeSQL)},
		aspect{"probe_lookback", d.ProbeLookback},
	)
	if s.Policy == Append || s.Probe != nil { // it then bounds the backfill, or its probe
		aspects = append(aspects, aspect{"lookback", s.Lookback.String()})
	}
	// Only if they are set, so that a backfill begun by an earlier release goes on.
	for _, a := range []aspect{{"period_start", d.PeriodStart}, {"margin", d.Margin}, {"lookahead", d.Lookahead}} {
		if a.value != "" {
			aspects = append(aspects, a)
		}
	}
	return digest(aspects)
}

// WindowFingerprint is the same for two specs if what a window check found of one holds for the other.
func (s *Spec) WindowFingerprint() string {
	d := s.Definition
	return digest([]aspect{{"", s.Fingerprint()}, {"incremental_sql", canonicalSQL(d.IncrementalSQL)},
		{"lookback", d.Lookback}, {"check_windows", fmt.Sprint(s.CheckWindows)}})
}

func digest(aspects []aspect) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", aspects))
	return hex.EncodeToString(sum[:16])
}
