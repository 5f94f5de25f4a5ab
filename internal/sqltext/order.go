package sqltext

import "slices"

// KeepOrder adds LIMIT ALL after the ORDER BY that ends a Trino query. Trino
// ignores the ORDER BY of a subquery unless it has a limit or an offset, so
// this lets the query be wrapped in another and keep its order.
func KeepOrder(query string) string {
	rest := slices.Collect(tokens(query, Trino))
	for len(rest) > 0 {
		ordered, limited, depth, lastOpen := false, false, 0, 0
		for i, t := range rest[:len(rest)-1] {
			switch following := rest[i+1]; {
			case t.is("("):
				depth++
				if depth == 1 {
					lastOpen = i
				}
			case t.is(")"):
				depth--
			case depth == 0:
				ordered = ordered || t.is("ORDER") && following.is("BY")
				limited = limited || beginsLimit(t, following)
			}
		}
		last := rest[len(rest)-1]
		if ordered && !limited {
			return query[:last.end()] + " LIMIT ALL" + query[last.end():]
		}
		// Look inside parentheses only if they are the whole query, or all that follows its WITH.
		if limited || depth != 1 || !last.is(")") || lastOpen > 0 && !rest[lastOpen-1].is(")") {
			break
		}
		rest = rest[lastOpen+1 : len(rest)-1]
	}
	return query
}

// beginsLimit needs two tokens, since a column may be named limit, offset or fetch.
func beginsLimit(t, following token) bool {
	count := isDigit(rune(following.text[0]))
	return t.is("LIMIT") && (count || following.is("ALL")) ||
		t.is("OFFSET") && count ||
		t.is("FETCH") && (following.is("FIRST") || following.is("NEXT"))
}
