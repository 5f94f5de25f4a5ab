// Package doctest runs the shell examples of a Markdown page, so that the page
// cannot drift from the product. Only tests import it, and tideline must be in
// their PATH.
//
// The sh blocks run in order, in one folder, and share their variables. A text
// block straight after one is its output: each line must come, in that order,
// with any spacing, and with … standing for anything. A block that is only
// "tideline serve" runs until the test ends. A comment before a block says more:
//
//	<!-- exit 3 -->           the block must end with that status
//	<!-- file NAME -->        the block, in any language, is saved as that file
//	<!-- not run: REASON -->  the block is left out
package doctest

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// usualURL is the server's address in the docs. The real one takes its place.
const usualURL = "http://127.0.0.1:8080"

// Shell is where examples run. The zero value is an empty folder with no server.
type Shell struct {
	Dir        string
	URL, Token string // of a server that is already running
}

type block struct {
	line                 int
	language, text, note string
	output               string
}

var blockPattern = regexp.MustCompile("(?ms)^(?:<!-- ([^\n]*) -->\n+)?```(\\w*)\n(.*?)^```\n(?:\n*```text\n(.*?)^```$)?")

func parse(page string) []block {
	var blocks []block
	for _, at := range blockPattern.FindAllStringIndex(page, -1) {
		m := blockPattern.FindStringSubmatch(page[at[0]:at[1]])
		blocks = append(blocks, block{line: strings.Count(page[:at[0]], "\n") + 1, note: m[1], language: m[2], text: m[3], output: m[4]})
	}
	return blocks
}

// Run runs the examples of the page at path, and fails at the first that goes wrong.
func (sh Shell) Run(t testing.TB, path string) {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := exec.LookPath("curl"); err != nil && strings.Contains(string(page), "\ncurl ") && os.Getenv("CI") == "" {
		t.Skipf("the examples of %s were left out: they need curl", path)
	}
	if sh.Dir == "" {
		sh.Dir = t.TempDir()
	}
	variables, ran := filepath.Join(t.TempDir(), "variables"), 0
	for _, b := range parse(string(page)) {
		switch name, isFile := strings.CutPrefix(b.note, "file "); {
		case isFile:
			name = filepath.Join(sh.Dir, name)
			_ = os.MkdirAll(filepath.Dir(name), 0o700) // or else writing fails
			if err := os.WriteFile(name, []byte(b.text), 0o600); err != nil {
				t.Fatal(err)
			}
		case b.language != "sh" || strings.HasPrefix(b.note, "not run: "):
		case strings.TrimSpace(b.text) == "tideline serve":
			sh.URL = sh.serve(t)
		default:
			ran++
			output, status := sh.exec(t, b.text, variables)
			if want, _ := strconv.Atoi(strings.TrimPrefix(b.note, "exit ")); status != want {
				t.Fatalf("%s:%d: exit status %d, not %d:\n%s\n%s", path, b.line, status, want, b.text, output)
			}
			if line := missing(b.output, output); line != "" {
				t.Fatalf("%s:%d: the output lacks the line\n%s\nIt is:\n%s", path, b.line, line, output)
			}
		}
	}
	if ran == 0 {
		t.Fatalf("%s has no example to run", path)
	}
}

func (sh Shell) command(t testing.TB, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	// Without a server of its own, an example must not find one of the developer's.
	cmd.Dir, cmd.Env = sh.Dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + sh.Dir, "TIDELINE_LISTEN=127.0.0.1:0"}
	return cmd
}

func (sh Shell) exec(t testing.TB, text, variables string) (output string, status int) {
	t.Helper()
	if sh.URL != "" {
		text = strings.ReplaceAll(text, usualURL, sh.URL)
	}
	const prelude = `set -ae; kept=$1; if [ -f "$kept" ]; then . "$kept"; fi; trap 'export -p > "$kept"' EXIT` + "\n"
	cmd := sh.command(t, "sh", "-c", prelude+text, "sh", variables)
	if sh.URL != "" {
		cmd.Env = append(cmd.Env, "TIDELINE_SERVER="+sh.URL, "TIDELINE_TOKEN="+sh.Token)
	}
	printed, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	output = string(printed)
	if sh.URL != "" {
		output = strings.ReplaceAll(output, sh.URL, usualURL)
	}
	return output, cmd.ProcessState.ExitCode()
}

// serve starts a server on a free port, and gives its URL once it listens.
func (sh Shell) serve(t testing.TB) string {
	t.Helper()
	server := sh.command(t, "tideline", "serve")
	log, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // the end of the test's context kills it
	var seen []string
	for lines := bufio.NewScanner(log); lines.Scan(); seen = append(seen, lines.Text()) {
		if _, url, ok := strings.Cut(lines.Text(), " url="); ok {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return strings.Fields(url)[0]
		}
	}
	t.Fatalf("tideline serve did not start:\n%s", strings.Join(seen, "\n"))
	return ""
}

// missing gives the first line of want that got does not have in its turn.
func missing(want, got string) string {
	tidy := func(line string) string { return strings.Join(strings.Fields(line), " ") }
	rest := strings.Split(got, "\n")
	for line := range strings.Lines(want) {
		line = tidy(line)
		if line == "" {
			continue
		}
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*") + "$")
		for len(rest) > 0 && !pattern.MatchString(tidy(rest[0])) {
			rest = rest[1:]
		}
		if len(rest) == 0 {
			return line
		}
		rest = rest[1:]
	}
	return ""
}
