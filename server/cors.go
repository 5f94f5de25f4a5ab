package server

import (
	"net/http"
	"slices"
	"strings"
)

// origins are the sites whose scripts may call the API. They sign in by header,
// so cookies are never allowed across origins.
type origins []string

func newOrigins(configured []string) origins {
	var o origins
	for _, origin := range configured {
		o = append(o, strings.ToLower(strings.TrimRight(origin, "/")))
	}
	return o
}

// allow sets the CORS headers of a reply, if the origin is let in.
func (o origins) allow(h http.Header, r *http.Request) {
	origin := "*"
	if !slices.Contains(o, origin) {
		h.Add("Vary", "Origin") // also when there is none, or a cache would give that reply to everyone
		origin = r.Header.Get("Origin")
		if !slices.Contains(o, origin) {
			return
		}
	}
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Access-Control-Expose-Headers",
		"ETag, Link, Location, Retry-After, Content-Disposition, X-Next-Cursor, X-Total-Count, "+
			"X-Version, X-Stale, X-Sensitivity, X-Refreshed-At, X-Covered-Through, X-Drift-Rows, X-Truncated")
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != ""
}

func allowPreflight(h http.Header) {
	h.Set("Access-Control-Allow-Methods", h.Get("Allow"))
	h.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, If-Match, If-None-Match, Cache-Control")
	h.Set("Access-Control-Max-Age", "7200")
}
