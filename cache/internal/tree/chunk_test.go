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
		for _, read := range []func([]byte) (*chunk, error){decode, unpack} {
			c, err := read(stored)
			if err != nil {
				continue
			}
			again, err := decode(c.encode(nil, c.len()))
			if err != nil || again.len() != c.len() {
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
