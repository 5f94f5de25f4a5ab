package simulation

import (
	"context"

	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/table"
)

// mishap is what goes wrong in one run. The zero mishap is nothing.
type mishap struct {
	queries   int // that succeed first
	rows      int // that the failing query returns first; -1 fails it before its columns
	times     int // that it fails
	transient bool
	// stalled, if set, is closed where the query would fail, and it hangs instead.
	stalled chan struct{}
	struck  int
}

// unreliable is an engine that meets a mishap.
type unreliable struct {
	engine.Engine
	mishap
}

func (u *unreliable) Run(ctx context.Context, q engine.Query, sink engine.Sink) (engine.Stats, error) {
	if u.queries--; u.queries >= 0 || u.struck == u.times {
		return u.Engine.Run(ctx, q, sink)
	}
	u.struck++
	var stats engine.Stats
	var err error
	if u.rows >= 0 {
		if stats, err = u.Engine.Run(ctx, q, &cutShort{Sink: sink, rows: u.rows}); err != nil {
			return stats, err
		}
	}
	switch {
	case u.stalled != nil:
		close(u.stalled)
		<-ctx.Done()
		return stats, context.Cause(ctx)
	case u.transient:
		lost := fault.New(fault.SourceUnavailable, "the connection was lost")
		lost.Transient = true
		return stats, lost
	}
	return stats, fault.New(fault.SQLError, "division by zero")
}

// outcome is the error that a run with that many retries must have ended with; empty for none.
func (m mishap) outcome(retries int) fault.Code {
	switch {
	case m.struck == 0 || (m.transient && m.times <= retries):
		return ""
	case m.stalled != nil:
		return fault.Interrupted
	case m.transient:
		return fault.SourceUnavailable
	}
	return fault.SQLError
}

// cutShort passes on only the first rows of a result.
type cutShort struct {
	engine.Sink
	rows int
}

func (c *cutShort) Row(row table.Row) error {
	if c.rows--; c.rows < 0 {
		return nil
	}
	return c.Sink.Row(row)
}
