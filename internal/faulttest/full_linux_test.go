package faulttest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"tideline/internal/api"
)

// smallDisk is a site whose data folder is on a file system of 96 MiB, with a reserve of 48.
type smallDisk struct {
	*site
	filler string
}

const smallRows = 20_000

func newSmallDisk(t *testing.T) *smallDisk {
	s := newSite(t)
	mount := filepath.Join(s.dir, "disk")
	must(t, os.Mkdir(mount, 0o700))
	if err := syscall.Mount("tmpfs", mount, "tmpfs", 0, "size=96m"); err != nil {
		t.Skipf("needs the right to mount a tmpfs, which root has: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(mount, syscall.MNT_DETACH)) })
	s.data, s.env = filepath.Join(mount, "data"), []string{"TIDELINE_MIN_FREE=48MiB"}
	s.setGeneration(stride)
	return &smallDisk{site: s, filler: filepath.Join(mount, "filler")}
}

// fill takes every free byte, as another program might.
func (d *smallDisk) fill() {
	f, err := os.Create(d.filler)
	if err != nil {
		d.t.Error(err)
		return
	}
	defer f.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Error(err)
	}
}

func (d *smallDisk) free() { must(d.t, os.Remove(d.filler)) }

func TestARunThatWouldFillTheDiskStopsFirst(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t)
	p := d.serve()
	p.Publish("merged", merged(smallRows))
	p.register("huge", "{primary_key: id, policy: full, backfill_sql: \"SELECT id, repeat(md5(CAST(id AS VARCHAR)), 64) AS filler FROM range(1000000) AS r(id)\"}")
	wantWords(t, p.failedRun("huge", ""), "storage_error", "huge", "nearly full", "Make room")

	// What it wrote has been given back.
	d.setGeneration(stride + 1)
	if p.Refresh("merged", ""); p.generation("merged", smallRows, stride) != stride+1 {
		t.Error("the next run changed nothing")
	}
}

func TestReadsGoOnWhileAnotherProgramHasFilledTheDisk(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t)
	p := d.serve()
	p.Publish("merged", merged(smallRows))
	p.stop()
	p = d.serve() // so that the rows are not in memory

	d.fill()
	d.setGeneration(stride + 1)
	wantWords(t, p.failedRun("merged", ""), "storage_error", "nearly full", "Make room")
	if p.generation("merged", smallRows, stride) != stride {
		t.Error("a failed run changed the rows")
	}
	p.Call("GET /v1/apis/merged/runs", "").Want(http.StatusOK)

	d.free()
	p.Refresh("merged", "")

	d.fill()
	p.kill()
	wantWords(t, d.refusal(), "nearly full", "Make room")
	d.free()
	if d.serve().generation("merged", smallRows, stride) != stride+1 {
		t.Error("an acknowledged run was lost")
	}
}

func TestADiskThatFillsInMidRunLosesNothing(t *testing.T) {
	t.Parallel()
	d := newSmallDisk(t)
	const rebuild = `{"kind": "rebuild", "as_of": "` + asOf + `"}`
	p := d.serve()
	p.register("loaded", loaded(smallRows))
	p.Refresh("loaded", rebuild)

	g, outcomes := stride, map[string]int{}
	for _, step := range []string{"commit", "spool write", "chunk write", "manifest"} {
		var filling sync.WaitGroup
		var once sync.Once
		p.onEvent(func(e event) {
			if e.Step == step {
				once.Do(func() { filling.Go(d.fill) })
			}
		})
		d.setGeneration(g + 1)
		run, answered := p.tryRun("loaded", rebuild)
		p.onEvent(nil)
		once.Do(d.fill)
		filling.Wait()
		switch {
		case !answered:
			// The last byte went between Tideline's look at the room and Badger's write to its map.
			<-p.ended
			wantWords(t, p.logged(), "SIGBUS")
			outcomes["died"]++
		case run.Status == api.Succeeded:
			g++
			outcomes["succeeded"]++
		default:
			wantWords(t, fmt.Sprint(run.Error.Code), "storage_error")
			outcomes["failed"]++
		}
		if answered && p.generation("loaded", smallRows, 1) != g {
			t.Fatalf("the disk filled at %q, and the rows are not those of the last run that succeeded", step)
		}

		if d.free(); !answered {
			p = d.serve()
		}
		g++
		d.setGeneration(g)
		if p.Refresh("loaded", rebuild); p.generation("loaded", smallRows, 1) != g {
			t.Fatalf("the disk filled at %q, and the next run did not store its rows", step)
		}
	}
	t.Logf("the runs: %v", outcomes)
}
