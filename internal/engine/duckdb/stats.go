//go:build cgo

package duckdb

import (
	"strconv"
	"time"

	capi "github.com/duckdb/duckdb-go-bindings"

	"tideline/internal/engine"
)

// stats reads the profile of a query that has finished. The totals are spread over the root's children.
func (q *query) stats() engine.Stats {
	root := capi.GetProfilingInfo(q.conn)
	if root.Ptr == nil {
		return engine.Stats{}
	}
	metrics := map[string]string{}
	for i := range capi.ProfilingInfoGetChildCount(root) {
		group := capi.ProfilingInfoGetMetrics(capi.ProfilingInfoGetChild(root, i))
		for j := range capi.GetMapSize(group) {
			metrics[takeText(capi.GetMapKey(group, j))] = takeText(capi.GetMapValue(group, j))
		}
		capi.DestroyValue(&group)
	}
	rows, noRows := strconv.ParseInt(metrics["total_rows_scanned"], 10, 64)
	bytes, noBytes := strconv.ParseInt(metrics["total_bytes_read"], 10, 64)
	if noRows != nil || noBytes != nil {
		return engine.Stats{}
	}
	seconds, _ := strconv.ParseFloat(metrics["cpu_time"], 64)
	return engine.Stats{Known: true, Rows: rows, Bytes: bytes, CPU: time.Duration(seconds * float64(time.Second))}
}

func takeText(v capi.Value) string {
	defer capi.DestroyValue(&v)
	return capi.GetVarchar(v)
}
