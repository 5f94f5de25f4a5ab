package read

import (
	"fmt"

	"tideline/internal/format"
)

// The limits on a request.
const (
	DefaultLimit  = 100
	MaxLimit      = 10_000
	maxInValues   = 1000
	maxConditions = 1000
	// MaxNesting is how deep groups of conditions may lie within each other.
	MaxNesting = 8
)

// Request asks for rows. A query string is one way to make it; see Source.Page.
// Column names match in any letter case.
type Request struct {
	Where  []Condition // a row must pass all of them
	Select []string    // nil for all columns
	Order  []Order     // the primary key breaks ties
	Options
}

// Options are the parts of a Request that name no column.
type Options struct {
	Limit    int    // 0 for the default
	Cursor   string // Page.Next of the page before
	Snapshot string // an id, a date, a time or "all"; empty for the latest rows
	Count    bool   // count the rows of all pages

	Format        format.Format // empty for the default
	IntsAsStrings bool
	Raw           bool // CSV has no guard against formulas
}

// Order is one column of an order.
type Order struct {
	Column     string
	Descending bool
	NullsFirst bool
}

// Condition tests one column, or with And and Or it groups other conditions.
type Condition struct {
	Not    bool
	Op     Operator
	Column string
	Values []string    // as replies write them; one, except with In
	Group  []Condition // with And and Or
}

// Operator is the test that a Condition makes.
type Operator uint8

// The operators.
const (
	Eq Operator = iota
	Neq
	Gt
	Gte
	Lt
	Lte
	In
	Like  // * stands for any text, and \* for a star
	ILike // Like, in any letter case
	Is    // null, true or false
	And
	Or
)

// operators are those that test a column, by their names in a query string.
var operators = map[string]Operator{
	"eq": Eq, "neq": Neq, "gt": Gt, "gte": Gte, "lt": Lt, "lte": Lte, "in": In, "like": Like, "ilike": ILike, "is": Is,
}

// appendIdentity adds what a cursor is tied to: all that decides which rows come,
// in what order and with what columns.
func (r *Request) appendIdentity(dst []byte) []byte {
	return fmt.Appendf(dst, "%#v %#v %#v %q", r.Where, r.Select, r.Order, r.Snapshot)
}

// PageOf checks a request for a page.
func (s *Source) PageOf(r Request) (*Query, error) { return s.query(r, pageRoute) }

// ExportOf checks a request for all rows, which has no time limit.
func (s *Source) ExportOf(r Request) (*Query, error) { return s.query(r, exportRoute) }

func (s *Source) query(r Request, route *route) (*Query, error) {
	q := &Query{source: s, route: route, options: r.Options, identity: r.appendIdentity(nil)}
	q.text = fmt.Sprintf("%s %v", q.identity, r.Options)
	err := route.check(r.Options)
	if err == nil {
		err = q.openView()
	}
	if err == nil {
		err = q.compile(r)
	}
	return q.orClose(err)
}
