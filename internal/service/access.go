package service

import (
	"maps"
	"slices"

	"tideline/internal/fault"
	"tideline/queries"
)

var roles = []Role{Reader, Editor, Admin}

var errNobody = fault.New(fault.Unauthorized, "this needs a token").
	WithHint("Send the header Authorization: Bearer TOKEN.")

func need(c Caller, role Role) error {
	switch {
	case c.Role == "":
		return errNobody
	case slices.Index(roles, c.Role) < slices.Index(roles, role):
		return fault.New(fault.Forbidden, "this needs the role %s, and the token %q has the role %s", role, c.Name, c.Role).
			WithHint("Ask an admin for a token with that role.")
	}
	return nil
}

func (src *source) admits(c Caller) bool {
	return c.Role == Admin || len(src.Editors) == 0 || slices.Contains(src.Editors, c.Name)
}

// audience is what decides who may read an API.
type audience struct {
	name, owner string
	public      bool
	sensitivity queries.Sensitivity
	// sensitiveParents bind the owner too: an API is no way round a parent's sensitivity.
	sensitiveParents []*audience
}

// audience describes rec. s.mu is held.
func (s *Service) audience(rec *record) *audience {
	a := &audience{name: rec.Name, owner: rec.Owner, sensitivity: s.sensitivity(rec)}
	a.public = rec.Public && a.sensitivity == queries.General
	if rec.Inherited > rec.Sensitivity {
		a.owner = "" // the refs that would say whether it may read these rows are gone
	}
	for _, parent := range s.parents(rec) {
		if s.sensitivity(&parent.rec) > queries.General {
			a.sensitiveParents = append(a.sensitiveParents, s.audience(&parent.rec))
		}
	}
	return a
}

func (a *audience) admits(c Caller) bool {
	switch {
	case a.public || c.Role == Admin || (c.Role != "" && slices.Contains(c.APIs, a.name)):
		return true
	case c.Role != Editor:
		return false
	case a.sensitivity == queries.General:
		return true
	}
	return a.owner == c.Name && !slices.ContainsFunc(a.sensitiveParents, func(p *audience) bool { return !p.admits(c) })
}

func (s *Service) mayRead(c Caller, rec *record) bool { return s.audience(rec).admits(c) }

func refusal(c Caller, name string) error {
	if c.Role == "" {
		return errNobody
	}
	return fault.New(fault.Forbidden, "the token %q may not read the API %q", c.Name, name).
		WithHint("Ask an admin for a token that lists this API.")
}

// readable finds an API that the caller may read, with at least the role. s.mu is held.
func (s *Service) readable(c Caller, role Role, name string) (*api, error) {
	if err := need(c, role); err != nil {
		return nil, err
	}
	return s.visible(c, name)
}

// visible finds an API whose rows the caller, who may be nobody, may read. s.mu is held.
func (s *Service) visible(c Caller, name string) (*api, error) {
	a := s.apis[name]
	switch {
	case a == nil:
		return nil, s.missing(c, name)
	case !s.mayRead(c, &a.rec):
		return nil, refusal(c, name)
	}
	return a, nil
}

// missing is the error for an unknown name. It tells the caller of no API that it may not read.
func (s *Service) missing(c Caller, name string) error {
	if c.Role == "" {
		return errNobody
	}
	var known []string
	for _, other := range slices.Sorted(maps.Keys(s.apis)) {
		if s.mayRead(c, &s.apis[other].rec) {
			known = append(known, other)
		}
	}
	return fault.New(fault.NotFound, "there is no API named %.80q", name).WithHint("%s", fault.Suggest(name, known))
}

// owned finds an API that the caller may change. s.mu is held.
func (s *Service) owned(c Caller, name string) (*api, error) {
	if err := need(c, Editor); err != nil {
		return nil, err
	}
	a := s.apis[name]
	switch {
	case a == nil:
		return nil, s.missing(c, name)
	case c.Role != Admin && a.rec.Owner != c.Name:
		return nil, fault.New(fault.Forbidden, "the API %q belongs to %q", name, a.rec.Owner).
			WithHint("Take it over first: POST /v1/apis/%s/takeover.", name)
	}
	return a, nil
}

// mayQuery checks that the caller may use all that spec's SQL reads. s.mu is held.
func (s *Service) mayQuery(c Caller, spec *queries.Spec) error {
	for _, ref := range spec.Refs {
		if _, err := s.readable(c, Editor, ref.Name); fault.Is(err, fault.NotFound) {
			return fault.New(fault.InvalidDefinition, "ref %q names no API", ref.Name).WithField("backfill_sql").
				WithHint("Register it first; apply on a folder does so in order. %s", fault.From(err).Hint)
		} else if err != nil {
			return err
		}
	}
	if src := s.sources[spec.Source]; len(spec.Refs) == 0 && src != nil && !src.admits(c) {
		return fault.New(fault.Forbidden, "the token %q may not use the source %q", c.Name, spec.Source).WithField("source").
			WithHint("Ask an admin to add it to the source's editors.")
	}
	return nil
}

// sourceOf finds the source of a definition without refs.
func (s *Service) sourceOf(spec *queries.Spec, code fault.Code) (*source, error) {
	if src := s.sources[spec.Source]; src != nil {
		return src, nil
	}
	return nil, fault.New(code, "the server has no source named %q", spec.Source).WithField("source").
		WithHint("%s To add one, start the server with --source NAME=URL.", fault.Suggest(spec.Source, slices.Sorted(maps.Keys(s.sources))))
}
