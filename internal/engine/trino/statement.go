package trino

import (
	"cmp"
	"context"
	sqldriver "database/sql/driver"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"tideline/internal/engine"
)

// statement is a user's query, perhaps between two lines of Tideline's.
type statement struct {
	before, query, after string

	zone    *time.Location
	session map[string]string
	guarded bool // runs in a read-only transaction
}

func (s statement) text() string {
	if s.before == "" {
		return s.query
	}
	return s.before + "\n" + s.query + "\n" + s.after
}

// execute runs a statement to its end, and calls each for every reply, on the
// caller's goroutine. However it ends, the statement has been stopped on Trino if Trino can be reached.
func (e *Engine) execute(ctx context.Context, s statement, each func(page) error) (engine.Stats, error) {
	stats, reachable := engine.Stats{Known: true}, true
	failed := func(err error) (engine.Stats, error) {
		if ctx.Err() != nil {
			return stats, context.Cause(ctx)
		}
		return stats, e.explain(err, s)
	}
	// A connection of the driver is only session state, so each statement has its own.
	connector, err := e.connector(s.zone, s.session)
	if err != nil {
		return failed(err)
	}
	conn, err := connector.Connect(ctx)
	if err != nil {
		return failed(err)
	}
	defer conn.Close()
	if s.guarded {
		tx, err := conn.(sqldriver.ConnBeginTx).BeginTx(ctx, sqldriver.TxOptions{ReadOnly: true})
		if err != nil {
			return failed(err)
		}
		defer func() {
			if reachable {
				_ = tx.Rollback() // it holds no change, and Trino expires it if this fails
			}
		}()
	}

	t := &tap{pages: make(chan page, 1)}
	refused, err := t.follow(ctx, conn, s.text(), each)
	stats, reachable = e.settle(ctx, t)
	switch {
	case refused != nil:
		return stats, refused
	case err != nil || ctx.Err() != nil:
		return failed(err)
	case t.last.ID == "" || t.last.NextURI != "":
		return failed(errProtocol) // never take a part of a result for the whole
	}
	return stats, nil
}

// follow lets the driver fetch the next page while each handles this one. It
// returns the error of each apart from the driver's.
func (t *tap) follow(ctx context.Context, conn sqldriver.Conn, text string, each func(page) error) (refused, err error) {
	ctx, stop := context.WithCancel(context.WithValue(ctx, tapKey{}, t))
	defer stop()
	go func() {
		defer close(t.pages)
		var stmt sqldriver.Stmt
		if stmt, err = conn.(sqldriver.ConnPrepareContext).PrepareContext(ctx, text); err == nil {
			defer stmt.Close()
			_, err = stmt.(sqldriver.StmtExecContext).ExecContext(ctx, nil)
		}
	}()
	for p := range t.pages {
		if ctx.Err() != nil {
			continue
		}
		if refused = each(p); refused != nil {
			stop()
		}
	}
	return refused, err
}

const (
	settleTime  = 20 * time.Second
	settleTries = 3 // failed requests, before Trino counts as unreachable
	settlePause = 50 * time.Millisecond
)

// settle stops the statement if it is still running, and gets its final
// statistics. The last page has them only if the query succeeded or never began:
// after a failure, its tasks are still winding down.
func (e *Engine) settle(ctx context.Context, t *tap) (stats engine.Stats, reachable bool) {
	stats = t.last.stats()
	ended := t.last.NextURI == ""
	if !t.polled || ended && (t.last.Error == nil || t.last.Stats.RootStage == nil) {
		return stats, t.polled || ctx.Err() != nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(settleTime, 2*e.link.stall))
	defer cancel()
	stopped := ended
	for failures := 0; failures < settleTries && ctx.Err() == nil; time.Sleep(settlePause << (2 * failures)) {
		if !stopped {
			_, stopped = e.call(ctx, http.MethodDelete, t.last.NextURI)
		}
		var info queryInfo
		body, ok := e.call(ctx, http.MethodGet, "/v1/query/"+url.PathEscape(stats.ID)+"?pruned=true")
		if !ok || json.Unmarshal(body, &info) != nil {
			if failures++; failures == settleTries {
				break
			}
		} else if final, ok := info.stats(stats.ID); ok {
			return final, true
		}
	}
	stats.Known = ended // else they are only the figures so far
	return stats, stopped
}

// call makes a request that the driver has no way to make.
func (e *Engine) call(ctx context.Context, method, target string) (body []byte, ok bool) {
	req, err := http.NewRequestWithContext(ctx, method, target, nil)
	if err != nil {
		return nil, false
	}
	reply, body, err := e.link.exchange(req) //nolint:bodyclose // exchange has read and closed it
	return body, err == nil && reply.StatusCode < http.StatusMultipleChoices
}

// queryInfo is Trino's record of a query.
type queryInfo struct {
	FinalQueryInfo bool
	QueryStats     struct {
		RawInputPositions       *int64 // what the pages call processed rows
		ProcessedInputPositions int64  // the nearest to it, for a Trino without it
		PhysicalInputDataSize   string
		TotalCPUTime            string
	}
}

var (
	byteUnits = map[string]float64{"B": 1, "kB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30, "TB": 1 << 40, "PB": 1 << 50}
	timeUnits = map[string]float64{"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9, "m": 60e9, "h": 3600e9, "d": 86400e9}
)

func (i queryInfo) stats(id string) (engine.Stats, bool) {
	s := i.QueryStats
	size, okSize := quantity(s.PhysicalInputDataSize, byteUnits)
	cpu, okCPU := quantity(s.TotalCPUTime, timeUnits)
	rows := *cmp.Or(s.RawInputPositions, &s.ProcessedInputPositions)
	return engine.Stats{ID: id, Known: true, Rows: rows, Bytes: size, CPU: time.Duration(cpu)}, i.FinalQueryInfo && okSize && okCPU
}

// quantity reads a number and its unit, such as 1.50s.
func quantity(text string, units map[string]float64) (int64, bool) {
	unit := strings.TrimLeft(text, "0123456789.")
	n, err := strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
	return int64(n*units[unit] + 0.5), err == nil && units[unit] > 0
}
