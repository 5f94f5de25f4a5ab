package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"tideline/internal/display"
	"tideline/internal/fault"
)

// save downloads a reply to a file, which gets mode if it is new, or to standard output.
func (s *session) save(path string, mode fs.FileMode, open func() (io.ReadCloser, error)) error {
	download := func(w io.Writer) (int64, error) {
		body, err := open()
		if err != nil {
			return 0, err
		}
		defer body.Close()
		return io.Copy(w, body)
	}
	if path == stdio || isStdout(path) {
		s.config.JSON = false // an error's JSON would pass for data
		n, err := download(s.out.Data())
		if s.out.Err() != nil {
			return cannotWrite("the output", s.out.Err())
		}
		if err != nil && n > 0 {
			return fault.From(s.explain(err)).Within("the output is incomplete")
		}
		return err
	}
	written := struct {
		File  string `json:"file"`
		Bytes int64  `json:"bytes"`
	}{File: path}
	err := writeWhole(path, mode, func(w io.Writer) (err error) {
		written.Bytes, err = download(w)
		return err
	})
	switch {
	case err != nil:
		return s.notWritten(path, err)
	case s.config.JSON:
		s.printJSON(written)
	default:
		s.notes.Printf("Wrote %s to %s", display.Bytes(written.Bytes), path)
	}
	return nil
}

// notWritten tells a failure of the download from one of the disk.
func (s *session) notWritten(path string, err error) error {
	if _, isFault := errors.AsType[*fault.Error](err); isFault || s.ctx.Err() != nil {
		return fault.From(s.explain(cmp.Or(s.ctx.Err(), err))).Within(path + " was not written")
	}
	return cannotWrite(path, err)
}

// isStdout reports whether path is another name, such as /dev/stdout, for where the output already goes.
func isStdout(path string) bool {
	named, err := os.Stat(path)
	out, errOut := os.Stdout.Stat()
	return err == nil && errOut == nil && os.SameFile(named, out)
}

// writeWhole gives a file its new content all at once, or leaves it as it was.
func writeWhole(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() { // a pipe or a device, which a rename would replace
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(f), f.Close())
	}
	if err == nil {
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
		mode &= old.Mode().Perm()
	}
	dir := filepath.Dir(path)
	f, err := os.OpenFile(filepath.Join(dir, ".tideline-"+rand.Text()+".partial"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if folder, openErr := os.Open(dir); err == nil && openErr == nil {
		_ = folder.Sync() // not every system can sync a folder
		folder.Close()
	}
	return err
}
