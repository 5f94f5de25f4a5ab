package faulttest

import (
	"bufio"
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// failCalls has strace fail some of the server's system calls, until undo.
func (p *server) failCalls(args ...string) (undo func()) {
	tracer := exec.CommandContext(p.t.Context(), "strace", append([]string{"-f", "-o", os.DevNull, "-p", strconv.Itoa(p.cmd.Process.Pid)}, args...)...)
	said, err := tracer.StderrPipe()
	must(p.t, err)
	if err := tracer.Start(); err != nil {
		p.t.Skipf("needs strace: %v", err)
	}
	if line, _ := bufio.NewReader(said).ReadString('\n'); !strings.Contains(line, "attached") {
		p.t.Skipf("needs the right to trace a process: %s", line)
	}
	return func() {
		must(p.t, tracer.Process.Signal(os.Interrupt))
		_ = tracer.Wait() // it ends by the signal
	}
}

func TestAFailedSyncFailsTheWrite(t *testing.T) {
	t.Parallel()
	for name, strace := range map[string]func(data string) []string{
		// A commit calls msync twice, for the value log and then for the write-ahead log.
		"of the value log": func(string) []string { return []string{"-e", "trace=msync", "-e", "inject=msync:error=EIO:when=1+2"} },
		"of the folder of chunks": func(data string) []string {
			return []string{"-P", filepath.Join(data, "chunks"), "-e", "trace=fsync", "-e", "inject=fsync:error=EIO"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.setGeneration(stride)
			p := s.serve()
			p.Publish("merged", merged(1000))
			undo := p.failCalls(strace(s.data)...)
			s.setGeneration(stride + 1)
			wantWords(t, p.failedRun("merged", ""), "storage_error", "input/output error", "restart")
			undo()
			p.wantNotWritable()
			if p.generation("merged", 1000, stride) != stride {
				t.Error("the failed run changed the rows")
			}
			p.kill()

			p = s.serve()
			if p.Refresh("merged", ""); p.generation("merged", 1000, stride) != stride+1 {
				t.Error("a run after the restart did not store its rows")
			}
		})
	}
}

func (p *server) wantNotWritable() {
	p.t.Helper()
	wantWords(p.t, string(p.As("").Call("GET /readyz", "").Want(http.StatusServiceUnavailable).Body), "storage_error")
	wantWords(p.t, string(p.Call("GET /metrics", "").Body), "\ntideline_storage_writable 0\n")
	p.As("").Call("GET /livez", "").Want(http.StatusOK)
}

const nobody = 65534

// asNobody has the site's commands run as a user whom permissions bind, and gives that user the data folder.
func (s *site) asNobody() {
	must(s.t, os.MkdirAll(s.data, 0o700))
	if os.Geteuid() != 0 {
		return
	}
	must(s.t, os.Chmod(filepath.Dir(s.dir), 0o755))
	for _, path := range []string{s.dir, filepath.Join(s.dir, "files"), filepath.Join(s.dir, "files", "state.csv"), s.data} {
		must(s.t, os.Chown(path, nobody, nobody))
	}
	s.user, s.env = &syscall.Credential{Uid: nobody, Gid: nobody}, append(s.env, "HOME="+s.dir)
}

func (s *site) chmodFolders(mode fs.FileMode) {
	must(s.t, filepath.WalkDir(s.data, func(path string, e fs.DirEntry, err error) error {
		if err != nil || !e.IsDir() {
			return err
		}
		return os.Chmod(path, mode)
	}))
}

func TestAFolderThatTurnsReadOnlyFailsWritesAndDoesNotDelayAStop(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.setGeneration(stride)
	s.asNobody()
	p := s.serve()
	p.Publish("merged", merged(1000))

	s.chmodFolders(0o500)
	s.setGeneration(stride + 1)
	wantWords(t, p.failedRun("merged", ""), "storage_error", "cannot be written")
	p.wantNotWritable()
	s.chmodFolders(0o700)
	p.Call("GET /readyz", "").Want(http.StatusOK)
	p.Refresh("merged", "")

	s.chmodFolders(0o500)
	must(t, p.cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "the server ends", func() bool { return !p.alive() })
	wantWords(t, p.logged(), "cannot be written") // and not that it ran out of time
	s.chmodFolders(0o700)
	if s.serve().generation("merged", 1000, stride) != stride+1 {
		t.Error("an acknowledged run was lost")
	}
}

func backupOf(s *site) []byte {
	s.setGeneration(stride)
	p := s.serve()
	p.Publish("merged", merged(1000))
	backup := p.Call("GET /v1/backup", "").Want(http.StatusOK).Body
	p.stop()
	must(s.t, os.RemoveAll(s.data))
	must(s.t, os.WriteFile(filepath.Join(s.dir, "saved"), backup, 0o600))
	return backup
}

func TestARestoreByRootGivesTheFilesToTheFoldersOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	t.Parallel()
	s := newSite(t)
	backupOf(s)
	asRoot := s.command(t.Context(), "restore", "saved")
	s.asNobody()
	must(t, asRoot.Run())
	if s.serve().generation("merged", 1000, stride) != stride {
		t.Error("the rows are not the backup's")
	}
}

func TestAKilledRestoreIsKnownAndCanBeRunAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	backup := backupOf(s)
	restore := s.command(t.Context(), "restore", "-")
	input, err := restore.StdinPipe()
	must(t, err)
	must(t, restore.Start())
	_, err = bytes.NewReader(backup[:len(backup)-100]).WriteTo(input)
	must(t, err)
	eventually(t, "the restore has reached the rows", func() bool {
		_, err := os.Stat(filepath.Join(s.data, "restoring", "chunks"))
		return err == nil
	})
	must(t, restore.Process.Kill())
	_ = restore.Wait() // it was killed

	wantWords(t, s.refusal(), "did not finish", "tideline restore")
	s.run("restore", "saved")
	if s.serve().generation("merged", 1000, stride) != stride {
		t.Error("the rows are not the backup's")
	}
}
