package sqltext

import "slices"

var randomFunctions = []string{"random", "rand", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "shuffle", "secure_random", "secure_rand"}

// DrawsRandom reports whether sql samples rows or asks for random values.
func DrawsRandom(sql string) bool {
	var previous token
	for t := range tokens(sql, guess(sql)) {
		if t.is("tablesample") || t.is("sample") && previous.is("using") || t.is("(") && slices.ContainsFunc(randomFunctions, previous.is) {
			return true
		}
		previous = t
	}
	return false
}
