//go:build cgo && unix

package cli

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestServeStartsFromNothingAndStopsCleanlyOnASignal(t *testing.T) {
	const asServer = "TIDELINE_TEST_AS_SERVER"
	if os.Getenv(asServer) != "" {
		os.Args = []string{"tideline", "serve"}
		os.Exit(Main())
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		server := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$")
		server.Dir, server.Env = t.TempDir(), []string{asServer + "=1", "TIDELINE_LISTEN=127.0.0.1:0"}
		stderr, _ := server.StderrPipe()
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		var url, log string
		lines, address := bufio.NewScanner(stderr), regexp.MustCompile(`http://\S+`)
		for url == "" && lines.Scan() {
			url, log = address.FindString(lines.Text()), log+lines.Text()+"\n"
		}
		stored, _ := os.ReadFile(filepath.Join(server.Dir, "tideline-data", "admin-token"))
		token := strings.TrimSpace(string(stored))
		r, _ := http.NewRequest(http.MethodGet, url+"/v1/tokens", nil)
		r.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatalf("%v, after the log:\n%s", err, log)
		}
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			t.Errorf("the stored admin token got %s", response.Status)
		}

		if err := server.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		for lines.Scan() {
			log += lines.Text() + "\n"
		}
		if err := server.Wait(); err != nil || !strings.Contains(log, "shutting down") || strings.Contains(log, token) {
			t.Errorf("on %v it ended with %v and the log:\n%s", signal, err, log)
		}
	}
}
