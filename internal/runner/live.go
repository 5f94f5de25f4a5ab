package runner

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"tideline/cache"
	"tideline/internal/catalog"
)

// liveSteps are the runs that have not ended, or whose end could not be stored.
// They are read without a lock: a change swaps in a copy.
type liveSteps struct {
	writing sync.Mutex
	byTable atomic.Pointer[map[cache.TableID][]*step]
}

// of lists an API's, oldest first.
func (l *liveSteps) of(t cache.TableID) []*step {
	if all := l.byTable.Load(); all != nil {
		return (*all)[t]
	}
	return nil
}

func (l *liveSteps) find(id string) *step {
	t, number := catalog.ParseRunID(id)
	for _, st := range l.of(t) {
		if st.number == number {
			return st
		}
	}
	return nil
}

func (l *liveSteps) add(st *step) {
	l.change(st.table, func(steps []*step) []*step { return append(steps, st) })
}

// remove takes nil too.
func (l *liveSteps) remove(st *step) {
	if st != nil {
		l.change(st.table, func(steps []*step) []*step {
			return slices.DeleteFunc(steps, func(other *step) bool { return other == st })
		})
	}
}

func (l *liveSteps) change(t cache.TableID, edit func([]*step) []*step) {
	l.writing.Lock()
	defer l.writing.Unlock()
	next := map[cache.TableID][]*step{}
	if all := l.byTable.Load(); all != nil {
		next = maps.Clone(*all)
	}
	next[t] = edit(slices.Clone(next[t]))
	if len(next[t]) == 0 {
		delete(next, t)
	}
	l.byTable.Store(&next)
}
