// Package rowfilter holds the two halves of "each customer sees its own rows":
// the rules of an API, and the claims of a caller. Package read applies them.
package rowfilter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"tideline/internal/fault"
)

// Rule keeps the rows whose column equals the caller's claim, or is in it if the claim is a list.
type Rule struct {
	Column string `json:"column"`
	Claim  string `json:"claim"`
}

// Filter is the rules that a row must all pass, sorted. An empty Filter hides nothing.
type Filter []Rule

// Of makes the Filter of a definition's row_filter, which maps columns to claims.
func Of(claimByColumn map[string]string) Filter {
	var f Filter
	for _, column := range slices.Sorted(maps.Keys(claimByColumn)) {
		f = append(f, Rule{Column: column, Claim: claimByColumn[column]})
	}
	return f
}

// And is the stricter of two filters: it keeps only the rows that both keep.
func (f Filter) And(g Filter) Filter {
	both := slices.Concat(f, g)
	slices.SortFunc(both, func(a, b Rule) int { return cmp.Or(cmp.Compare(a.Column, b.Column), cmp.Compare(a.Claim, b.Claim)) })
	return slices.Compact(both)
}

// Includes reports whether f has all of g's rules, and so is at least as strict.
func (f Filter) Includes(g Filter) bool {
	return !slices.ContainsFunc(g, func(r Rule) bool { return !slices.Contains(f, r) })
}

// Claims say which customer a caller is. Each value is JSON as it was sent, so a
// long integer keeps its digits.
type Claims map[string]json.RawMessage

// ParseClaims reads claims that a person typed as a JSON object. Blank text is none.
func ParseClaims(text string) (c Claims, err error) {
	if strings.TrimSpace(text) != "" && json.Unmarshal([]byte(text), &c) != nil {
		return nil, fault.New(fault.BadRequest, "the claims %.80q are not a JSON object", text).
			WithField("claims").WithHint(`Write {"shop": 7}, or {"shop": [7, 8], "region": "north"}.`)
	}
	return c, nil
}

// String gives the claims as JSON, or "" if there are none.
func (c Claims) String() string {
	if len(c) == 0 {
		return ""
	}
	text, _ := json.Marshal(c) // each value is JSON already
	return string(text)
}

// MaxValues is the length of the longest list that a claim may be.
const MaxValues = 1000

// The errors of Claims.Values.
var (
	ErrMissing  = errors.New("is missing")
	ErrNotValue = errors.New("is not a string, a number, a boolean or a list of those")
	ErrTooLong  = errors.New("is a list of more than 1,000 values")
)

// Values gives the text of each value of a claim. A claim that is null is missing.
func (c Claims) Values(name string) ([]string, error) {
	raw := bytes.TrimSpace(c[name])
	if len(raw) == 0 || string(raw) == "null" {
		return nil, ErrMissing
	}
	items := []json.RawMessage{raw}
	if raw[0] == '[' {
		var list []json.RawMessage
		if json.Unmarshal(raw, &list) != nil {
			return nil, ErrNotValue
		}
		items = list
	}
	if len(items) > MaxValues {
		return nil, ErrTooLong
	}
	values := make([]string, len(items))
	for i, item := range items {
		switch item[0] {
		case '[', '{', 'n':
			return nil, ErrNotValue
		case '"':
			if json.Unmarshal(item, &values[i]) != nil {
				return nil, ErrNotValue
			}
		default:
			values[i] = string(item)
		}
	}
	return values, nil
}
