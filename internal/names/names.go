// Package names has the rules for names on which definitions, templates, tokens and settings must agree.
package names

import "regexp"

// DefaultSource is the source of a definition that names none.
const DefaultSource = "default"

var api = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`)

// IsAPI reports whether an API may have the name.
func IsAPI(name string) bool { return api.MatchString(name) }
