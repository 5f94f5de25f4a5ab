package engine

import (
	"strings"

	"tideline/internal/table"
)

// Param is a value that is bound to a query, and never becomes SQL text. The SQL
// refers to it as $Name or, if it has no name, by its position: $1, $2 or ?. One
// query cannot use both forms. A Param that the SQL does not use is ignored.
type Param struct {
	Name  string
	Type  table.Type  // a scalar type, or an array of one
	Value table.Value // nil is NULL
}

// ListParam makes a list of values, for use as in: x IN $1.
func ListParam(name string, element table.Type, values []table.Value) Param {
	parts := table.Value{}
	for _, v := range values {
		parts = table.AppendPart(parts, v)
	}
	return Param{Name: name, Type: table.ArrayOf(element), Value: parts}
}

// QuoteName writes the name of a column or table as an SQL identifier.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
