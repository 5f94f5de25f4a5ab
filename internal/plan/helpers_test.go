package plan

import (
	"strings"
	"testing"
	"time"

	"tideline/internal/period"
	"tideline/internal/table"
	"tideline/queries"
)

// The kinds of SQL, each for a definition keyed by id with a lookback of 3 days.
const (
	keyed       = "primary_key: id\nlookback: 3d\n"
	windowedSQL = "time_column: t\nbackfill_sql: SELECT * FROM s WHERE {{ window \"t\" }}\n"
	derivedSQL  = "time_column: t\nbackfill_sql: SELECT * FROM s\n"
	plainSQL    = derivedSQL + "incremental_sql: SELECT * FROM s WHERE t >= CURRENT_DATE - 3\n"
	probeSQL    = "probe_sql: SELECT t, count(*) FROM s WHERE {{ window \"t\" }} GROUP BY 1\n"
	newYorkHour = "grain: hour\ntimezone: America/New_York\n"
)

// at reads a time in UTC, to the day or the minute. No text is no time.
func at(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	t, err := time.Parse("2006-01-02 15:04"[:len(text)], text)
	if err != nil {
		panic(err)
	}
	return t
}

// span reads START..END, in which either may be left out.
func span(text string) period.Range {
	start, end, _ := strings.Cut(text, "..")
	return period.Range{Start: at(start), End: at(end)}
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return strings.TrimSuffix(t.UTC().Format("2006-01-02 15:04"), " 00:00")
}

func spanText(ranges ...period.Range) string {
	texts := make([]string, len(ranges))
	for i, r := range ranges {
		texts[i] = timeText(r.Start) + ".." + timeText(r.End)
	}
	return strings.Join(texts, ", ")
}

func compile(t *testing.T, definition string) *queries.Spec {
	t.Helper()
	d, err := queries.Parse([]byte(definition), "api")
	if err != nil {
		t.Fatal(err)
	}
	spec, err := queries.Compile(d)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func axisOf(t *testing.T, spec *queries.Spec, kind table.Kind) *Axis {
	t.Helper()
	if spec.Definition.TimeColumn == "" {
		return nil
	}
	axis, err := NewAxis(spec, table.Column{Name: "t", Type: table.Type{Kind: kind}})
	if err != nil {
		t.Fatal(err)
	}
	return axis
}

// api plans the runs of one definition in turn.
type api struct {
	t        *testing.T
	spec     *queries.Spec
	axis     *Axis
	coverage Coverage
}

func newAPI(t *testing.T, definition string, kind table.Kind) *api {
	t.Helper()
	spec := compile(t, definition)
	return &api{t: t, spec: spec, axis: axisOf(t, spec, kind)}
}

func (a *api) try(r Request) (Plan, error) {
	r.Axis, r.Lookback = a.axis, a.spec.Lookback
	return Make(a.spec, a.coverage, r)
}

func (a *api) run(r Request) Plan {
	a.t.Helper()
	p, err := a.try(r)
	if err != nil {
		a.t.Fatal(err)
	}
	// Stored coverage comes back in UTC.
	a.coverage = p.Next.in(time.UTC)
	return p
}

// refresh plans a refresh at each time, and gives the last.
func (a *api) refresh(times ...string) (p Plan) {
	a.t.Helper()
	for _, asOf := range times {
		p = a.run(Request{Kind: Refresh, AsOf: at(asOf)})
	}
	return p
}

// traits names what a plan may do, and what it warns of.
func traits(p Plan) string {
	names := []string{p.SQL.Field}
	for _, trait := range []struct {
		name string
		set  bool
	}{
		{"wrap", p.Wrap}, {"bounded", p.Bounded}, {"whole", p.Whole}, {"replace", p.Replace}, {"all", p.ReplaceAll},
		{"short", p.MayFallShort}, {"gap=" + timeText(p.Gap), !p.Gap.IsZero()}, {"expire=" + timeText(p.Expire), !p.Expire.IsZero()},
	} {
		if trait.set {
			names = append(names, trait.name)
		}
	}
	for _, w := range p.Warnings {
		names = append(names, w.Code)
	}
	return strings.Join(names, " ")
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}
