package sqltext

// Literal is a string, a quoted name or a number, as it is written.
type Literal struct {
	Text   string
	Offset int // in bytes
}

// Literals lists those of sql that are outside comments, in order.
func Literals(sql string, d Dialect) []Literal {
	var all []Literal
	for t := range tokens(sql, d) {
		if t.kind == literal {
			all = append(all, Literal{t.text, t.at})
		}
	}
	return all
}
