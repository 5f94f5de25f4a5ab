package service

import (
	"strings"

	"tideline/cache"
	"tideline/internal/fault"
)

func pageLimit(p Page) (int, error) {
	const usual, most = 100, 1000
	if p.Limit < 0 || p.Limit > most {
		return 0, fault.New(fault.BadRequest, "limit is %d, and must be from 1 to %d", p.Limit, most).
			WithField("limit").WithHint("Follow meta.next to get more.")
	}
	if p.Limit == 0 {
		return usual, nil
	}
	return p.Limit, nil
}

// page reads records that are numbered under prefix, newest first, with the cursor for more.
func page[T any](store *cache.Store, prefix string, p Page) (items []T, next string, err error) {
	limit, err := pageLimit(p)
	if err != nil {
		return nil, "", err
	}
	span := cache.Span{Prefix: prefix, Reverse: true}
	if p.Cursor != "" {
		if len(p.Cursor) != len(numbered("", 0)) || strings.Trim(p.Cursor, "0123456789abcdef") != "" {
			return nil, "", fault.New(fault.BadRequest, "the cursor %.80q is not one of this list's", p.Cursor).
				WithField("cursor").WithHint("Pass meta.next of the page before, as it is.")
		}
		span.After = prefix + p.Cursor
	}
	items = []T{}
	last := ""
	err = store.Scan(span, func(key string, data []byte) (bool, error) {
		if len(items) == limit {
			next = last
			return false, nil
		}
		item, err := decode[T](key, data)
		if err == nil {
			items, last = append(items, *item), strings.TrimPrefix(key, prefix)
		}
		return err == nil, err
	})
	return items, next, err
}
