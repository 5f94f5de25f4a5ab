package read

import (
	"bytes"
	"cmp"
	"slices"

	"tideline/cache"
	"tideline/internal/table"
)

// bulkAfter is how many entries a request reads before it stops pushing other
// requests' chunks out of memory.
const bulkAfter = 50_000

func (s *scan) rangeOf(p *plan, keys span, backward bool) cache.Range {
	return cache.Range{Index: p.index, From: keys.from, To: keys.to, Reverse: backward, Bulk: s.bulk}
}

// walk visits the entries in keys, which all begin with prefix, in the order of
// the plan's steps from level on. If from is set, it leaves out what comes before.
func (s *scan) walk(level int, prefix []byte, keys span, from *position) error {
	p := s.plan
	if from != nil && len(from.parts) == 0 {
		if from.past {
			return nil
		}
		from = nil
	}
	if keys.empty() {
		return nil
	}
	if level >= p.forwardFrom || level >= p.backwardFrom {
		backward := level < p.forwardFrom
		if from != nil {
			keys = keys.rest(slices.Concat(prefix, from.parts), from.past, backward)
		}
		return s.pass(keys, backward)
	}

	// A map is sorted one way, so mixed directions are read a group of equal values at a time.
	descending, nullsFirst := p.steps[level].descending, p.steps[level].nullsFirst
	nulls := slices.Concat(prefix, nullPart)
	values := keys.endingAt(nulls)
	if from != nil {
		size := table.PartSize(from.parts)
		group := slices.Concat(prefix, from.parts[:size])
		err := s.walk(level+1, group, keys.within(group), &position{from.parts[size:], from.past})
		inNulls := bytes.Equal(group, nulls)
		if err != nil || (inNulls && !nullsFirst) {
			return err
		}
		if !inNulls {
			values = values.rest(group, true, descending)
		}
	} else if nullsFirst {
		if err := s.walk(level+1, nulls, keys.within(nulls), nil); err != nil {
			return err
		}
	}
	if err := s.groups(level, len(prefix), values, descending); err != nil || nullsFirst {
		return err
	}
	return s.walk(level+1, nulls, keys.within(nulls), nil)
}

// rest narrows the span to what a walk has left on reaching, or once past, the keys that begin with group.
func (s span) rest(group []byte, past, backward bool) span {
	if past != backward {
		group = table.PrefixEnd(group)
	}
	if backward {
		return s.endingAt(group)
	}
	return s.startingAt(group)
}

// pass visits the entries of one range.
func (s *scan) pass(keys span, backward bool) error {
	if keys.empty() {
		return nil
	}
	bulk := s.bulk
	it := s.layout.version.Iter(s.rangeOf(s.plan, keys, backward))
	defer it.Close()
	for it.Next() {
		if s.copying() {
			s.wanted -= s.sink.copyRendered(it)
		}
		if err := s.visit(it); err != nil {
			return err
		}
		if s.bulk != bulk {
			return s.pass(keys.rest(bytes.Clone(it.Key()), true, backward), backward)
		}
	}
	return it.Err()
}

// groups walks each run of entries that have one value after a prefix of that size.
// It looks one entry ahead, since a group of one needs no walk of its own.
func (s *scan) groups(level, prefixSize int, keys span, backward bool) error {
	if keys.empty() {
		return nil
	}
	r := s.rangeOf(s.plan, keys, backward)
	it, ahead := s.layout.version.Iter(r), s.layout.version.Iter(r)
	defer it.Close()
	defer ahead.Close()
	for more := it.Next() && ahead.Next(); more; {
		group := it.Key()[:prefixSize+table.PartSize(it.Key()[prefixSize:])]
		more = ahead.Next()
		if !more || !bytes.HasPrefix(ahead.Key(), group) {
			if err := ahead.Err(); err != nil {
				return err
			}
			if err := s.visit(it); err != nil {
				return err
			}
			more = more && it.Next()
			continue
		}
		group = bytes.Clone(group)
		if err := s.walk(level+1, group, keys.within(group), nil); err != nil {
			return err
		}
		if !backward {
			group = table.PrefixEnd(group)
		}
		more = it.Seek(group) && ahead.Seek(group)
	}
	return cmp.Or(it.Err(), ahead.Err())
}

// A pacer steps through a plan's ranges beside another scan, to find out cheaply whether they hold few entries.
type pacer struct {
	plan *plan
	left [][]byte // the prefixes that it has not begun
	it   *cache.Iter
}

// advance moves n entries on, or gives errOutpaced if there are not so many.
func (c *pacer) advance(s *scan, n int) error {
	for n > 0 {
		if c.it != nil && c.it.Next() {
			n--
			continue
		}
		if c.it != nil && c.it.Err() != nil {
			return c.it.Err()
		}
		if len(c.left) == 0 {
			return errOutpaced
		}
		if keys := c.plan.span(c.left[0]); !keys.empty() {
			c.it = s.layout.version.Iter(s.rangeOf(c.plan, keys, false))
		}
		c.left = c.left[1:]
	}
	return nil
}
