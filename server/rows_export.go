package server

import (
	"bufio"
	"io"
	"net/http"

	"github.com/gin-gonic/gin"

	"tideline/internal/format"
	"tideline/internal/gather"
	"tideline/internal/read"
)

// exportBufferBytes of a file wait before the headers are sent, so that an early failure can still have its status.
const exportBufferBytes = 32 << 10

func (s *server) serveExport(c *gin.Context, src *read.Source) error {
	q, err := src.Export(c.Request.URL.RawQuery)
	if err != nil {
		return err
	}
	defer q.Close()
	out := &download{rowsReply: newRowsReply(c, src, q), name: src.API, zipped: q.Format() != format.Parquet && acceptsGzip(c.Request)}
	if out.notModified() {
		return nil
	}
	if c.Request.Method == http.MethodHead {
		out.begin()
		return nil
	}
	// An export may be held open for long, so it never takes from the memory of small replies.
	memory := smallReply + q.ExportMemory()
	if out.zipped {
		memory += gzipMemory
	}
	ctx := c.Request.Context()
	held, err := s.replies.reserve(ctx, memory)
	if err != nil {
		return err
	}
	defer held.release()

	err = gather.Stream(c.Request, func() (begun bool, err error) {
		err = out.fill(func(w io.Writer) error { return q.WriteExport(ctx, w) })
		return out.begun, err
	})
	if err != nil && out.begun && (out.broken || ctx.Err() != nil) {
		panic(http.ErrAbortHandler) // the client has gone, which is no fault to log
	}
	return err // once the status is sent, an error breaks the connection
}

// A download sends an export's headers with its first bytes.
type download struct {
	rowsReply
	name                  string
	zipped, begun, broken bool
}

// fill sends all that write produces.
func (d *download) fill(write func(io.Writer) error) (err error) {
	buffered := bufio.NewWriterSize(d, exportBufferBytes)
	if d.zipped {
		err = zipTo(buffered, write)
	} else {
		err = write(buffered)
	}
	if err != nil {
		return err
	}
	d.begin()
	return buffered.Flush()
}

func (d *download) begin() {
	if d.begun {
		return
	}
	d.begun = true
	d.setHeaders()
	h := d.c.Writer.Header()
	setContentType(h, d.format)
	h.Set("Content-Disposition", `attachment; filename="`+d.name+"."+string(d.format)+`"`)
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
