package trino

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"tideline/internal/engine"
)

var errProtocol = errors.New("its reply is not in Trino's protocol")

// readerKey finds a statement's pageReader in the context of the driver's requests.
type readerKey struct{}

// pageReader takes the rows and statistics out of one statement's replies, and leaves
// the driver only the protocol. The driver's own values lose precision, and its
// progress callback can report the wrong figures as final.
//
// The driver makes one request at a time. last and polled are read only after it has returned.
type pageReader struct {
	began  time.Time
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
		RootStage          *stage // nil until the query has been planned
	} `json:"stats"`
	// Spooled is set if the data is not rows but links to them, which was not asked for.
	Spooled *struct{} `json:"data"`

	data []byte // a JSON array of rows, or nil
}

// stage is a part of a query's plan, with its figures so far.
type stage struct {
	ProcessedRows      int64
	PhysicalInputBytes int64
	SubStages          []*stage
}

// scannedRows counts the rows of the stages that read a table: those that have
// no stage below them, or that have read from storage.
func (s *stage) scannedRows() (rows int64) {
	if s == nil {
		return 0
	}
	if len(s.SubStages) == 0 || s.PhysicalInputBytes > 0 {
		rows = s.ProcessedRows
	}
	for _, sub := range s.SubStages {
		rows += sub.scannedRows()
	}
	return rows
}

func (p page) stats() engine.Stats {
	rows := p.Stats.ProcessedRows
	if p.NextURI != "" {
		// From Trino 477 the running total also counts rows that pass between
		// stages. The final total does not, and a budget must agree with that.
		rows = min(rows, p.Stats.RootStage.scannedRows())
	}
	return engine.Stats{
		ID: p.ID, Known: true, Rows: rows, Bytes: p.Stats.PhysicalInputBytes,
		CPU: time.Duration(p.Stats.CPUTimeMillis) * time.Millisecond,
	}
}

// intercept hands the page on, and returns what the driver is to see of it.
func (t *pageReader) intercept(ctx context.Context, body []byte) ([]byte, error) {
	var p page
	rest, data := cutData(body)
	switch err := json.Unmarshal(rest, &p); {
	case err != nil && t.polled:
		return nil, io.ErrUnexpectedEOF // cut short by a proxy; the driver asks again
	case err != nil || p.ID == "" || p.Spooled != nil:
		return nil, errProtocol
	}
	t.last = p
	p.data = validUTF8(data)
	select {
	case t.pages <- p:
		return json.Marshal(p.envelope)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// validUTF8 replaces each invalid byte with U+FFFD. From Trino 467 a varchar's
// bytes are sent as they are stored, but Parquet and DuckDB take only UTF-8.
func validUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.Map(func(r rune) rune { return r }, text)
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
