package catalog

import (
	"cmp"
	"slices"
	"strings"

	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/fault"
)

// Search lists the APIs that the caller may read and that match the filter, by name.
func (v *View) Search(c auth.Caller, f api.Filter) ([]*Entry, error) {
	if choices := []string{"promoted", "certified", "none"}; f.Endorsement != "" && !slices.Contains(choices, strings.ToLower(f.Endorsement)) {
		return nil, fault.New(fault.BadRequest, "%.80q is not an endorsement", f.Endorsement).
			WithField("endorsement").WithHint("%s", fault.Suggest(f.Endorsement, choices))
	}
	return slices.DeleteFunc(Readable(c, v.All()), func(e *Entry) bool { return !e.matches(f) }), nil
}

func (e *Entry) matches(f api.Filter) bool {
	def := &e.Definition
	endorsed := f.Endorsement == "" || strings.EqualFold(f.Endorsement, cmp.Or(def.Endorsement, "none"))
	text := strings.ToLower(strings.Join(append([]string{e.Name, def.Description, e.Owner}, def.Labels...), "\n"))
	return endorsed && (f.Owner == "" || f.Owner == e.Owner) && strings.Contains(text, strings.ToLower(f.Text))
}
