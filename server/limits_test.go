package server

import (
	"net/http"
	"net/netip"
	"testing"
	"time"
)

func TestABucketRefillsAtItsRate(t *testing.T) {
	l, now := newLimiter[string](0.5, 2), time.Unix(1000, 0)
	for i, want := range []time.Duration{0, 0, 2 * time.Second} {
		if wait, ok := l.take("a", now); wait != want || ok != (want == 0) {
			t.Errorf("request %d: %v, %v", i, wait, ok)
		}
	}
	if _, ok := l.take("b", now); !ok {
		t.Error("one key used up another's requests")
	}
	if _, ok := l.take("a", now.Add(2*time.Second)); !ok {
		t.Error("the promised wait was not enough")
	}
}

func TestManyAddressesTakeBoundedMemoryAndFreeNoBusyOne(t *testing.T) {
	const busy = -1
	l, now := newLimiter[int](1, 1), time.Unix(1000, 0)
	l.take(busy, now)
	for i := range 5 * maxBuckets {
		if l.take(i, now); i%1000 != 0 {
			continue
		}
		if _, ok := l.take(busy, now); ok {
			t.Fatalf("the busy key was forgotten after %d others", i)
		}
	}
	if n := len(l.recent) + len(l.older); n > 2*maxBuckets {
		t.Errorf("%d buckets are held", n)
	}
}

func TestOnlyATrustedProxyMayNameTheClient(t *testing.T) {
	trusted := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	for _, test := range []struct {
		peer      string
		forwarded []string
		want      string
	}{
		{"192.0.2.1:5", []string{"198.51.100.7"}, "192.0.2.1"},
		{"10.0.0.1:5", nil, "10.0.0.1"},
		{"10.0.0.1:5", []string{"203.0.113.9, 198.51.100.7, 10.0.0.2"}, "198.51.100.7"},
		{"[::ffff:10.0.0.1]:5", []string{"203.0.113.9", "198.51.100.7:4000"}, "198.51.100.7"},
		{"10.0.0.1:5", []string{"203.0.113.9, unknown"}, "10.0.0.1"},
		{"[2001:db8:1:2:3:4:5:6]:5", nil, "2001:db8:1:2::"},
	} {
		r := &http.Request{RemoteAddr: test.peer, Header: http.Header{"X-Forwarded-For": test.forwarded}}
		if got := rateLimitKey(clientAddress(r, trusted)).String(); got != test.want {
			t.Errorf("%+v gave %s", test, got)
		}
	}
}
