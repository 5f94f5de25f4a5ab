// Package read answers queries on the cached rows of one API: filters, order,
// cursors, snapshots and the choice of index. Its memory is bounded whatever the
// size of the table. It knows nothing of definitions, runs or callers, and of
// HTTP only the query string.
package read

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"tideline/cache"
	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/format"
	"tideline/internal/table"
)

// Source is one published state of an API. Requests share it, so it must not
// change once it is in use.
type Source struct {
	API         string
	Description string
	Sensitivity string
	Public      bool

	Version   *cache.Version
	Snapshots []Snapshot // oldest first, with rising ids
	// Open pins another version of the same table, or gives cache.ErrNoVersion.
	Open func(number uint64) (*cache.Version, error)

	Style  table.Style
	Zone   *time.Location
	Secret []byte // signs cursors; the same after a restart
	// ScanLimit is how long the search for one page may take; by default 10 seconds.
	ScanLimit time.Duration

	RefreshedAt    time.Time
	CoveredThrough time.Time
	NextRunAt      time.Time // zero without a schedule
	OverdueAt      time.Time // when the rows become stale; zero for never
	Failed         bool      // the last refresh failed

	once    sync.Once
	latest  *view
	tagSeed uint64
	signers sync.Pool
}

// Snapshot is a version that is kept to be read later.
type Snapshot struct {
	ID       uint64
	Version  uint64
	AsOf     time.Time
	RowCount int64
}

// Release gives up the pin on Version that came with the Source.
func (s *Source) Release() { s.Version.Release() }

// Blame makes an error of the store name the API, which the store does not know.
func (s *Source) Blame(err error) error {
	if !fault.Is(err, fault.StorageError) {
		return err
	}
	named := fault.From(err).Within(s.API)
	named.Details.API = s.API
	return named
}

// Stale reports whether the rows are older than they were meant to be.
func (s *Source) Stale(now time.Time) bool {
	return s.Failed || (!s.OverdueAt.IsZero() && now.After(s.OverdueAt))
}

// prepare works out once what all requests for the latest version have in common.
func (s *Source) prepare() {
	s.once.Do(func() {
		columns := s.Columns()
		encoder := format.NewEncoder(format.JSON, columns, format.Options{Style: s.Style})
		id := sha256.Sum256(fmt.Appendf(nil, "%#v %#v", columns, s.Style))
		s.latest = &view{columns: columns, layouts: []*layout{layoutOf(s.Version, Snapshot{})}, whole: &shape{
			columns: columns,
			encoder: encoder,
			renderer: &cache.Renderer{ID: string(id[:16]), Append: func(dst []byte, row table.Row) []byte {
				return append(encoder.AppendRow(dst, row), ',') // so that neighbours are copied to a page as one
			}},
			meta: s.appendMeta(nil, columns, s.stamp()),
		}}
		// The secret tells this data folder from another whose numbers are the same.
		identity := fmt.Appendf(nil, "tag %q %d %x %q %v", s.API, s.Version.Table(), id, s.Sensitivity, s.Zone)
		s.tagSeed = binary.BigEndian.Uint64(s.signer().sign(identity))
	})
}

// Columns are those of the latest version.
func (s *Source) Columns() []table.Column { return s.Version.Layout().Columns }

// Key is the primary key, as positions in Columns.
func (s *Source) Key() []int { return s.Version.Layout().Key }

// Table offers an engine the latest rows, or those of all snapshots with the
// column _snapshot. They stay readable until release is called, even after Release.
func (s *Source) Table(name string, allSnapshots bool) (t engine.Table, release func(), err error) {
	query := ""
	if allSnapshots {
		query = "snapshot=all"
	}
	q, err := s.Export(query)
	if err != nil {
		return t, nil, err
	}
	s.Version.Retain()
	rows := func(ctx context.Context, yield func(table.Row) error) error {
		_, err := q.Read(ctx, yield)
		return s.Blame(err)
	}
	return engine.Table{Name: name, Columns: q.Columns(), Rows: rows}, func() { q.Close(); s.Release() }, nil
}
