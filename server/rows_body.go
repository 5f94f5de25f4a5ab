package server

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/gin-gonic/gin"
	"github.com/klauspost/compress/gzip"

	"tideline/internal/format"
	"tideline/internal/gather"
)

const (
	// smallestZipped is about one packet: below it, compressing saves no time.
	smallestZipped = 1024
	// largestPooled keeps one large page from holding its memory for good.
	largestPooled = 2 << 20
)

// A bodyBuffer holds a reply while it is made, so that an error can still take its place.
type bodyBuffer struct{ bytes []byte }

var bodyBuffers = sync.Pool{New: func() any { return new(bodyBuffer) }}

func takeBuffer() *bodyBuffer { return bodyBuffers.Get().(*bodyBuffer) }

func (b *bodyBuffer) Write(p []byte) (int, error) {
	b.bytes = append(b.bytes, p...)
	return len(p), nil
}

func (b *bodyBuffer) giveBack() {
	if b.bytes = b.bytes[:0]; cap(b.bytes) <= largestPooled {
		bodyBuffers.Put(b)
	}
}

var zippers = sync.Pool{New: func() any {
	z, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // only a bad level fails
	return z
}}

// zipTo compresses what fill writes. If fill fails, the stream is left without its ending.
func zipTo(w io.Writer, fill func(io.Writer) error) error {
	z := zippers.Get().(*gzip.Writer)
	defer zippers.Put(z)
	z.Reset(w)
	if err := fill(z); err != nil {
		return err
	}
	return z.Close()
}

func acceptsGzip(r *http.Request) bool {
	byWildcard := false
	for _, line := range r.Header["Accept-Encoding"] {
		for entry := range strings.SplitSeq(line, ",") {
			coding, weight, _ := strings.Cut(entry, ";")
			_, weight, weighted := strings.Cut(weight, "=")
			wanted := !weighted || strings.Trim(weight, "0. ") != ""
			if coding = strings.TrimSpace(coding); strings.EqualFold(coding, "gzip") {
				return wanted
			}
			byWildcard = byWildcard || (coding == "*" && wanted)
		}
	}
	return byWildcard
}

var (
	jsonContent = []string{format.JSON.ContentType()}
	noSniffing  = []string{"nosniff"}
)

func setContentType(h http.Header, f format.Format) {
	if h["Content-Type"] = jsonContent; f != format.JSON {
		// These may begin with a user's text, which a browser must not take for a page.
		h["Content-Type"], h["X-Content-Type-Options"] = []string{f.ContentType()}, noSniffing
	}
}

// sendBody answers 200 with a whole body.
func sendBody(c *gin.Context, f format.Format, body []byte) {
	h := c.Writer.Header()
	if len(body) >= smallestZipped && acceptsGzip(c.Request) {
		zipped := takeBuffer()
		defer zipped.giveBack()
		_ = zipTo(zipped, func(w io.Writer) error { // a buffer takes every write
			_, err := w.Write(body)
			return err
		})
		body = zipped.bytes
		h.Set("Content-Encoding", "gzip")
	}
	setContentType(h, f)
	h["Content-Length"] = []string{strconv.Itoa(len(body))}
	if c.Status(http.StatusOK); c.Request.Method != http.MethodHead {
		gather.Write(c.Writer, c.Request, body)
	}
}
