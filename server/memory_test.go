package server

import (
	"context"
	"errors"
	"testing"
	"time"

	"tideline/internal/fault"
)

func TestLargeRepliesWaitForMemoryWhileSmallOnesGoOn(t *testing.T) {
	m := newReplyMemory(8 << 20)
	m.wait = time.Millisecond
	all, err := m.reserve(t.Context(), 1<<30)
	if err != nil || m.used() != 6<<20 {
		t.Fatalf("a reply larger than the bound holds %d bytes: %v", m.used(), err)
	}
	if _, err := m.reserve(t.Context(), smallReply+1); !fault.Is(err, fault.Overloaded) {
		t.Errorf("a second large reply got %v", err)
	}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := m.reserve(gone, smallReply+1); !errors.Is(err, context.Canceled) {
		t.Errorf("a client that left got %v", err)
	}
	small, err := m.reserve(t.Context(), smallReply)
	if err != nil {
		t.Fatalf("a small reply got %v", err)
	}

	m.wait = time.Minute
	go all.shrink(1 << 20)
	next, err := m.reserve(t.Context(), 5<<20)
	if err != nil {
		t.Fatalf("a waiting reply got %v", err)
	}
	for _, r := range []*reservation{&all, &small, &next, &next, {}} {
		r.release()
	}
	if m.used() != 0 {
		t.Errorf("%d bytes were not given back", m.used())
	}
}
