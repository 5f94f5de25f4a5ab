package server

import (
	"math"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// maxBuckets is how many buckets are made before the unused ones are forgotten.
const maxBuckets = 1 << 15

// A limiter keeps a token bucket for each key, in bounded memory. A nil one allows everything.
type limiter[K comparable] struct {
	rate  rate.Limit
	burst int

	mu            sync.Mutex
	recent, older map[K]*rate.Limiter
}

func newLimiter[K comparable](perSecond float64, burst int) *limiter[K] {
	if perSecond <= 0 {
		return nil
	}
	if burst <= 0 {
		burst = int(min(math.Ceil(2*perSecond), math.MaxInt32))
	}
	return &limiter[K]{rate: rate.Limit(perSecond), burst: burst, recent: map[K]*rate.Limiter{}}
}

// take uses up one request, or else says how long it is until there is one.
func (l *limiter[K]) take(key K, now time.Time) (wait time.Duration, ok bool) {
	bucket := l.bucket(key)
	if bucket.AllowN(now, 1) {
		return 0, true
	}
	return time.Duration((1 - bucket.TokensAt(now)) / float64(l.rate) * float64(time.Second)), false
}

func (l *limiter[K]) bucket(key K) *rate.Limiter {
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket := l.recent[key]
	if bucket != nil {
		return bucket
	}
	bucket = l.older[key]
	if bucket == nil {
		bucket = rate.NewLimiter(l.rate, l.burst)
	}
	if len(l.recent) >= maxBuckets {
		l.older, l.recent = l.recent, map[K]*rate.Limiter{}
	}
	l.recent[key] = bucket
	return bucket
}

// clientAddress is the nearest hop that is not a trusted proxy. What lies further
// left in X-Forwarded-For is the client's own claim.
func clientAddress(r *http.Request, trusted []netip.Prefix) netip.Addr {
	address := parseAddress(r.RemoteAddr)
	isProxy := func() bool {
		return slices.ContainsFunc(trusted, func(p netip.Prefix) bool { return p.Contains(address) })
	}
	if !isProxy() {
		return address
	}
	hops := strings.Split(strings.Join(r.Header["X-Forwarded-For"], ","), ",")
	for _, hop := range slices.Backward(hops) {
		next := parseAddress(strings.TrimSpace(hop))
		if !next.IsValid() {
			break
		}
		address = next
		if !isProxy() {
			break
		}
	}
	return address
}

func parseAddress(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	address := withPort.Addr()
	if err != nil {
		address, _ = netip.ParseAddr(text)
	}
	return address.Unmap().WithZone("")
}

// rateLimitKey is what an address is limited as: one IPv6 customer has a whole /64.
func rateLimitKey(address netip.Addr) netip.Addr {
	if !address.Is6() {
		return address
	}
	return netip.PrefixFrom(address, 64).Masked().Addr()
}
