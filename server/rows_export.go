package server

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"tideline/internal/format"
	"tideline/internal/read"
	"tideline/internal/table"
)

func serveExport(c *gin.Context, src *read.Source) error {
	q, err := src.Export(c.Request.URL.RawQuery)
	if err != nil {
		return err
	}
	defer q.Close()
	out := &download{rowsReply: newRowsReply(c, src, q), zipped: q.Format() != format.Parquet && acceptsGzip(c.Request)}
	if out.notModified() {
		return nil
	}
	if c.Request.Method == http.MethodHead {
		out.begin()
		return nil
	}
	ctx := c.Request.Context()
	fill := func(w io.Writer) error {
		return format.Write(w, q.Format(), q.Columns(), q.Options(), func(yield func(table.Row) error) error {
			_, err := q.Read(ctx, yield)
			return err
		})
	}
	// A file's first bytes wait in this buffer, so that an early failure can still have its status.
	buffered := bufio.NewWriterSize(out, 32<<10)
	if out.zipped {
		err = zipTo(buffered, fill)
	} else {
		err = fill(buffered)
	}
	if err == nil {
		out.begin()
		err = buffered.Flush()
	}
	if err == nil || !out.begun {
		return err
	}
	if !c.Request.ProtoAtLeast(1, 1) {
		resetConnection(c.Writer)
	}
	if out.broken || ctx.Err() != nil {
		panic(http.ErrAbortHandler) // the client has gone, which is no fault to log
	}
	return err // with the status sent, this too breaks the connection
}

// A download sends an export's headers with its first bytes.
type download struct {
	rowsReply
	zipped, begun, broken bool
}

func (d *download) begin() {
	if d.begun {
		return
	}
	d.begun = true
	d.describe()
	h, f := d.c.Writer.Header(), d.query.Format()
	setContentType(h, f)
	h.Set("Content-Disposition", `attachment; filename="`+d.src.API+"."+string(f)+`"`)
	if d.zipped {
		h.Set("Content-Encoding", "gzip")
	}
	d.c.Status(http.StatusOK)
}

func (d *download) Write(p []byte) (int, error) {
	d.begin()
	n, err := d.c.Writer.Write(p)
	d.broken = err != nil
	return n, err
}

// resetConnection is for HTTP/1.0, which some proxies speak. There an orderly
// close is how a whole body ends.
func resetConnection(w http.ResponseWriter) {
	for { // Gin's writer will not give up a connection once it has written
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			break
		}
		w = wrapper.Unwrap()
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // failing that, closing is all that can be done
	}
	conn.Close()
}
