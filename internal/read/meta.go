package read

import (
	"cmp"
	"strconv"
	"time"

	"tideline/internal/table"
)

// Meta is what a reply says about its rows: in JSON as "meta", and else in headers.
type Meta struct {
	Version        uint64
	Snapshot       uint64 // 0 unless exactly one was asked for
	RefreshedAt    time.Time
	CoveredThrough time.Time
	Sensitivity    string
	Stale          bool
	// DriftRows is how many rows are known to differ from the source. A reply leaves it out if it is 0.
	DriftRows int64
}

// Meta describes the latest rows, as they are at that time.
func (s *Source) Meta(now time.Time) Meta { return s.meta(s.stamp(), s.Stale(now)) }

func (s *Source) meta(at stamp, stale bool) Meta {
	m := Meta{
		Version: at.version, Snapshot: at.snapshot, RefreshedAt: at.refreshedAt, CoveredThrough: at.coveredThrough,
		Sensitivity: cmp.Or(s.Sensitivity, "general"), Stale: stale,
	}
	// The count takes in other customers' rows, and is not about a snapshot.
	if !s.Filtered() && at.snapshot == 0 {
		m.DriftRows = s.DriftRows
	}
	return m
}

// appendFixed opens the envelope's meta with the fields that are the same for every reader of a version.
func (m Meta) appendFixed(dst []byte, columns []table.Column) []byte {
	dst = append(dst, `,"meta":{"columns":[`...)
	for i, c := range columns {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = table.AppendJSONString(append(dst, `{"name":`...), []byte(c.Name))
		dst = append(append(append(dst, `,"type":"`...), c.Type.Kind...), `"}`...)
	}
	dst = strconv.AppendUint(append(dst, `],"version":`...), m.Version, 10)
	if m.Snapshot != 0 {
		dst = strconv.AppendUint(append(dst, `,"snapshot":`...), m.Snapshot, 10)
	}
	dst = appendTime(append(dst, `,"refreshed_at":`...), m.RefreshedAt)
	dst = appendTime(append(dst, `,"covered_through":`...), m.CoveredThrough)
	return table.AppendJSONString(append(dst, `,"sensitivity":`...), []byte(m.Sensitivity))
}

// appendVarying adds the other fields, and leaves the object open.
func (m Meta) appendVarying(dst []byte) []byte {
	dst = strconv.AppendBool(append(dst, `,"stale":`...), m.Stale)
	if m.DriftRows > 0 {
		dst = strconv.AppendInt(append(dst, `,"drift_rows":`...), m.DriftRows, 10)
	}
	return dst
}

func appendTime(dst []byte, t time.Time) []byte {
	if t.IsZero() {
		return append(dst, "null"...)
	}
	return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}
