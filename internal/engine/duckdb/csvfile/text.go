package csvfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tideline/internal/fault"
)

// File is a text file on disk.
type File struct {
	Path    string
	Gzipped bool
}

// Text is an open file: unzipped, less its byte order mark, and with UTF-16 turned into UTF-8.
type Text struct {
	io.Reader
	io.Closer
	Converted bool // whether that changed anything, unzipping aside
}

const headBytes = 256 << 10

// Open starts reading the file.
func (f File) Open() (*Text, error) {
	file, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	var from io.Reader = file
	if f.Gzipped {
		if from, err = gzip.NewReader(file); err != nil {
			_ = file.Close()
			return nil, readFault(err)
		}
	}
	buffered := bufio.NewReader(from)
	t := &Text{Reader: buffered, Closer: file, Converted: true}
	head, _ := buffered.Peek(4) // an error comes again with the first read
	starts := func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) }
	switch {
	case starts("\xef\xbb\xbf"):
		_, _ = buffered.Discard(3)
	case starts("\xff\xfe"), len(head) == 4 && head[0] != 0 && head[1] == 0:
		t.Reader = transform.NewReader(buffered, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder())
	case starts("\xfe\xff"), len(head) == 4 && head[0] == 0 && head[1] != 0:
		t.Reader = transform.NewReader(buffered, unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder())
	default:
		t.Converted = false
	}
	return t, nil
}

// readFault keeps the system's errors, and takes any other for damage to a gzip file.
func readFault(err error) error {
	_, system := errors.AsType[*fs.PathError](err)
	if _, worded := errors.AsType[*fault.Error](err); system || worded {
		return err
	}
	return refuse("the file is damaged or cut short (%v)", err).WithHint("Compress it again with gzip.")
}

func refuse(format string, args ...any) *fault.Error {
	return fault.New(fault.SQLError, format, args...)
}

// lineEnds counts the kinds of line end that pass through it.
type lineEnds struct {
	from         io.Reader
	onlyCR       bool // lines end in CR alone, which it turns into LF
	cr, lf, crlf int
	afterCR      bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.from.Read(p)
	if n == 0 {
		return n, err
	}
	p = p[:n]
	if bytes.IndexByte(p, 0) >= 0 {
		return 0, refuse("the file is not text: it holds a NUL byte").WithHint("Save it as CSV in UTF-8; a spreadsheet that is only renamed will not do.")
	}
	l.lf += bytes.Count(p, []byte("\n"))
	if l.afterCR && p[0] == '\n' {
		l.crlf++
	}
	if l.afterCR = p[n-1] == '\r'; bytes.IndexByte(p, '\r') >= 0 {
		l.cr += bytes.Count(p, []byte("\r"))
		l.crlf += bytes.Count(p, []byte("\r\n"))
		if l.onlyCR {
			copy(p, bytes.ReplaceAll(p, []byte("\r"), []byte("\n")))
		}
	}
	return n, err
}

func (l *lineEnds) uniform() bool { return l.cr == 0 || (l.cr == l.crlf && l.lf == l.crlf) }

// A charset reads cells that are not UTF-8 as Windows-1252, which takes in Latin-1.
type charset struct{ unicode, western bool }

// decode reports false if the file mixes the two, or is plainly in a third.
func (c *charset) decode(cell string) (string, bool) {
	// Western words seldom have this many accents in a row; other scripts always do.
	const foreignRun = 4
	run, longest := 0, 0
	for i := range len(cell) {
		if run++; cell[i] < utf8.RuneSelf {
			run = 0
		}
		longest = max(longest, run)
	}
	if longest == 0 {
		return cell, true
	}
	if utf8.ValidString(cell) {
		c.unicode = true
		return cell, !c.western
	}
	c.western = true
	decoded, err := charmap.Windows1252.NewDecoder().String(cell)
	return decoded, err == nil && !c.unicode && longest < foreignRun && !bytes.ContainsRune([]byte(decoded), utf8.RuneError)
}
