package faulttest

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestInputPastALimitIsRefusedWithinACapOnMemoryAndTime(t *testing.T) {
	t.Parallel()
	// Processor time, unlike the clock, does not depend on what else the machine is doing.
	const cpuSeconds, memoryMiB = 40, 600
	s := newSite(t)
	s.setGeneration(stride)
	p := s.serve()
	must(t, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_CPU, &unix.Rlimit{Cur: cpuSeconds, Max: cpuSeconds}, nil))
	p.Publish("merged", merged(100))

	define := func(sql string) string { return "primary_key: id\npolicy: full\nbackfill_sql: " + strconv.Quote(sql) }
	template := func(text string) string { return define("SELECT 1 AS id -- " + text) }
	list := func(n int, format string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(items, ",")
	}
	aliases := "vars:\n  v0: &v0 [a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 12; i++ {
		aliases += fmt.Sprintf("  v%d: &v%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*v%d, ", i-1), 9))
	}

	const put = "PUT /v1/apis/big?run=false"
	for _, c := range []struct{ name, request, body, word string }{
		{"a definition", put, template("") + "\ndescription: " + strings.Repeat("x", 1<<20), "1 MiB"},
		{"rendered SQL", put, template(`{{ repeat 1000001 "x" }}`), "1,000,000"},
		{"columns", put, define("SELECT 1 AS id, " + list(1000, "1 AS c%d")), "columns"},
		{"an in list", "GET /v1/apis/merged/rows?id=in.(" + list(1001, "%d") + ")", "", "values"},
		{"a page", "GET /v1/apis/merged/rows?limit=10001", "", "10000"},
		{"aliases", put, aliases + template(""), ""},
		{"nesting", put, "vars: {v: " + strings.Repeat("[", 100_000), ""},
		{"a silent loop", put, template(`{{ range 1000000000000 }}{{ end }}`), "template"},
		{"nested loops", put, template(`{{ range until 9999 }}{{ range until 9999 }}{{ range until 9999 }}{{ end }}{{ end }}{{ end }}`), "template"},
		{"a loop that writes", put, template(`{{ range 1000000000000 }}xxxxxxxx{{ end }}`), ""},
		{"recursion", put, template(`{{ define "a" }}{{ template "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`), "template"},
		{"doubling text", put, template(`{{ $s := "x" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}`), ""},
		{"doubling lists", put, template(`{{ $l := list 1 }}{{ range 64 }}{{ $l = list $l $l }}{{ end }}{{ toJson $l }}`), ""},
		{"a huge list", put, template(`{{ until 100000000000 | len }}`), ""},
		{"huge padding", put, template(`{{ indent 100000000000 "x" | len }}`), ""},
		{"a loop in ad hoc SQL", "POST /v1/sql", `{"sql": "SELECT 1 {{ range 1000000000000 }}{{ end }}"}`, "template"},
	} {
		status, body, err := p.try(c.request, c.body)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		if t.Logf("%s: %d %.200s", c.name, status, body); status < http.StatusBadRequest || status >= http.StatusInternalServerError {
			t.Errorf("%s was not refused", c.name)
		}
		wantWords(t, string(body), c.word)
	}

	p.register("key", define("SELECT repeat('k', 4097) AS id"))
	wantWords(t, p.failedRun("key", ""), "too_large", "4 KiB")
	p.register("row", define("SELECT 1 AS id, repeat('r', 4194305) AS filler"))
	wantWords(t, p.failedRun("row", ""), "too_large", "4 MiB")

	p.Call("GET /v1/apis/merged/rows?id=in.("+list(1000, "%d")+")", "").Want(http.StatusOK)
	p.Publish("wide", define("SELECT 1 AS id, "+list(999, "1 AS c%d")))
	peak := p.peakMiB()
	p.stop()
	used := p.cmd.ProcessState
	if t.Logf("all of it took %v of processor time and %d MiB", used.UserTime()+used.SystemTime(), peak); peak > memoryMiB {
		t.Errorf("the cap is %d MiB", memoryMiB)
	}
}

// peakMiB is the most memory that the server's process has had resident.
func (p *server) peakMiB() int {
	_, status, _ := strings.Cut(readText(p.t, "/proc", strconv.Itoa(p.cmd.Process.Pid), "status"), "VmHWM:")
	peak, err := strconv.Atoi(strings.Fields(status)[0])
	must(p.t, err)
	return peak >> 10
}
