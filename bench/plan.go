package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// measurePlan times the whole command, from reading the files to printing the plan.
func measurePlan(b *bench) {
	const small, large = 20, 200
	planOf := func(apis int) func() float64 {
		s, project := b.serve(b.folder(), "duckdb:"+b.folder()), b.folder()
		write := func(name, text string) { check(os.WriteFile(filepath.Join(project, name), []byte(text), 0o600)) }
		check(os.Mkdir(filepath.Join(project, "macros"), 0o700))
		write("macros/digest.tmpl", `{{ define "digest" }}md5(n::TEXT){{ end }}`)
		for n := range apis {
			write(member(n)+".yaml", fmt.Sprintf("primary_key: id\npolicy: full\nbackfill_sql_file: %s.sql\n", member(n)))
			sql := `SELECT n AS id, {{ template "digest" }} AS digest FROM range(10) t(n)`
			if n%4 == 3 {
				sql = fmt.Sprintf("SELECT * FROM {{ ref %q }}", member(n-1))
			}
			write(member(n)+".sql", sql)
		}
		tideline := func(command string) string {
			cmd := exec.CommandContext(b.ctx, b.binary, command, project, "--project", "bench", "--prune")
			cmd.Dir, cmd.Env = b.dir, []string{"TIDELINE_SERVER=http://" + s.address, "TIDELINE_TOKEN=" + s.admin}
			out, err := cmd.CombinedOutput()
			if err != nil {
				failf("tideline %s: %v\n%s", command, err, out)
			}
			return string(out)
		}
		tideline("apply")
		return func() float64 {
			return timed(func() {
				if out := tideline("plan"); !strings.Contains(out, fmt.Sprintf("Plan: %d unchanged.", apis)) {
					failf("the plan is not of unchanged definitions:\n%s", out)
				}
			})
		}
	}
	taken := alternate(3*b.rounds, planOf(large), planOf(small))
	report(fmt.Sprintf("plan of %d unchanged definitions, against %d", large, small), milliseconds, taken[0], taken[1], atMost(12))
}
