package fault

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name that a mistyped one most likely meant, or ""
// when none is close.
func Nearest(typed string, known []string) string {
	const longestName = 256 // the distance is quadratic, and typed is a user's text
	if len(typed) > longestName {
		return ""
	}
	typed = strings.ToLower(typed)
	best, minDistance := "", max(2, len(typed)/3)+1
	for _, name := range known {
		if d := levenshtein.ComputeDistance(typed, strings.ToLower(name)); d < minDistance {
			best, minDistance = name, d
		}
	}
	return best
}

// Suggest words a hint for a mistyped name: the nearest one, or else the choices.
func Suggest(typed string, known []string) string {
	const listed = 30
	if name := Nearest(typed, known); name != "" {
		return `Did you mean "` + name + `"?`
	}
	switch {
	case len(known) == 0:
		return "There are none to choose from."
	case len(known) > listed:
		return "Choose from: " + strings.Join(known[:listed], ", ") + ", …"
	}
	return "Choose from: " + strings.Join(known, ", ") + "."
}
