package service

import (
	"maps"
	"slices"
	"strings"
	"time"

	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/table"
	"tideline/queries"
)

// API is a definition with what has been done for it. A reader is shown neither
// the definition nor the runs, which hold SQL.
type API struct {
	Name           string              `json:"name"`
	Description    string              `json:"description,omitempty"`
	Definition     *queries.Definition `json:"definition,omitempty"`
	Revision       uint64              `json:"revision"`
	Owner          string              `json:"owner"`
	Source         string              `json:"source,omitempty"` // none for an API on refs
	Policy         queries.Policy      `json:"policy"`
	Lookback       *period.Duration    `json:"lookback"` // the one in force
	Public         bool                `json:"public"`
	Sensitivity    queries.Sensitivity `json:"sensitivity"` // with what it inherits
	Endorsement    string              `json:"endorsement,omitempty"`
	Columns        []Column            `json:"columns"`
	RowCount       int64               `json:"row_count"`
	Version        uint64              `json:"version"` // 0 before the backfill
	CoveredThrough *time.Time          `json:"covered_through"`
	RefreshedAt    *time.Time          `json:"refreshed_at"`
	NextWindow     *period.Range       `json:"next_window"` // of a refresh now
	Stale          bool                `json:"stale"`
	DriftRows      int64               `json:"drift_rows"` // found by audits and not yet mended
	RebuildPending bool                `json:"rebuild_pending"`
	Paused         bool                `json:"paused"`
	NextRunAt      *time.Time          `json:"next_run_at"`
	NextAuditAt    *time.Time          `json:"next_audit_at"`
	Lineage        Lineage             `json:"lineage"`
	ActiveRun      *Run                `json:"active_run,omitempty"`
	LastRun        *Run                `json:"last_run,omitempty"` // without its queries
	Warnings       []fault.Warning     `json:"warnings"`
	CreatedAt      time.Time           `json:"created_at"`
	UpdatedAt      time.Time           `json:"updated_at"`
}

// Column is a column as clients are told of it.
type Column struct {
	Name string     `json:"name"`
	Type table.Kind `json:"type"`
}

func shown(columns []table.Column) []Column {
	out := make([]Column, len(columns))
	for i, c := range columns {
		out[i] = Column{Name: c.Name, Type: c.Type.Kind}
	}
	return out
}

// Lineage is the APIs that one refs, and those that ref it, as far as the caller may read them.
type Lineage struct {
	Parents  []string `json:"parents"`
	Children []string `json:"children"`
}

// Filter narrows a list. Empty fields match all.
type Filter struct {
	Endorsement string // promoted, certified or none
	Owner       string
	Text        string // in the name, description, owner or labels
}

func (f Filter) matches(rec *record) bool {
	def := &rec.Definition
	endorsed := f.Endorsement == "" || strings.EqualFold(f.Endorsement, def.Endorsement) ||
		(def.Endorsement == "" && strings.EqualFold(f.Endorsement, "none"))
	text := strings.ToLower(strings.Join(append([]string{rec.Name, def.Description, rec.Owner}, def.Labels...), "\n"))
	return endorsed && (f.Owner == "" || f.Owner == rec.Owner) && strings.Contains(text, strings.ToLower(f.Text))
}

// Get shows one API.
func (s *Service) Get(c Caller, name string) (API, error) {
	s.mu.Lock()
	a, err := s.readable(c, Reader, name)
	if err != nil {
		s.mu.Unlock()
		return API{}, err
	}
	show := s.show(c, a, s.children())
	s.mu.Unlock()
	return show(), nil
}

// List shows the APIs that the caller may read, by name.
func (s *Service) List(c Caller, f Filter) ([]API, error) {
	if err := c.need(Reader); err != nil {
		return nil, err
	}
	if choices := []string{"promoted", "certified", "none"}; f.Endorsement != "" && !slices.Contains(choices, strings.ToLower(f.Endorsement)) {
		return nil, fault.New(fault.BadRequest, "%.80q is not an endorsement", f.Endorsement).
			WithField("endorsement").WithHint("%s", fault.Suggest(f.Endorsement, choices))
	}
	s.mu.Lock()
	var shows []func() API
	children := s.children()
	for _, name := range slices.Sorted(maps.Keys(s.apis)) {
		if a := s.apis[name]; s.mayRead(c, &a.rec) && f.matches(&a.rec) {
			shows = append(shows, s.show(c, a, children))
		}
	}
	s.mu.Unlock()
	list := make([]API, len(shows))
	for i, show := range shows {
		list[i] = show()
	}
	return list, nil
}

// show takes what it needs under s.mu. The function that it returns does the slow rest, and needs no lock.
func (s *Service) show(c Caller, a *api, children map[string][]string) func() API {
	rec, compile, now := a.rec, a.spec, s.now()
	failed, overdueAt := s.staleness(&rec)
	out := API{
		Name: rec.Name, Description: rec.Definition.Description, Revision: rec.Revision, Owner: rec.Owner,
		Public: rec.Public, Sensitivity: s.sensitivity(&rec), Endorsement: rec.Definition.Endorsement,
		Columns: rec.Shown, RowCount: rec.RowCount, Version: rec.Version,
		CoveredThrough: orNil(rec.Coverage.Through), RefreshedAt: orNil(rec.RefreshedAt),
		Stale:     failed || (!overdueAt.IsZero() && now.After(overdueAt)),
		DriftRows: rec.DriftRows, RebuildPending: rec.RebuildPending, Paused: rec.Paused,
		Lineage:  Lineage{Parents: []string{}, Children: []string{}},
		Warnings: []fault.Warning{}, CreatedAt: rec.CreatedAt, UpdatedAt: rec.UpdatedAt,
	}
	if !rec.Paused {
		out.NextRunAt, out.NextAuditAt = orNil(rec.NextRunAt), orNil(rec.NextAuditAt)
	}
	for _, parent := range s.parents(&rec) {
		if s.mayRead(c, &parent.rec) {
			out.Lineage.Parents = append(out.Lineage.Parents, parent.rec.Name)
		}
	}
	for _, name := range children[rec.Name] {
		if s.mayRead(c, &s.apis[name].rec) {
			out.Lineage.Children = append(out.Lineage.Children, name)
		}
	}
	if c.Role != Reader {
		out.Definition, out.LastRun, out.Warnings = &rec.Definition, rec.LastRun, append(out.Warnings, rec.Warnings...)
		if st := a.activeStep(); st != nil {
			out.ActiveRun = new(st.current())
		}
	}
	return func() API {
		spec, err := compile()
		if err != nil {
			out.Warnings = append(out.Warnings, fault.Warn(string(fault.InvalidDefinition), "%v", err))
			return out
		}
		if out.Policy = spec.Policy; len(spec.Refs) == 0 {
			out.Source = spec.Source
		}
		if spec.Policy != queries.Full {
			out.Lookback = new(rec.lookback(spec))
		}
		if p, err := makePlan(&rec, spec, plan.Request{Kind: plan.Refresh, AsOf: period.Later(now, rec.Coverage.Through)}); err == nil {
			out.NextWindow = &p.Window
		}
		return out
	}
}

// staleness says whether a refresh of rec or of what it draws on has failed, and when one is overdue. s.mu is held.
func (s *Service) staleness(rec *record) (failed bool, overdueAt time.Time) {
	failed, overdueAt = rec.Failures > 0, rec.OverdueAt
	for _, a := range s.ancestors(rec) {
		failed = failed || a.rec.Failures > 0
		if at := a.rec.OverdueAt; !at.IsZero() && (overdueAt.IsZero() || at.Before(overdueAt)) {
			overdueAt = at
		}
	}
	return failed, overdueAt
}
