package tree

import (
	"bytes"
	"testing"
)

func FuzzStoredChunk(f *testing.F) {
	rows := &chunk{}
	rows.add([]byte("a"), []byte("one"), Visible)
	rows.add([]byte("b"), nil, Deleted)
	manifest := &page{refs: []ref{{low: []byte("a"), id: 7}}, deltas: [][]ref{{{low: []byte("b"), id: 8}}}}
	for _, c := range []*chunk{rows, manifest.asChunk()} {
		f.Add(c.encode(nil, c.len()))
		f.Add(encoder().EncodeAll(c.encode(nil, c.len()), nil))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		c, again := &chunk{}, &chunk{}
		unpack := func(stored []byte) error { _, err := c.unpack(stored, nil); return err }
		for _, read := range []func([]byte) error{c.decode, unpack} {
			if read(stored) != nil {
				continue
			}
			if err := again.decode(c.encode(nil, c.len())); err != nil || again.len() != c.len() {
				t.Fatalf("an accepted chunk does not survive being written again: %v", err)
			}
			for i := range c.len() {
				if !bytes.Equal(c.key(i), again.key(i)) || !bytes.Equal(c.value(i), again.value(i)) || c.state(i) != again.state(i) {
					t.Fatalf("entry %d changed", i)
				}
			}
			if p, err := pageOf(c); err == nil && len(p.refs) == 0 {
				t.Fatal("a page with no refs was accepted")
			}
		}
	})
}
