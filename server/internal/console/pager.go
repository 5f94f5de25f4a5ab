package console

import (
	"strconv"
)

const itemsPerPage = 25

// A pager is one page of a list that is in memory.
type pager[T any] struct {
	Items              []T
	First, Last, Total int64  // First counts from 1
	Previous, Next     string // URLs; empty at the ends
}

// pageOf takes the page whose number is in the query parameter name, which is also the id of the list's section.
func pageOf[T any](v *visit, name string, all []T) pager[T] {
	query := v.r.URL.Query()
	pages := (len(all) + itemsPerPage - 1) / itemsPerPage
	number, _ := strconv.Atoi(query.Get(name))
	number = max(1, min(number, pages))
	from, to := (number-1)*itemsPerPage, min(number*itemsPerPage, len(all))
	p := pager[T]{Items: all[from:to], First: int64(from + 1), Last: int64(to), Total: int64(len(all))}
	link := func(number int) string { return encode(with(query, name, strconv.Itoa(number))) + "#" + name }
	if number > 1 {
		p.Previous = link(number - 1)
	}
	if number < pages {
		p.Next = link(number + 1)
	}
	return p
}
