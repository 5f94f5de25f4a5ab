// Package gather does what net/http cannot do with a reply's connection. Write
// sends a large reply in one system call: net/http sends the first 4 KiB by itself,
// and for a cached page that second call costs about as much as finding the rows.
// Stream keeps a reply that was cut short from looking whole.
package gather

import (
	"net"
	"net/http"
)

// serverBuffer is the size of net/http's buffer. If that changes, replies only take more calls.
const serverBuffer = 4 << 10

// Serve is web.Serve, on connections that Write can gather on. It is for HTTP/1
// without TLS, where only a request's own goroutine writes to its connection.
func Serve(web *http.Server, l net.Listener) error {
	web.ConnContext = ConnContext
	return web.Serve(listener{l})
}

type connKey struct{}

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if tcp, ok := c.(tcpConn); ok {
		return &conn{tcpConn: tcp}, err
	}
	return c, err
}

// tcpConn is a *net.TCPConn or a type that embeds one. net.Buffers writes to either in one call.
type tcpConn interface {
	net.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

type conn struct {
	tcpConn
	holding bool // the next write waits for the one after it
	held    []byte
	// These are fields so that a write allocates nothing.
	pair    [2][]byte
	buffers net.Buffers
}

// NetConn gives the connection underneath, as tls.Conn does.
func (c *conn) NetConn() net.Conn { return c.tcpConn }

func (c *conn) Write(p []byte) (int, error) {
	switch {
	case c.holding && len(p) <= serverBuffer:
		c.holding, c.held = false, append(c.held, p...)
		return len(p), nil
	case len(c.held) == 0:
		return c.tcpConn.Write(p)
	}
	c.pair = [2][]byte{c.held, p}
	c.buffers = c.pair[:]
	n, err := c.buffers.WriteTo(c.tcpConn)
	n, c.held, c.pair = n-int64(len(c.held)), c.held[:0], [2][]byte{}
	return int(max(n, 0)), err
}

// Write sends the whole body of a reply that has a Content-Length. If that fails, the client has gone.
func Write(w http.ResponseWriter, r *http.Request, body []byte) {
	if len(body) > serverBuffer {
		if c, ok := r.Context().Value(connKey{}).(*conn); ok {
			c.holding = true
			defer c.release(w)
		}
	}
	_, _ = w.Write(body)
}

// release leaves nothing held, whatever net/http has written.
func (c *conn) release(w http.ResponseWriter) {
	_ = http.NewResponseController(w).Flush()
	c.holding = false
	if len(c.held) > 0 {
		_, _ = c.Write(nil)
	}
}
