package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// postgres is a cluster of the benchmark's own. It syncs each commit, as by default.
type postgres struct {
	b        *bench
	bin, dir string
	url      string
}

func postgresFolder() string {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(must(filepath.EvalSymlinks(initdb)))
	}
	found := must(filepath.Glob("/usr/lib/postgresql/*/bin")) // Debian keeps them off the path
	if len(found) == 0 {
		failf("PostgreSQL is not installed; run bench/install.sh")
	}
	return found[len(found)-1]
}

func (b *bench) startPostgres() *postgres {
	port := freePort()
	p := &postgres{b: b, bin: postgresFolder(), dir: must(os.MkdirTemp("", "tideline-bench-postgres-")), url: "postgresql://bench@" + loopback + ":" + port + "/postgres"}
	b.cleanup(func() { _ = os.RemoveAll(p.dir) })
	var owner *syscall.Credential
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		account := must(user.Lookup("postgres"))
		uid, gid := must(strconv.Atoi(account.Uid)), must(strconv.Atoi(account.Gid))
		check(os.Chown(p.dir, uid, gid))
		owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(p.bin, name), append([]string{"-D", "data"}, args...)...)
		cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	if out, err := command("initdb", "-U", "bench", "-A", "trust", "--no-locale", "-E", "UTF8", "--no-sync").CombinedOutput(); err != nil {
		failf("initdb: %w\n%s", err, out)
	}
	// It gets as much memory as Tideline's chunk cache, and does no upkeep while it is timed.
	d := b.start(command("postgres", "-h", loopback, "-p", port, "-k", "",
		"-c", "shared_buffers=512MB", "-c", "maintenance_work_mem=512MB",
		"-c", "max_wal_size=8GB", "-c", "checkpoint_timeout=1h", "-c", "autovacuum=off"))
	b.await(d, func() bool { return exec.Command(filepath.Join(p.bin, "pg_isready"), "-d", p.url).Run() == nil })
	return p
}

// sql runs statements in one session, each in its own transaction.
func (p *postgres) sql(statements ...string) string {
	args := []string{"-XAtq", "-v", "ON_ERROR_STOP=1", "-d", p.url}
	for _, s := range statements {
		args = append(args, "-c", s)
	}
	return strings.TrimSpace(p.b.output(filepath.Join(p.bin, "psql"), args...))
}

var psqlTime = regexp.MustCompile(`Time: ([0-9.]+) ms`)

// timed gives the seconds of the last statement alone, with its commit.
func (p *postgres) timed(statements ...string) float64 {
	last := len(statements) - 1
	return figureIn(p.sql(append(statements[:last:last], `\timing on`, statements[last])...), psqlTime) / 1000
}

func figureIn(text string, pattern *regexp.Regexp) float64 {
	found := pattern.FindStringSubmatch(text)
	if found == nil {
		failf("there is no %s in:\n%s", pattern, text)
	}
	return must(strconv.ParseFloat(found[1], 64))
}

// bulkLoad is PostgreSQL's fastest ordinary load, as one transaction: COPY into a new
// table, and then the key and the time index that Tideline keeps. The table must not exist.
func bulkLoad(serverFile string) string {
	return "CREATE TABLE events (" + eventSchema + "); COPY events FROM " + serverFile + " (FORMAT binary, FREEZE); " + indexEvents
}

const indexEvents = "ALTER TABLE events ADD PRIMARY KEY (id); CREATE INDEX ON events (seen_at)"

func copyFrom(table, csv string) string { return `\copy ` + table + " FROM " + literal(csv) + " CSV" }

// loadEvents fills the table, and leaves it at its best.
func (p *postgres) loadEvents(csv string) {
	p.sql("CREATE TABLE events ("+eventSchema+")", copyFrom("events", csv), indexEvents, "VACUUM (FREEZE, ANALYZE) events")
}

var pgbenchRate = regexp.MustCompile(`tps = ([0-9.]+)`)

// peak is a side of a comparison: the rate of a prepared query, whose :id is a random one of the keys.
func (p *postgres) peak(query string) func() float64 {
	pgbench := func(query string, limit ...string) float64 {
		script := filepath.Join(p.dir, "script")
		text := fmt.Sprintf("\\set id %d + (hash_murmur2(random(0, %d), 1) & %d)\n%s\n", int64(firstKey), p.b.rows-1, keyMask, query)
		check(os.WriteFile(script, []byte(text), 0o600))
		args := append([]string{"-n", "-M", "prepared", "-j1", fmt.Sprint("-c", connections), "-f", script}, limit...)
		return figureIn(p.b.output(filepath.Join(p.bin, "pgbench"), append(args, p.url)...), pgbenchRate)
	}
	pgbench(`SELECT note FROM events WHERE id = :id \gset`, "-t10") // fails unless the keys exist
	return func() float64 { return pgbench(query, fmt.Sprint("-T", p.b.load.Seconds())) }
}
