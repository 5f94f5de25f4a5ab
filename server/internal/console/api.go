package console

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"tideline/internal/api"
	"tideline/internal/fault"
	"tideline/internal/period"
)

func apiPath(name string) string { return "/console/apis/" + url.PathEscape(name) }

// apiView is an API as its pages and the overview show it.
type apiView struct {
	api.API
	Zone      *time.Location
	Mine      bool // the caller may change it
	Badges    []badge
	InTrouble bool
}

type badge struct {
	Tone tone
	Text string
}

func (v *visit) view(shown api.API) *apiView {
	a := &apiView{API: shown, Zone: time.UTC, Mine: v.caller.Role == api.Admin || (edits(v.caller) && shown.Owner == v.caller.Name)}
	if shown.Definition != nil {
		a.Zone = zoneOf(shown.Definition.Timezone)
	}
	failed := shown.LastRun != nil && shown.LastRun.Status == api.Failed
	for _, state := range []struct {
		holds bool
		badge
	}{
		{failed, badge{bad, "Last run failed"}},
		{shown.Stale && shown.Version > 0, badge{bad, "Stale"}},
		{shown.DriftRows > 0, badge{warn, "Drift in " + plural(shown.DriftRows, "row", "rows")}},
		{v.lookbackTooShort(shown), badge{warn, "Lookback too short"}},
		{shown.RebuildPending, badge{warn, "Rebuild pending"}},
		{shown.Version == 0, badge{quiet, "No rows yet"}},
		{shown.Version > 0 && !shown.Stale && !failed && shown.DriftRows == 0, badge{good, "Fresh"}},
		{shown.ActiveRun != nil, badge{busy, "Running"}},
		{shown.Paused, badge{quiet, "Paused"}},
	} {
		if state.holds {
			a.Badges = append(a.Badges, state.badge)
			a.InTrouble = a.InTrouble || state.Tone == bad || state.Tone == warn
		}
	}
	return a
}

// lookbackTooShort reports whether changes have been seen that the next refresh would miss again.
func (v *visit) lookbackTooShort(api api.API) bool {
	advice, err := v.service.Advice(v.caller, api.Name, 1)
	return err == nil && slices.ContainsFunc(advice.Warnings, func(w fault.Warning) bool { return w.Code == "lookback_too_short" })
}

// zoneOf reads a zone that the service has accepted. None is UTC.
func zoneOf(name string) *time.Location {
	if zone, err := period.LoadZone(name); err == nil {
		return zone
	}
	return time.UTC
}

// Labels are part of the definition, so a reader sees none.
func (a *apiView) Labels() []string {
	if a.Definition == nil {
		return nil
	}
	return a.Definition.Labels
}

// ProbeReach is how far back the probe looks, if that is further than the lookback.
func (a *apiView) ProbeReach() string {
	if a.Definition == nil || a.Lookback == nil || durationOf(a.Definition.ProbeLookback).Approx() <= a.Lookback.Approx() {
		return ""
	}
	return a.Definition.ProbeLookback
}

// name is the API that the path names.
func (v *visit) name() string { return v.r.PathValue("name") }

// renderTab shows one of an API's pages, whose template has the tab's name.
func (v *visit) renderTab(tab string, body func(*apiView) (any, error)) error {
	api, err := v.service.Get(v.caller, v.name())
	if err != nil {
		return err
	}
	p := page{Title: api.Name + " · " + sentence(tab), API: v.view(api), Tab: tab}
	if p.Body, err = body(p.API); err != nil {
		return err
	}
	return v.render(tab, p)
}

// lineageView has an API's relatives by their distance from it, each list in the order in which rows flow.
type lineageView struct {
	Sources    []string
	Upstream   [][]*apiView
	Downstream [][]*apiView
}

func (v *visit) lineage() error {
	return v.renderTab("lineage", func(a *apiView) (any, error) {
		list, err := v.service.List(v.caller, api.Filter{})
		all := map[string]*apiView{}
		for _, api := range list {
			all[api.Name] = v.view(api)
		}
		l := lineageView{
			Upstream:   generations(all, a, func(l api.Lineage) []string { return l.Parents }),
			Downstream: generations(all, a, func(l api.Lineage) []string { return l.Children }),
		}
		slices.Reverse(l.Upstream)
		for _, api := range append(slices.Concat(l.Upstream...), a) {
			if api.Source != "" && !slices.Contains(l.Sources, api.Source) {
				l.Sources = append(l.Sources, api.Source)
			}
		}
		return l, err
	})
}

// generations walks away from one API. A relative stands at its greatest distance, after all that feed it.
func generations(all map[string]*apiView, from *apiView, next func(api.Lineage) []string) (levels [][]*apiView) {
	for level := []*apiView{from}; ; {
		var found []*apiView
		for _, api := range level {
			for _, name := range next(api.Lineage) {
				if relative := all[name]; relative != nil && !slices.Contains(found, relative) {
					found = append(found, relative)
				}
			}
		}
		if len(found) == 0 {
			return levels
		}
		for i := range levels {
			levels[i] = slices.DeleteFunc(levels[i], func(a *apiView) bool { return slices.Contains(found, a) })
		}
		levels, level = append(levels, found), slices.Clone(found)
	}
}

type settingsView struct {
	YAML      string
	Revisions []api.Revision
}

func (v *visit) settings() error {
	return v.renderTab("settings", func(a *apiView) (any, error) {
		if a.Definition == nil {
			return settingsView{}, nil
		}
		const recent = 10
		revisions, _, err := v.service.Revisions(v.caller, a.Name, api.Page{Limit: recent})
		return settingsView{YAML: string(a.Definition.YAML()), Revisions: revisions}, err
	})
}

// manage takes the forms of the settings page.
func (v *visit) manage() error {
	name := v.name()
	switch v.typed("action") {
	case "takeover":
		if _, err := v.service.Takeover(v.caller, name); err != nil {
			return err
		}
		return v.done(apiPath(name)+"/settings", "You now own "+name+".")
	case "delete":
		if strings.TrimSpace(v.typed("confirm")) != name {
			return fault.New(fault.BadRequest, "the name that was typed is not this API's, so nothing was deleted").
				WithHint("Type %s to delete it.", name)
		}
		if err := v.service.Delete(v.caller, name); err != nil {
			return err
		}
		return v.done("/", fmt.Sprintf("Deleted %s, with its rows and history.", name))
	}
	return errNoAction
}
