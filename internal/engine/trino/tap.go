package trino

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"tideline/internal/engine"
)

var errProtocol = errors.New("its reply is not in Trino's protocol")

// tapKey finds a statement's tap in the context of the driver's requests.
type tapKey struct{}

// tap takes the rows and statistics out of one statement's replies, and leaves
// the driver only the protocol. The driver's own values lose precision, and its
// progress callback can report the wrong figures as final.
//
// The driver makes one request at a time. last and polled are read only after it has returned.
type tap struct {
	pages  chan page
	last   page
	polled bool // Trino starts a statement when it is first polled
}

// envelope is the part of a reply that the driver needs.
type envelope struct {
	ID      string          `json:"id"`
	NextURI string          `json:"nextUri,omitempty"`
	Error   json.RawMessage `json:"error,omitempty"`
}

// page is one reply to a statement.
type page struct {
	envelope
	Columns json.RawMessage `json:"columns"`
	Stats   struct {
		ProcessedRows      int64
		PhysicalInputBytes int64
		CPUTimeMillis      int64
		RootStage          *struct{} // nil until the query has been planned
	} `json:"stats"`
	// Elsewhere is set if the data is not rows but links to them, which was not asked for.
	Elsewhere *struct{} `json:"data"`

	data []byte // a JSON array of rows, or nil
}

func (p page) stats() engine.Stats {
	return engine.Stats{
		ID: p.ID, Known: true, Rows: p.Stats.ProcessedRows, Bytes: p.Stats.PhysicalInputBytes,
		CPU: time.Duration(p.Stats.CPUTimeMillis) * time.Millisecond,
	}
}

// lift hands the page on, and returns what the driver is to see of it.
func (t *tap) lift(ctx context.Context, body []byte) ([]byte, error) {
	var p page
	rest, data := cutData(body)
	switch err := json.Unmarshal(rest, &p); {
	case err != nil && t.polled:
		return nil, io.ErrUnexpectedEOF // cut short by a proxy; the driver asks again
	case err != nil || p.ID == "" || p.Elsewhere != nil:
		return nil, errProtocol
	}
	t.last = p
	p.data = data
	select {
	case t.pages <- p:
		return json.Marshal(p.envelope)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// cutData takes the value of "data" out of a JSON object without parsing it.
func cutData(body []byte) (rest, data []byte) {
	s := scanner{text: body}
	for more := s.enter('{', '}'); more; more = s.more('}') {
		isData := string(s.scalar()) == "data"
		s.expect(':')
		isData = isData && s.peek() == '['
		from := s.at
		if s.skip(); isData && !s.broken {
			return slices.Concat(body[:from], []byte("null"), body[s.at:]), body[from:s.at]
		}
	}
	return body, nil
}
