// Package spool sorts more records than memory holds, in a file that can
// outlive a crash. It does not know what the records mean.
package spool

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tideline/cache/internal/disk"
	"tideline/cache/internal/pace"
	"tideline/internal/fault"
)

const (
	// BufferBytes is the usual size of a run. A spool fills one buffer while it writes another.
	BufferBytes = 16 << 20
	maxRecord   = 64 << 20
	extension   = ".spool"
)

// ErrGone means that a spool does not reach, whole, to the mark asked for.
var ErrGone = errors.New("the spool is gone or damaged")

// Spool collects records to be read in order of key. One goroutine uses it at a time.
type Spool struct {
	dir, path string // path is "" for an anonymous spool
	guard     *disk.Guard
	limit     int

	filling, spare *buffer
	err            error
	// writing answers when the spare buffer is written. Until then the fields below are the writer's.
	writing chan error
	file    *os.File
	runs    []run
}

// Open starts a spool in dir, or resumes one from a mark.
func Open(dir, name string, resumeAt int64, bufferBytes int, guard *disk.Guard) (*Spool, error) {
	s := &Spool{dir: dir, guard: guard, limit: bufferBytes, filling: &buffer{}, spare: &buffer{}}
	if name != "" {
		s.path = filepath.Join(dir, url.QueryEscape(name)+extension)
	}
	if resumeAt == 0 {
		return s, s.remove()
	}
	file, err := os.OpenFile(s.path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrGone
	} else if err != nil {
		return nil, disk.Failed("opening a spool", err)
	}
	runs, whole := findRuns(file, resumeAt)
	if !whole {
		file.Close()
		return nil, ErrGone
	}
	if err := file.Truncate(resumeAt); err != nil {
		file.Close()
		return nil, disk.Failed("opening a spool", err)
	}
	s.file, s.runs = file, runs
	return s, nil
}

// Add copies a record in. Equal keys are kept, in order of arrival.
func (s *Spool) Add(key, value []byte) error {
	if s.err != nil {
		return s.err
	}
	if len(key)+len(value) > maxRecord {
		return fault.New(fault.TooLarge, "a row is too large to sort").WithHint("Select fewer or shorter columns.")
	}
	if s.filling.add(key, value); s.filling.bytes() >= s.limit {
		s.spill()
	}
	return s.err
}

// spill starts to sort and write the filling buffer.
func (s *Spool) spill() {
	if s.wait() != nil || len(s.filling.slots) == 0 {
		return
	}
	full, done := s.filling, make(chan error, 1)
	s.filling, s.spare, s.writing = s.spare, full, done
	s.filling.reset()
	if s.filling.data == nil && full.bytes() >= s.limit {
		s.filling.data, s.filling.slots = make([]byte, 0, len(full.data)+blockBytes), make([]slot, 0, cap(full.slots))
	}
	if pace.MayHelp(0) {
		go func() { done <- s.write(full) }()
	} else {
		done <- s.write(full)
	}
}

func (s *Spool) wait() error {
	if s.writing != nil {
		s.err, s.writing = <-s.writing, nil
	}
	return s.err
}

func (s *Spool) write(b *buffer) (err error) {
	if err := s.guard.Step("spool write"); err != nil {
		return err
	}
	if s.file == nil {
		if s.file, err = create(s.dir, s.path); err != nil {
			return err
		}
	}
	b.sort()
	w := newRunWriter(s.file, s.end(), s.guard)
	for i, slot := range b.slots {
		if i%prefetchSlots == 0 {
			prefetch(b.data, b.slots[i:])
		}
		if err := w.add(b.data[slot.at : slot.at+slot.size]); err != nil {
			return err
		}
	}
	written, err := w.finish()
	if err == nil {
		s.runs = append(s.runs, written)
	}
	return err
}

// create makes a file. One with no path has no name, and so goes with the process.
func create(dir, path string) (file *os.File, err error) {
	if path != "" {
		file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	} else if file, err = os.CreateTemp(dir, "*.tmp"); err == nil {
		os.Remove(file.Name()) // if this fails, Discard finds it
	}
	return file, disk.Failed("creating a spool", err)
}

func (s *Spool) end() int64 {
	if len(s.runs) == 0 {
		return 0
	}
	return s.runs[len(s.runs)-1].end
}

// Mark makes all records so far durable, and names that point.
func (s *Spool) Mark() (int64, error) {
	if s.spill(); s.wait() == nil && s.file != nil && s.path != "" {
		s.err = disk.Failed("spool sync", errors.Join(s.file.Sync(), disk.SyncDir(s.dir)))
	}
	if s.err != nil {
		return 0, s.err
	}
	return s.end(), nil
}

// Rewind drops the records that came after a mark, and any failure to write them.
func (s *Spool) Rewind(mark int64) error {
	if errors.Is(s.wait(), os.ErrClosed) {
		return s.err
	}
	last := slices.IndexFunc(s.runs, func(r run) bool { return r.end == mark })
	if last < 0 && mark != 0 {
		return ErrGone
	}
	s.filling.reset()
	if s.runs, s.err = s.runs[:last+1], nil; s.file != nil {
		s.err = disk.Failed("spool rewind", s.file.Truncate(mark))
	}
	return s.err
}

// Close frees the memory and keeps the file. It may be called again.
func (s *Spool) Close() error {
	_ = s.wait() // only what was marked is promised
	file := s.file
	s.file, s.runs, s.filling, s.spare, s.err = nil, nil, &buffer{}, &buffer{}, os.ErrClosed
	if file == nil {
		return nil
	}
	return disk.Failed("closing a spool", file.Close())
}

// Discard closes the spool and removes its file.
func (s *Spool) Discard() error { return errors.Join(s.Close(), s.remove()) }

func (s *Spool) remove() error {
	if s.path == "" {
		return nil
	}
	return remove(s.path)
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return disk.Failed("removing a spool", err)
	}
	return nil
}

// Discard removes the files in dir but for the spools that keep wants.
func Discard(dir string, keep func(name string) bool) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		escaped, named := strings.CutSuffix(e.Name(), extension)
		if name, bad := url.QueryUnescape(escaped); !named || bad != nil || !keep(name) {
			err = errors.Join(err, remove(filepath.Join(dir, e.Name())))
		}
	}
	return disk.Failed("removing spools", err)
}
