package spool

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"

	"tideline/cache/internal/disk"
	"tideline/internal/fault"
)

// A file is a series of sorted runs, and a run a series of blocks. A block is
// a checksum of the rest, the length of its records, whether it ends a run, and the records.
const (
	headerBytes = 9
	blockBytes  = 64 << 10
	writeBytes  = 512 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errDamaged = fault.New(fault.StorageError, "a temporary file in the data folder is damaged").
			WithHint("Nothing was changed. Check the disk, and try again.")
)

// run is where a sorted run lies, and the memory that reading it takes.
type run struct {
	file       *os.File
	start, end int64
	widest     int
}

// runWriter appends one run to a file.
type runWriter struct {
	run   run
	guard *disk.Guard
	out   []byte
	block int // where the open block begins in out
}

func newRunWriter(file *os.File, at int64, guard *disk.Guard) *runWriter {
	return &runWriter{run: run{file: file, start: at, end: at}, guard: guard, out: make([]byte, headerBytes, writeBytes+2*blockBytes)}
}

func (w *runWriter) add(record []byte) error {
	if len(w.out)-w.block >= blockBytes {
		if w.seal(0); len(w.out) >= writeBytes {
			if err := w.flush(); err != nil {
				return err
			}
		}
		w.block = len(w.out)
		w.out = append(w.out, make([]byte, headerBytes)...)
	}
	w.out = append(w.out, record...)
	return nil
}

func (w *runWriter) seal(last byte) {
	block := w.out[w.block:]
	binary.BigEndian.PutUint32(block[4:], uint32(len(block)-headerBytes))
	block[8] = last
	binary.BigEndian.PutUint32(block, crc32.Checksum(block[4:], castagnoli))
	w.run.widest = max(w.run.widest, len(block))
}

func (w *runWriter) flush() error {
	if err := w.guard.RoomForRows(len(w.out)); err != nil {
		return err
	}
	n, err := w.run.file.WriteAt(w.out, w.run.end)
	w.run.end += int64(n)
	w.out = w.out[:0]
	return disk.Failed("spool write", err)
}

func (w *runWriter) finish() (run, error) {
	w.seal(1)
	err := w.flush()
	return w.run, err
}

// blockReader reads the blocks between two offsets.
type blockReader struct {
	file    *os.File
	at, end int64
	block   []byte
}

func (r *blockReader) next() (records []byte, endsRun bool, err error) {
	var header [headerBytes]byte
	if _, err := r.file.ReadAt(header[:], r.at); err != nil {
		return nil, false, disk.Failed("spool read", err)
	}
	size := int(binary.BigEndian.Uint32(header[4:]))
	if size > blockBytes+2*maxRecord || int64(headerBytes+size) > r.end-r.at {
		return nil, false, errDamaged
	}
	r.block = slices.Grow(r.block[:0], size)[:size]
	if _, err := r.file.ReadAt(r.block, r.at+headerBytes); err != nil {
		return nil, false, disk.Failed("spool read", err)
	}
	if crc32.Update(crc32.Checksum(header[4:], castagnoli), castagnoli, r.block) != binary.BigEndian.Uint32(header[:]) {
		return nil, false, errDamaged
	}
	r.at += int64(headerBytes + size)
	return r.block, header[8] == 1, nil
}

// findRuns checks a file up to end, where a run must end.
func findRuns(file *os.File, end int64) ([]run, bool) {
	var runs []run
	next := run{file: file}
	for r := (blockReader{file: file, end: end}); r.at < end; {
		records, endsRun, err := r.next()
		if err != nil {
			return nil, false
		}
		next.widest = max(next.widest, len(records))
		if endsRun {
			next.end = r.at
			runs, next = append(runs, next), run{file: file, start: r.at}
		}
	}
	return runs, next.start == end
}
