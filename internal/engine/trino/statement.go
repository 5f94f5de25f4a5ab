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
	session map[string]string // for this statement; the source's own take precedence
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
	e = e.withCookieJar()
	stats := engine.Stats{Known: true}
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

	t := &pageReader{pages: make(chan page, 1), began: time.Now()}
	refused, err := t.follow(ctx, conn, s.text(), each)
	stats = e.finalStats(ctx, t)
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

// send has the driver carry a statement to its end.
func send(ctx context.Context, conn sqldriver.Conn, text string) error {
	stmt, err := conn.(sqldriver.ConnPrepareContext).PrepareContext(ctx, text)
	if err != nil {
		return err
	}
	defer stmt.Close()
	_, err = stmt.(sqldriver.StmtExecContext).ExecContext(ctx, nil)
	return err
}

// follow lets the driver fetch the next page while each handles this one. It
// returns the error of each apart from the driver's.
func (t *pageReader) follow(ctx context.Context, conn sqldriver.Conn, text string, each func(page) error) (refused, err error) {
	ctx, stop := context.WithCancel(context.WithValue(ctx, readerKey{}, t))
	defer stop()
	go func() {
		defer close(t.pages)
		err = send(ctx, conn, text)
	}()
	for p := range t.pages {
		if ctx.Err() != nil {
			continue
		}
		refused = each(p)
		if refused != nil {
			stop()
		}
	}
	return refused, err
}

const (
	finalStatsTimeout = 20 * time.Second
	finalStatsTries   = 3 // failed requests, before Trino counts as unreachable
	finalStatsPause   = 50 * time.Millisecond
)

// finalStats stops the statement if it is still running, and gets its final
// statistics. The last page has them only if the query succeeded or never began:
// after a failure, its tasks are still winding down.
func (e *Engine) finalStats(ctx context.Context, t *pageReader) engine.Stats {
	stats := t.last.stats()
	ended := t.last.NextURI == ""
	if !t.polled || ended && (t.last.Error == nil || t.last.Stats.RootStage == nil) {
		return stats
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(finalStatsTimeout, 2*e.client.stall))
	defer cancel()
	stopped := ended
	for failures := 0; failures < finalStatsTries && ctx.Err() == nil; time.Sleep(finalStatsPause << failures) {
		if !stopped {
			status, _ := e.call(ctx, http.MethodDelete, t.last.NextURI)
			stopped = status == http.StatusNoContent || status == http.StatusOK
		}
		var info queryInfo
		switch status, body := e.call(ctx, http.MethodGet, "/v1/query/"+url.PathEscape(stats.ID)+"?pruned=true"); {
		case status == http.StatusGone && stopped && t.last.Stats.RootStage == nil:
			return stats // the first poll never arrived, so it never began
		case status != http.StatusOK || json.Unmarshal(body, &info) != nil:
			failures++
		default:
			if final, ok := info.stats(stats.ID); ok {
				return final
			}
		}
	}
	stats.Known = ended // else they are only the figures so far
	return stats
}

// call makes a request that the driver has no way to make. The status is 0 if there was no reply.
func (e *Engine) call(ctx context.Context, method, target string) (status int, body []byte) {
	req, err := http.NewRequestWithContext(ctx, method, target, nil)
	if err != nil {
		return 0, nil
	}
	reply, body, err := e.client.exchange(req) //nolint:bodyclose // exchange has read and closed it
	if err != nil {
		return 0, nil
	}
	return reply.StatusCode, body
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
