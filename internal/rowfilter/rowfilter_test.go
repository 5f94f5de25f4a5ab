package rowfilter

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestAClaimIsOneValueOrAListOfThem(t *testing.T) {
	for claim, want := range map[string]struct {
		values []string
		err    error
	}{
		`9007199254740993`:                      {values: []string{"9007199254740993"}},
		`"a\"b"`:                                {values: []string{`a"b`}},
		`[7, "null", true]`:                     {values: []string{"7", "null", "true"}},
		`[]`:                                    {},
		`null`:                                  {err: ErrMissing},
		``:                                      {err: ErrMissing},
		`[7, null]`:                             {err: ErrNotValue},
		`[[7]]`:                                 {err: ErrNotValue},
		`{"shop": 7}`:                           {err: ErrNotValue},
		`[1` + strings.Repeat(",1", 1000) + `]`: {err: ErrTooLong},
	} {
		values, err := Claims{"shop": json.RawMessage(claim)}.Values("shop")
		if !slices.Equal(values, want.values) || !errors.Is(err, want.err) {
			t.Errorf("%.30s: got %q, %v", claim, values, err)
		}
	}
}

func TestTheStricterFilterHasTheRulesOfBoth(t *testing.T) {
	got := Of(map[string]string{"shop": "shop", "region": "area"}).And(Of(map[string]string{"shop": "shop", "region": "zone"}))
	if want := (Filter{{"region", "area"}, {"region", "zone"}, {"shop", "shop"}}); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
