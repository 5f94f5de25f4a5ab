// Package costing keeps the accounts: compute units, the ledger, savings and
// the lookback advice. It is pure: it reads no clock, stores nothing and knows
// nothing of how a run is carried out.
package costing

import (
	"encoding/json"
	"time"

	"tideline/internal/engine"
)

// Weights turn a source's figures into compute units (CU), and those into money.
type Weights struct {
	Bytes    float64 // CU for a byte scanned
	Rows     float64 // CU for a row scanned
	CPU      float64 // CU for a millisecond of CPU time
	Price    float64 // of a million CU; zero if the source has no price
	Currency string
}

// DefaultWeights count bytes and rows. CPU time is left out because it differs
// between two runs of one query.
func DefaultWeights() Weights { return Weights{Bytes: 1, Rows: 1} }

// Cost weighs what the engine reported for one query.
func (w Weights) Cost(s engine.Stats) Cost {
	c := Cost{Rows: s.Rows, Bytes: s.Bytes, CPUMillis: s.CPU.Round(time.Millisecond).Milliseconds(), Unknown: !s.Known}
	c.CU = w.weigh(c)
	return c
}

// Cost is what one query or a sum of queries cost.
type Cost struct {
	CU        float64
	Rows      int64
	Bytes     int64
	CPUMillis int64
	// Unknown is true if the engine gave no final figures for some query. The other
	// fields then hold the part that is known, and so are a lower bound.
	Unknown bool
}

// Add sums two costs.
func (c Cost) Add(d Cost) Cost {
	return Cost{
		CU: c.CU + d.CU, Rows: c.Rows + d.Rows, Bytes: c.Bytes + d.Bytes,
		CPUMillis: c.CPUMillis + d.CPUMillis, Unknown: c.Unknown || d.Unknown,
	}
}

// Figure gives the CU, or nil if nothing at all is known.
func (c Cost) Figure() *float64 {
	if c == (Cost{Unknown: true}) {
		return nil
	}
	return &c.CU
}

type costJSON struct {
	CU        *float64 `json:"cu"`
	Rows      *int64   `json:"rows_scanned"`
	Bytes     *int64   `json:"bytes_scanned"`
	CPUMillis *int64   `json:"cpu_ms"`
	Unknown   bool     `json:"unknown,omitempty"`
}

// MarshalJSON writes null, never zero, for figures that the engine did not give.
func (c Cost) MarshalJSON() ([]byte, error) {
	if c.Figure() == nil {
		return json.Marshal(costJSON{Unknown: true})
	}
	return json.Marshal(costJSON{&c.CU, &c.Rows, &c.Bytes, &c.CPUMillis, c.Unknown})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (c *Cost) UnmarshalJSON(data []byte) error {
	*c = Cost{}
	into := costJSON{CU: &c.CU, Rows: &c.Rows, Bytes: &c.Bytes, CPUMillis: &c.CPUMillis}
	err := json.Unmarshal(data, &into)
	c.Unknown = into.Unknown
	return err
}

// weigh gives the CU of figures that may have been measured under other weights.
func (w Weights) weigh(c Cost) float64 {
	return w.Bytes*float64(c.Bytes) + w.Rows*float64(c.Rows) + w.CPU*float64(c.CPUMillis)
}

func (w Weights) amount(cu float64) float64 { return cu / 1e6 * w.Price }

// money prices both sides of an account; nil if there is no price.
func (w Weights) money(spent, full float64) []Money {
	if w.Price <= 0 {
		return nil
	}
	return []Money{{Currency: w.Currency, Spent: w.amount(spent), FullRefresh: w.amount(full)}}
}
