package simulation

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"tideline/internal/table"
	"tideline/queries"
)

// clockChanges are where histories are set. Each is within an hour of a change, or of a year's end.
var clockChanges = []struct{ zone, at string }{
	{"UTC", "2024-02-29T00:00:00Z"},
	{"UTC", "2026-01-01T00:00:00Z"},
	{"America/New_York", "2025-03-09T07:00:00Z"},
	{"America/New_York", "2025-11-02T06:00:00Z"},
	{"Australia/Lord_Howe", "2025-04-05T15:00:00Z"}, // by half an hour
	{"Australia/Lord_Howe", "2025-10-04T15:30:00Z"},
	{"Pacific/Chatham", "2025-04-05T14:00:00Z"}, // at a quarter to the hour
	{"Pacific/Chatham", "2025-09-27T14:00:00Z"},
	{"America/Havana", "2025-03-09T05:00:00Z"}, // no midnight
	{"America/Havana", "2025-11-02T05:00:00Z"}, // two midnights
	{"America/Santiago", "2025-04-06T03:00:00Z"},
	{"America/Santiago", "2025-09-07T04:00:00Z"},
	{"Pacific/Apia", "2011-12-30T10:00:00Z"},   // no 30 December
	{"Asia/Kathmandu", "1985-12-31T18:30:00Z"}, // the year began at 00:15
}

// form is a way in which a column holds time.
type form struct {
	kind   table.Kind
	option string // of the window function
	layout string // empty for a count since 1970
}

const isoWall = "2006-01-02T15:04:05"

// The first three cannot hold hours.
var forms = []form{
	{kind: table.Date, layout: time.DateOnly},
	{kind: table.Text, option: "text", layout: time.DateOnly},
	{kind: table.Integer, option: "yyyymmdd", layout: "20060102"},
	{kind: table.Timestamp, layout: isoWall},
	{kind: table.TimestampTZ, layout: time.RFC3339},
	{kind: table.Text, option: "text", layout: isoWall},
	{kind: table.Text, option: "text", layout: time.DateTime},
	{kind: table.Integer, option: "seconds"},
	{kind: table.Integer, option: "millis"},
}

func (f form) zoneless() bool { return f.layout != "" && f.layout != time.RFC3339 }

// The ways in which a definition's SQL is written.
const (
	windowed = "windowed" // one windowed SQL
	derived  = "derived"  // one plain SQL, which Tideline wraps
	paired   = "paired"   // a plain backfill and a windowed incremental
	plain    = "plain"    // no window anywhere
)

// The results that a definition asks of the source.
const (
	records   = "records"   // a table whose rows are edited in place
	changeLog = "changeLog" // several entries for a key, of which the latest wins
	totals    = "totals"    // sums by period and shop
)

// setup is the definition of one history, in the oracle's terms.
type setup struct {
	calendar
	form                                      form
	policy, style, result                     string
	keyed, timed, updated, softDeletes, probe bool
	guarded                                   bool // by max_shrink
	lookback, probeLookback, retention, batch span
	startBack                                 span
	startAt                                   time.Time
	retries                                   int
	// tardy histories have changes that come later than the lookback.
	tardy bool
	// begin is when the first run is made, some periods from the change of the clocks.
	begin, clockChange time.Time
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func oneIn(r *rand.Rand, n int) bool { return r.IntN(n) == 0 }

// upTo is a whole number of seconds from 0 to most.
func upTo(r *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(r.Int64N(int64(max(most, 0)/time.Second)+1)) * time.Second
}

var (
	lookbacks = map[string][]span{
		"hour":  {{0, "h"}, {20, "m"}, {90, "m"}, {2, "h"}, {4, "h"}, {1, "d"}},
		"day":   {{0, "d"}, {6, "h"}, {36, "h"}, {1, "d"}, {3, "d"}, {1, "w"}},
		"week":  {{0, "d"}, {3, "d"}, {1, "w"}, {2, "w"}, {1, "mo"}},
		"month": {{0, "d"}, {10, "d"}, {5, "w"}, {1, "mo"}, {2, "mo"}},
		"year":  {{0, "d"}, {45, "d"}, {6, "mo"}, {1, "y"}, {2, "y"}},
	}
	periodUnits = map[string]string{"hour": "h", "day": "d", "week": "w", "month": "mo", "year": "y"}
)

func newSetup(r *rand.Rand) setup {
	var s setup
	s.drawTime(r)
	s.policy = pick(r, "merge", "merge", "replace_window", "replace_window", "replace_window", "append", "append", "full")
	s.style = pick(r, windowed, windowed, windowed, derived, paired, plain)
	s.result = pick(r, records, records, changeLog, totals)
	revises := s.policy == "merge" || s.policy == "replace_window"
	switch {
	case s.policy == "full" && s.style != windowed:
		s.style = plain
	case s.policy == "replace_window" && s.style == plain:
		s.style = derived
	}
	s.keyed = (revises || oneIn(r, 2)) && !s.accumulates()
	if !s.keyed && s.result == changeLog {
		s.result = records
	}
	// Without a time column nothing tells Tideline that the window's bounds may be ambiguous.
	mayBeUntimed := s.policy != "replace_window" && (s.style == windowed || s.style == plain) && (s.grain != "hour" || !s.zoneless)
	s.timed = !s.accumulates() && (!mayBeUntimed || !oneIn(r, 5))
	s.updated = s.result == changeLog || (s.keyed && s.result == records && oneIn(r, 3))
	s.softDeletes = s.keyed && s.result != totals && oneIn(r, 2)
	s.probe = revises && s.timed && s.style != plain && oneIn(r, 3)
	if s.style == derived && !s.probe && oneIn(r, 5) {
		// Only Tideline's own filter can place text with an offset. It takes all text for zoneless.
		s.form, s.zoneless = form{kind: table.Text, layout: time.RFC3339}, true
	}
	s.guarded, s.tardy, s.retries = oneIn(r, 2), oneIn(r, 2), r.IntN(3)
	s.drawSpans(r)
	return s
}

func (s *setup) drawTime(r *rand.Rand) {
	change := pick(r, clockChanges...)
	zone, err := time.LoadLocation(change.zone)
	must(err)
	at, err := time.Parse(time.RFC3339, change.at)
	must(err)
	s.calendar = calendar{zone: zone, grain: pick(r, "hour", "hour", "hour", "day", "day", "day", "week", "month", "year")}
	if s.form = pick(r, pick(r, forms...), pick(r, forms...), pick(r, forms[3:5]...)); s.grain == "hour" {
		s.form = pick(r, forms[3:]...)
	}
	if layout := map[string]string{"month": "2006-01", "year": "2006"}[s.grain]; layout != "" && oneIn(r, 6) {
		s.form = form{kind: table.Text, option: "text", layout: layout}
	}
	s.zoneless = s.form.zoneless()
	s.clockChange = at
	s.begin = at.Add(4*s.length() - upTo(r, 12*s.length()))
}

func (s *setup) drawSpans(r *rand.Rand) {
	periods := func(least, most int) span { return span{least + r.IntN(most-least+1), periodUnits[s.grain]} }
	s.lookback = pick(r, lookbacks[s.grain]...)
	if s.probe && oneIn(r, 2) {
		s.probeLookback = periods(1, 12)
	}
	if s.timed && oneIn(r, 3) {
		s.retention = periods(1, 10)
	}
	if (s.style == plain && !s.timed) || oneIn(r, 3) {
		return
	}
	if oneIn(r, 2) {
		s.startBack = periods(1, 8)
	} else {
		s.startAt = s.begin.Add(-upTo(r, 8*s.length()))
	}
	if oneIn(r, 2) {
		s.batch = pick(r, periods(1, 4), periods(1, 4), lookbacks[s.grain][2])
	}
}

// accumulates reports whether each run adds its whole result.
func (s *setup) accumulates() bool { return s.policy == "append" && s.style == plain }

// text writes t as the time column shows it.
func (s *setup) text(t time.Time) string {
	switch {
	case s.form.option == "seconds":
		return strconv.FormatInt(t.Unix(), 10)
	case s.form.option == "millis":
		return strconv.FormatInt(t.UnixMilli(), 10)
	case s.form.zoneless():
		t = s.wall(t)
	case s.form.kind == table.Text:
		// Offsets from -11:00 to +14:00, and always the same one for an instant.
		return t.In(time.FixedZone("", int((t.Unix()/1800%26+26)%26-11)*3600)).Format(s.form.layout)
	}
	return t.UTC().Format(s.form.layout)
}

// instant reads what text writes.
func (s *setup) instant(text string) time.Time {
	if s.form.layout == "" {
		n, err := strconv.ParseInt(text, 10, 64)
		must(err)
		if s.form.option == "millis" {
			n /= 1000
		}
		return time.Unix(n, 0).UTC()
	}
	t, err := time.Parse(s.form.layout, text)
	must(err)
	if s.form.zoneless() {
		return s.first(t)
	}
	return t.UTC()
}

// sql selects the result from the source's rows that meet the condition.
func (s *setup) sql(condition string) string {
	switch {
	case s.result == totals:
		return "SELECT bucket AS t, shop AS id, sum(amount) AS amount, count(*) AS serial, max(loaded) AS loaded FROM events WHERE " + condition + " GROUP BY 1, 2"
	case s.keyed:
		return "SELECT id, stamp AS t, amount, serial, gone, loaded FROM events WHERE " + condition
	}
	return "SELECT stamp AS t, amount, loaded FROM events WHERE " + condition
}

func (s *setup) window() string {
	if s.form.option == "" {
		return `{{ window "stamp" }}`
	}
	return fmt.Sprintf(`{{ window "stamp" %q }}`, s.form.option)
}

func (s *setup) definition(r *rand.Rand, name string) queries.Definition {
	d := queries.Definition{
		Name: name, Source: name, Policy: s.policy, Grain: s.grain, Timezone: s.zone.String(), Retries: &s.retries,
		Lookback: s.lookback.String(), ProbeLookback: s.probeLookback.String(), Retention: s.retention.String(),
		Start: s.startBack.String(), Batch: s.batch.String(), IgnoreColumns: []string{"loaded"}, BackfillSQL: s.sql("TRUE"),
		Indexes: pick(r, nil, nil, [][]string{{"amount"}}, [][]string{{"t", "amount"}}),
	}
	switch {
	case s.style == windowed:
		d.BackfillSQL = s.sql(s.window())
	case s.style == paired:
		d.IncrementalSQL = s.sql(s.window())
	case s.style == plain && s.policy == "merge":
		d.IncrementalSQL = s.sql("recent")
	}
	if s.keyed {
		d.PrimaryKey = []string{"id"}
	}
	if s.keyed && s.result == totals {
		d.PrimaryKey = pick(r, []string{"t", "id"}, []string{"id", "t"})
	}
	if s.timed {
		d.TimeColumn = "t"
	}
	if s.timed && s.form.kind == table.Integer {
		d.TimeFormat = s.form.option
	}
	if !s.startAt.IsZero() {
		d.Start = s.startAt.Format(time.RFC3339)
	}
	if s.updated {
		d.UpdatedColumn = "serial"
	}
	if s.softDeletes {
		d.DeletedColumn = "gone"
	}
	if s.probe {
		d.ProbeSQL = "SELECT bucket, max(modified), count(*) FROM events WHERE " + s.window() + " GROUP BY 1"
	}
	if !s.guarded {
		d.MaxShrink = new(1.0)
	}
	return d
}

// must stops at a fault in the simulation itself.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
