package gather

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
)

// ConnContext is an http.Server's ConnContext. It lets Write and Stream find a request's connection.
func ConnContext(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// Stream calls send, which writes a body of unknown length and reports whether it has begun.
//
// HTTP/1.0, which some proxies speak, ends such a body by closing the connection,
// so a part would look like the whole. Until send succeeds, any close is therefore
// a reset: after an error, at shutdown, and when the process is killed.
func Stream(r *http.Request, send func() (begun bool, err error)) error {
	socket := socketOf(r)
	if r.ProtoAtLeast(1, 1) || socket == nil {
		_, err := send()
		return err
	}
	_ = socket.SetLinger(0) // it fails only if the connection is gone
	begun, err := send()
	if begun && err != nil {
		socket.Close() // now, or TLS would first announce an orderly end
	} else {
		_ = socket.SetLinger(-1)
	}
	return err
}

// socketOf finds the TCP connection beneath any TLS, or gives nil.
func socketOf(r *http.Request) tcpConn {
	c := r.Context().Value(connKey{})
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	socket, _ := c.(tcpConn)
	return socket
}
