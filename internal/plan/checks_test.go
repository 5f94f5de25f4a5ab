package plan

import (
	"slices"
	"testing"
)

func TestChecksBackOffButNeverStop(t *testing.T) {
	effect := func(revised bool, kinds ...ChangeKind) Effect {
		e := Effect{Kinds: map[ChangeKind]bool{AnyChange: true}, Revised: revised}
		for _, kind := range kinds {
			e.Kinds[kind] = true
		}
		return e
	}
	for name, c := range map[string]struct {
		daily Effect
		first []int // the first runs that are checked
	}{
		"new rows":  {effect(false), []int{10, 56, 137}},
		"late rows": {effect(true, LateUpdate), []int{1, 2, 3, 4, 5, 14}},
	} {
		var state Checks
		var checked []int
		for run := 1; run <= 1000; run++ {
			due := state.Due(c.daily) != NoCheck
			if due {
				checked = append(checked, run)
				state = state.After(c.daily, true, 1.5)
			} else {
				state = state.After(c.daily, false, 0)
			}
		}
		if !slices.Equal(checked[:len(c.first)], c.first) || checked[len(checked)-1] < 1000-121 || len(checked) > 40 {
			t.Errorf("%s: checked in the runs %v", name, checked)
		}
		if state.Due(effect(true, LateUpdate, ValueLost)) == NoCheck || state.Due(Effect{}) != NoCheck {
			t.Errorf("%s: the first lost value must be checked, and a run with no change must not", name)
		}
	}
}
