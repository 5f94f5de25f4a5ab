// Package textfile is the one place that turns a file's bytes into UTF-8 text. It
// knows nothing of what the text is.
//
// x/text's BOMOverride does the work. Two forms without a byte order mark, which
// no library call covers, are read as well: UTF-16, and Windows-1252 in CSV files.
package textfile

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader drops a byte order mark and turns UTF-16 into UTF-8. Other bytes pass
// unchecked. It reports whether the text differs from the bytes.
func NewReader(r io.Reader) (text io.Reader, converted bool) {
	const headBytes = 16
	raw := bufio.NewReader(r)
	head, _ := raw.Peek(headBytes) // an error comes again with the first read
	head = bytes.Clone(head)
	unmarked := encoding.Nop
	// In UTF-16, a first character from ASCII has one zero byte, whose place gives the order.
	switch bytes.IndexByte(head[:min(len(head), 2)], 0) {
	case 0:
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case 1:
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	decoded := bufio.NewReader(transform.NewReader(raw, unicode.BOMOverride(unmarked.NewDecoder())))
	decodedHead, _ := decoded.Peek(headBytes)
	return decoded, !bytes.Equal(head, decodedHead)
}

// Decode gives a whole file as text. If it is neither UTF-8 nor UTF-16, badLine is where that shows, from 1.
func Decode(data []byte) (text []byte, badLine int) {
	r, converted := NewReader(bytes.NewReader(data))
	text, _ = io.ReadAll(r) // neither memory nor these decoders fail
	line := 0
	for content := range bytes.Lines(text) {
		line++
		if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
			return nil, line
		}
	}
	if converted && bytes.HasSuffix(text, []byte(string(utf8.RuneError))) { // UTF-16 that was cut short
		return nil, line
	}
	return bytes.TrimLeft(text, "\ufeff"), 0
}

// Western reads the pieces of one file that are not UTF-8 as Windows-1252, which includes Latin-1.
type Western struct {
	Used    bool // a piece was Windows-1252
	sawUTF8 bool
}

// Decode reports false where Windows-1252 would garble the text: in a file that
// also has UTF-8, and for a word that is plainly of another script.
func (w *Western) Decode(piece string) (text string, ok bool) {
	// Western words seldom have this many accents in a row; other scripts always do.
	const foreignRun = 4
	run, longest := 0, 0
	for i := range len(piece) {
		run++
		if piece[i] < utf8.RuneSelf {
			run = 0
		}
		longest = max(longest, run)
	}
	if longest == 0 {
		return piece, true
	}
	if utf8.ValidString(piece) {
		w.sawUTF8 = true
		return piece, !w.Used
	}
	w.Used = true
	text, err := charmap.Windows1252.NewDecoder().String(piece)
	return text, err == nil && !w.sawUTF8 && longest < foreignRun && !strings.ContainsRune(text, utf8.RuneError)
}
