package service

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"tideline/internal/fault"
	"tideline/queries"
)

// Put registers or updates a definition, and reports whether it is new. If a
// backfill was started, it is the API's ActiveRun.
func (s *Service) Put(ctx context.Context, c Caller, def queries.Definition, options PutOptions) (_ API, created bool, err error) {
	if err := need(c, Editor); err != nil {
		return API{}, false, err
	}
	spec, err := queries.Compile(def)
	if err != nil {
		return API{}, false, err
	}
	s.mu.Lock()
	a, err := s.vet(c, spec)
	if a != nil && a.idle() != nil && err == nil {
		defer s.mu.Unlock()
		// Applying the same file twice is no edit, even while its backfill runs.
		if options.Rebuild == nil && len(ChangedFields(a.rec.Definition, spec.Definition)) == 0 {
			return s.show(c, a, s.children())(), false, nil
		}
		return API{}, false, a.idle()
	}
	s.mu.Unlock()

	// A source may be slow to answer, so it is asked before other edits are held up.
	var result checked
	if err == nil && len(spec.Refs) == 0 {
		result, err = s.checkOnSource(ctx, spec)
	}
	if err != nil {
		return API{}, false, err
	}
	s.editing.Lock()
	defer s.editing.Unlock()
	e := &edit{service: s, caller: c, spec: spec, options: options, checked: result}
	if err := e.hold(); err != nil {
		return API{}, false, err
	}
	defer e.close()
	if err := e.prepare(ctx); err != nil {
		return API{}, false, err
	}
	shown, err := e.commit()
	return shown, e.created, err
}

// vet checks the caller's rights and the definition's place among the others,
// and gives the API that it would replace. s.mu is held.
func (s *Service) vet(c Caller, spec *queries.Spec) (*api, error) {
	a := s.apis[spec.Name]
	if a != nil {
		if _, err := s.owned(c, spec.Name); err != nil {
			return nil, err
		}
		// An owner who has lost sight of a parent could otherwise drop the ref and keep the rows.
		if !s.mayRead(c, &a.rec) {
			return nil, refusal(c, a.name)
		}
	}
	if err := s.mayQuery(c, spec); err != nil {
		return nil, err
	}
	if err := mayEndorse(c, a, spec); err != nil {
		return nil, err
	}
	proposed := &record{Refs: spec.Refs, Sensitivity: spec.Sensitivity}
	if a != nil && slices.Contains(s.ancestors(proposed), a) {
		return nil, fault.New(fault.Cycle, "%s would depend on itself: %s", spec.Name, strings.Join(s.pathTo(a, proposed, []string{a.name}), " refs ")).
			WithField("backfill_sql").WithHint("Remove one of these refs. For a running total, see docs/chains.md.")
	}
	if a != nil {
		proposed.Inherited = s.stillInherited(&a.rec, proposed)
	}
	level := s.sensitivity(proposed)
	if level > queries.General && spec.Public {
		return nil, fault.New(fault.InvalidDefinition, "%s cannot be public: it holds rows from an API that is %s", spec.Name, level).
			WithField("access").WithHint("Use access: token. An API is at least as sensitive as those it refs.")
	}
	if a == nil || level == queries.General {
		return a, nil
	}
	for _, child := range s.chain(a)[1:] {
		if child.rec.Public {
			err := fault.New(fault.HasDependents, "%s cannot be %s while %s, which is built on it, is public", spec.Name, level, child.name).
				WithField("sensitivity").WithHint("Give %s access: token first.", child.name)
			err.Details.Dependents = []string{child.name}
			return nil, err
		}
	}
	return a, nil
}

// stillInherited is the sensitivity of rows that stay cached when a definition drops their ref. s.mu is held.
func (s *Service) stillInherited(old, proposed *record) queries.Sensitivity {
	if level := s.inherited(old); old.Version > 0 && level > s.inherited(&record{Refs: proposed.Refs}) {
		return level
	}
	return queries.General
}

// pathTo extends path along refs from rec to target, which rec depends on. s.mu is held.
func (s *Service) pathTo(target *api, rec *record, path []string) []string {
	for _, parent := range s.parents(rec) {
		if parent == target {
			return append(path, parent.name)
		}
		if slices.Contains(s.ancestors(&parent.rec), target) {
			return s.pathTo(target, &parent.rec, append(path, parent.name))
		}
	}
	return path
}

// mayEndorse lets an editor keep a certification only while the rows keep their meaning.
func mayEndorse(c Caller, a *api, spec *queries.Spec) error {
	const certified = "certified"
	if c.Role == Admin || spec.Definition.Endorsement != certified {
		return nil
	}
	if a != nil && a.rec.Definition.Endorsement == certified {
		if old, err := a.spec(); err == nil && len(spec.Changes(old)) == 0 && old.Definition.IncrementalSQL == spec.Definition.IncrementalSQL {
			return nil
		}
	}
	return fault.New(fault.Forbidden, "only an admin may certify an API, or change the SQL of a certified one").
		WithField("endorsement").WithHint("Use endorsement: promoted, and ask an admin to certify it.")
}

// ChangedFields names the fields in which two definitions differ.
func ChangedFields(a, b queries.Definition) []string {
	fields := func(def queries.Definition) (all map[string]json.RawMessage) {
		data, _ := json.Marshal(def)
		_ = json.Unmarshal(data, &all)
		return all
	}
	was, now := fields(a), fields(b)
	either := maps.Clone(was)
	maps.Copy(either, now)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(either)), func(name string) bool { return string(was[name]) == string(now[name]) })
}
