package queries

import (
	"slices"
	"strings"

	"tideline/internal/fault"
	"tideline/templates"
)

// Order puts each definition after those that it refs, and otherwise keeps the
// order given. A ref to an API that is not among them is taken to exist, and a
// broken template to have no refs: registering it will say what is wrong.
func Order(defs []Definition) ([]Definition, error) {
	byName := map[string]Definition{}
	for _, d := range defs {
		if _, taken := byName[d.Name]; taken {
			return nil, invalid("name", "Give each definition a name of its own.", "two definitions are named %q", d.Name)
		}
		byName[d.Name] = d
	}
	var ordered []Definition
	var visit func(name string, path []string) error
	visit = func(name string, path []string) error {
		if i := slices.Index(path, name); i >= 0 {
			e := fault.New(fault.Cycle, "these APIs refer to each other in a circle: %s", strings.Join(append(path[i:], name), " → "))
			e.Details.API = name
			return e.WithField("backfill_sql").WithHint("Remove one of the refs. %s", runningTotalHint)
		}
		d, waiting := byName[name]
		if !waiting {
			return nil
		}
		if t, err := templates.Parse("backfill_sql", d.BackfillSQL); err == nil {
			for _, ref := range t.Refs() {
				if err := visit(ref.Name, append(path, name)); err != nil {
					return err
				}
			}
		}
		delete(byName, name)
		ordered = append(ordered, d)
		return nil
	}
	for _, d := range defs {
		if err := visit(d.Name, nil); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}
