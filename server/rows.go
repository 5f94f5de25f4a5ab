package server

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"tideline/internal/fault"
	"tideline/internal/format"
	"tideline/internal/read"
)

// longestLink keeps the headers within what proxies take. The body or X-Next-Cursor still has the cursor.
const longestLink = 3500

func serveRows(c *gin.Context, src *read.Source) error {
	q, err := src.Page(c.Request.URL.RawQuery)
	if err != nil {
		return err
	}
	defer q.Close()
	r := newRowsReply(c, src, q)
	if r.notModified() {
		return nil
	}
	body := takeBuffer()
	defer body.giveBack()
	var page read.Page
	if body.bytes, page, err = q.AppendPage(c.Request.Context(), body.bytes, r.stale); err != nil {
		return err
	}
	h := c.Writer.Header()
	if page.Next != "" {
		if link := nextLink(c.Request.URL, page.Next); len(link) <= longestLink {
			h["Link"] = []string{link}
		}
	}
	if q.Format() != format.JSON {
		if page.Next != "" {
			h.Set("X-Next-Cursor", page.Next)
		}
		if page.Counted {
			h.Set("X-Total-Count", strconv.FormatInt(page.Count, 10))
		}
	}
	r.describe()
	sendBody(c, q.Format(), body.bytes)
	return nil
}

func serveRow(c *gin.Context, src *read.Source) error {
	q, err := src.Row(c.Request.URL.RawQuery)
	if err != nil {
		return err
	}
	defer q.Close()
	var segments [4]string
	key, err := appendKeySegments(segments[:0], c.Request.URL)
	if err != nil {
		return err
	}
	r := newRowsReply(c, src, q)
	body := takeBuffer()
	defer body.giveBack()
	if body.bytes, err = q.AppendRow(body.bytes, key, r.stale); err != nil || r.notModified() {
		return err
	}
	r.describe()
	sendBody(c, q.Format(), body.bytes)
	return nil
}

// appendKeySegments splits the path before it decodes it, which Gin's catch-all does not.
func appendKeySegments(key []string, u *url.URL) ([]string, error) {
	path := cmp.Or(u.RawPath, u.Path) // there is no RawPath if decoding lost nothing
	for range strings.Count("/v1/apis/name/rows/", "/") {
		_, path, _ = strings.Cut(path, "/")
	}
	for more := true; more; {
		var segment string
		if segment, path, more = strings.Cut(path, "/"); u.RawPath != "" {
			var err error
			if segment, err = url.PathUnescape(segment); err != nil {
				return nil, fault.New(fault.BadRequest, "the key is not properly percent-encoded").WithHint("Write a percent sign as %%25.")
			}
		}
		key = append(key, segment)
	}
	return key, nil
}

// nextLink is relative, since only the client knows the name by which it reached the server.
func nextLink(u *url.URL, cursor string) string {
	const upperHex = "0123456789ABCDEF"
	var link strings.Builder
	link.Grow(len(u.Path) + len(u.RawQuery) + len(cursor) + 32)
	link.WriteByte('<')
	link.WriteString(u.Path)
	link.WriteByte('?')
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, _, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); pair == "" || name == "cursor" {
			continue
		}
		for i := range len(pair) {
			// Some clients split the header at any comma or semicolon.
			if b := pair[i]; b <= ' ' || b > 'z' || strings.IndexByte("\"#,;<>[\\]^`", b) >= 0 {
				link.Write([]byte{'%', upperHex[b>>4], upperHex[b&0xf]})
			} else {
				link.WriteByte(b)
			}
		}
		link.WriteByte('&')
	}
	link.WriteString("cursor=")
	link.WriteString(cursor)
	link.WriteString(`>; rel="next"`)
	return link.String()
}

// A rowsReply is what replies of rows have in common: what lets a client or a CDN keep them.
type rowsReply struct {
	c     *gin.Context
	src   *read.Source
	query *read.Query
	now   time.Time
	stale bool
	etag  string
}

func newRowsReply(c *gin.Context, src *read.Source, q *read.Query) rowsReply {
	r := rowsReply{c: c, src: src, query: q, now: time.Now()}
	r.stale = src.Stale(r.now)
	tag := q.Tag(c.Request.URL.Path)
	if r.stale && q.Format() == format.JSON { // the other formats say it in a header, which a 304 renews
		tag = ^tag
	}
	r.etag = weakTag(tag)
	return r
}

// weakTag is weak because the times in meta, and the compression, may differ under one tag.
func weakTag(hash uint64) string {
	var buffer [24]byte
	return string(append(strconv.AppendUint(append(buffer[:0], `W/"`...), hash, 32), '"'))
}

func (r *rowsReply) notModified() bool {
	if !clientHas(r.c.Request, r.etag) {
		return false
	}
	setCaching(r.c.Writer.Header(), r.src, r.etag, r.now)
	r.setMetaHeaders()
	r.c.Status(http.StatusNotModified)
	return true
}

func (r *rowsReply) describe() {
	setCaching(r.c.Writer.Header(), r.src, r.etag, r.now)
	if r.query.Format() != format.JSON {
		r.setMetaHeaders()
	}
}

// setMetaHeaders is for the replies that have no meta in their body.
func (r *rowsReply) setMetaHeaders() {
	h := r.c.Writer.Header()
	m := r.query.Meta(r.now)
	version, refreshedAt, coveredThrough := m.Version, m.RefreshedAt, m.CoveredThrough
	h.Set("X-Version", strconv.FormatUint(version, 10))
	h.Set("X-Stale", strconv.FormatBool(r.stale))
	h.Set("X-Sensitivity", cmp.Or(r.src.Sensitivity, "general"))
	for name, t := range map[string]time.Time{"X-Refreshed-At": refreshedAt, "X-Covered-Through": coveredThrough} {
		if !t.IsZero() {
			h.Set(name, t.UTC().Format(time.RFC3339Nano))
		}
	}
}

func clientHas(r *http.Request, etag string) bool {
	for _, line := range r.Header["If-None-Match"] {
		for tag := range strings.SplitSeq(line, ",") {
			if tag = strings.TrimSpace(tag); tag == "*" || strings.TrimPrefix(tag, "W/") == strings.TrimPrefix(etag, "W/") {
				return true
			}
		}
	}
	return false
}

// publicMaxAge is the longest that a CDN may serve public rows without asking.
const publicMaxAge = time.Minute

// Replies share these header values. Each is at its capacity, so adding to one copies it.
var (
	privateCaching = []string{"private, no-cache"}
	varyByEncoding = []string{"Accept-Encoding"}
)

func setCaching(h http.Header, src *read.Source, etag string, now time.Time) {
	h["Etag"], h["Cache-Control"] = []string{etag}, privateCaching
	if src.Public {
		age := publicMaxAge
		if !src.NextRunAt.IsZero() {
			// While a run is due or going on, a moment's caching still shields the server.
			age = min(age, max(src.NextRunAt.Sub(now), time.Second))
		}
		h["Cache-Control"] = []string{"public, max-age=" + strconv.Itoa(int(age/time.Second))}
	}
	if others := h["Vary"]; len(others) > 0 {
		h.Set("Vary", strings.Join(others, ", ")+", "+varyByEncoding[0])
	} else {
		h["Vary"] = varyByEncoding
	}
}
