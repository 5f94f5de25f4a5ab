// Package screen lays out text for a terminal. Whatever passes through it is
// shown, never obeyed: a control character is written as its escape. It knows
// nothing of the commands.
package screen

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// isControl reports whether a terminal would act on r, or reorder a line for it.
func isControl(r rune) bool {
	return unicode.IsControl(r) || (r >= '\u202a' && r <= '\u202e') || (r >= '\u2066' && r <= '\u2069') || r == '\u2028' || r == '\u2029'
}

// Text makes s safe to print, and keeps its lines and tabs.
func Text(s string) string { return escape(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t") }

// Line makes s safe to print on one line.
func Line(s string) string { return escape(s, "") }

func escape(s, kept string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case isControl(r) && !strings.ContainsRune(kept, r):
			out.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		default:
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// JSON makes JSON safe to print without changing its value. Outside strings,
// valid JSON has no character that this escapes.
func JSON(data []byte) string {
	var out strings.Builder
	for _, r := range string(data) {
		if r >= ' ' && isControl(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Width is the number of columns of the terminal that stream is, or 0 if it is none.
func Width(stream any) int {
	const defaultWidth = 80
	f, ok := stream.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
		return width
	}
	return defaultWidth
}

// Guard gives a writer that passes what it is sent through Text.
func Guard(w io.Writer) io.Writer { return &guard{out: w} }

type guard struct {
	out  io.Writer
	held []byte // the start of a character whose end has not come yet
}

func (g *guard) Write(p []byte) (int, error) {
	data := append(g.held, p...)
	whole := len(data)
	for i := max(0, whole-utf8.UTFMax+1); i < whole; i++ {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			whole = i
		}
	}
	_, err := io.WriteString(g.out, Text(string(data[:whole])))
	g.held = append(g.held[:0], data[whole:]...)
	return len(p), err
}
