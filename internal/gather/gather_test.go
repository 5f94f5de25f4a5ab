package gather

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestRepliesOfEverySizeArriveWholeOnOneConnection(t *testing.T) {
	content := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	connections := map[*conn]bool{}
	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var header, size int
		if _, err := fmt.Sscanf(r.URL.Path, "/%d/%d", &header, &size); err != nil {
			t.Error(err)
		}
		connections[r.Context().Value(connKey{}).(*conn)] = true
		w.Header().Set("Link", strings.Repeat("x", header))
		w.Header().Set("Content-Length", strconv.Itoa(size))
		Write(w, r, content[:size])
	})}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go Serve(web, l) //nolint:errcheck // it ends with Close
	defer web.Close()

	client := http.Client{Timeout: time.Minute}
	for _, header := range []int{1, serverBuffer - 100, 3 * serverBuffer} {
		for _, size := range []int{0, 1, serverBuffer, serverBuffer + 1, 2*serverBuffer - 50, 2 * serverBuffer, 17_000, len(content)} {
			for _, method := range []string{http.MethodGet, http.MethodHead} {
				request, _ := http.NewRequest(method, fmt.Sprintf("http://%s/%d/%d", l.Addr(), header, size), nil)
				reply, err := client.Do(request)
				if err != nil {
					t.Fatal(err)
				}
				got, err := io.ReadAll(reply.Body)
				reply.Body.Close()
				if err != nil || len(reply.Header.Get("Link")) != header || method == http.MethodGet && !bytes.Equal(got, content[:size]) {
					t.Fatalf("%s of %d bytes after a header of %d: got %d bytes, %v", method, size, header, len(got), err)
				}
			}
		}
	}
	if err := web.Shutdown(t.Context()); err != nil || len(connections) != 1 {
		t.Errorf("%d connections were used; shutting down gave %v", len(connections), err)
	}
}
