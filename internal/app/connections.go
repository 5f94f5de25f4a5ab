package app

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"tideline/internal/fault"
)

const (
	// extraConnections are accepted past the limit, so that their clients can be told of it.
	extraConnections = 64
	// minIdle spares a connection whose request is on its way.
	minIdle = time.Second
	// admissionWait is how long a request waits for its turn.
	admissionWait = 2 * time.Second
	// Only a few connections at a time may send more than shortHeaderBytes of headers.
	shortHeaderBytes, longHeaders = 32 << 10, 8
)

var errTooManyRequests = fault.New(fault.Overloaded, "the server is answering as many requests as it may").
	WithHint("Try again in a few seconds. The operator can raise max_connections.")

// A limitListener bounds the open connections, so that file descriptors are left
// for the data folder and memory for replies. Unlike netutil.LimitListener, it
// closes idle connections to make room, and so they cannot shut other clients out.
type limitListener struct {
	net.Listener
	limit       int
	requests    *semaphore.Weighted
	longHeaders *semaphore.Weighted
	closed      atomic.Bool

	mu    sync.Mutex
	conns map[*limitedConn]struct{}
	count atomic.Int64 // of conns, for reading without the lock
}

func newLimitListener(l net.Listener, limit int) *limitListener {
	return &limitListener{
		Listener: l, limit: limit, conns: map[*limitedConn]struct{}{},
		requests: semaphore.NewWeighted(int64(limit)), longHeaders: semaphore.NewWeighted(longHeaders),
	}
}

func (l *limitListener) over(extra int) bool { return l.count.Load() > int64(l.limit+extra) }

func (l *limitListener) Accept() (net.Conn, error) {
	for l.over(extraConnections-1) && !l.closeLongestIdle() && !l.closed.Load() {
		time.Sleep(10 * time.Millisecond) // clients wait in the system's backlog
	}
	accepted, err := l.Listener.Accept()
	tcp, ok := accepted.(*net.TCPConn)
	if !ok {
		return accepted, err
	}
	c := &limitedConn{TCPConn: tcp, listener: l}
	c.idleSince.Store(time.Now().UnixNano())
	l.mu.Lock()
	l.conns[c] = struct{}{}
	l.count.Store(int64(len(l.conns)))
	l.mu.Unlock()
	if l.over(0) {
		l.closeLongestIdle()
	}
	return c, nil
}

func (l *limitListener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}

func (l *limitListener) closeLongestIdle() (found bool) {
	var longest *limitedConn
	earliest := time.Now().Add(-minIdle).UnixNano()
	l.mu.Lock()
	for c := range l.conns {
		if since := c.idleSince.Load(); since != 0 && since < earliest {
			longest, earliest = c, since
		}
	}
	l.mu.Unlock()
	if longest != nil {
		longest.Close()
	}
	return longest != nil
}

// admit lets as many requests run at once as the limit allows connections.
func (l *limitListener) admit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.over(0) {
			w.Header().Set("Connection", "close") // so that the clients in the backlog get a turn
		}
		if r.URL.Path != "/livez" { // a busy server must not be restarted as a dead one
			if !acquire(r.Context(), l.requests) {
				refuse(w, errTooManyRequests)
				return
			}
			defer l.requests.Release(1)
		}
		next.ServeHTTP(w, r)
	})
}

func acquire(ctx context.Context, s *semaphore.Weighted) bool {
	if s.TryAcquire(1) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, admissionWait)
	defer cancel()
	return s.Acquire(ctx, 1) == nil
}

func refuse(w http.ResponseWriter, e *fault.Error) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Retry-After", "5")
	w.WriteHeader(http.StatusServiceUnavailable)
	_ = json.NewEncoder(w).Encode(map[string]*fault.Error{"error": e}) // the client may have gone
}

// A limitedConn counts against its listener until it is closed.
type limitedConn struct {
	*net.TCPConn
	listener *limitListener
	// idleSince is in Unix nanoseconds, and 0 from the end of a request's headers to the end of its reply.
	idleSince   atomic.Int64
	headerBytes atomic.Int64
	longHeader  atomic.Bool // it holds one of the listener's longHeaders
}

// trackState is for http.Server.ConnState.
func trackState(conn net.Conn, state http.ConnState) {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok { // TLS, or gather
		conn = wrapper.NetConn()
	}
	c, ok := conn.(*limitedConn)
	switch {
	case !ok:
	case state == http.StateActive:
		c.idleSince.Store(0)
	case state == http.StateIdle:
		c.idleSince.Store(time.Now().UnixNano())
		c.forgetHeader()
	case state == http.StateClosed, state == http.StateHijacked:
		c.forgetHeader()
	}
}

func (c *limitedConn) Read(p []byte) (int, error) {
	if c.idleSince.Load() == 0 {
		return c.TCPConn.Read(p)
	}
	if c.headerBytes.Load() > shortHeaderBytes && !c.longHeader.Load() {
		if !acquire(context.Background(), c.listener.longHeaders) {
			return 0, &net.OpError{Op: "read", Err: os.ErrDeadlineExceeded} // net/http then hangs up
		}
		c.longHeader.Store(true)
	}
	n, err := c.TCPConn.Read(p)
	c.headerBytes.Add(int64(n))
	return n, err
}

func (c *limitedConn) forgetHeader() {
	c.headerBytes.Store(0)
	if c.longHeader.Swap(false) {
		c.listener.longHeaders.Release(1)
	}
}

func (c *limitedConn) Close() error {
	l := c.listener
	l.mu.Lock()
	delete(l.conns, c)
	l.count.Store(int64(len(l.conns)))
	l.mu.Unlock()
	return c.TCPConn.Close()
}

// connectionLimit gives the limit to use for the setting max_connections. Half of
// the process's file descriptors are kept for files, sources and DuckDB's processes.
func connectionLimit(setting int) (int, error) {
	const defaultLimit = 4096
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return 0, err
	}
	room := max(1, int(min(files.Cur, math.MaxInt32)/2)-extraConnections)
	if setting > room {
		return 0, fault.New(fault.BadRequest, "max_connections is %d, but a limit of %d open files leaves room for %d", setting, files.Cur, room).
			WithHint("Lower it, or raise the limit on open files to %d (ulimit -n, or LimitNOFILE in systemd).", 2*(setting+extraConnections))
	}
	return cmp.Or(setting, min(defaultLimit, room)), nil
}
