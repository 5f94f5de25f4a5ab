package queries

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"tideline/internal/fault"
	"tideline/internal/rowfilter"
)

const maxRowFilterColumns = 8

// textsOf reads a map whose values are all single and not null.
func textsOf(n *yaml.Node) (texts map[string]string, ok bool) {
	if n.Kind != yaml.MappingNode || len(n.Content) == 0 {
		return nil, n.Kind == yaml.MappingNode
	}
	texts = map[string]string{}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[1].Kind != yaml.ScalarNode || isNull(pair[1]) {
			return nil, false
		}
		texts[pair[0].Value] = strings.TrimSpace(pair[1].Value)
	}
	return texts, true
}

// checkRowFilter applies the rules of row_filter, and warns if nothing indexes it.
func (s *Spec) checkRowFilter() error {
	d := s.Definition
	filter := rowfilter.Of(d.RowFilter)
	switch {
	case len(filter) == 0:
		return nil
	case len(filter) > maxRowFilterColumns:
		return invalid("row_filter", fieldHint("row_filter"), "it may name %d columns at most", maxRowFilterColumns)
	case slices.ContainsFunc(filter, func(r rowfilter.Rule) bool { return r.Column == "" || r.Claim == "" }):
		return invalid("row_filter", fieldHint("row_filter"), "a column or a claim has no name")
	case len(d.PrimaryKey) == 0:
		return invalid("primary_key", "Set primary_key to the columns that identify a row.",
			"it is missing, and row_filter needs it: the numbers in _id would tell a reader how many rows the others have")
	case s.Public:
		return invalid("access", "Remove access: public, and give each customer a token or a JWT with its claims.", "an API with a row_filter cannot be public")
	}
	beginsWithFilter := func(columns []string) bool {
		return slices.ContainsFunc(filter, func(r rowfilter.Rule) bool { return strings.EqualFold(r.Column, columns[0]) })
	}
	if !beginsWithFilter(d.PrimaryKey) && !slices.ContainsFunc(d.Indexes, beginsWithFilter) {
		s.Warnings = append(s.Warnings, fault.Warn("row_filter_not_indexed",
			"Neither primary_key nor an index begins with a column of row_filter, so each customer's request searches all customers' rows. Add indexes: [[%s]].",
			flow(filter[0].Column)))
	}
	return nil
}
