package api

import (
	"encoding/json"
	"time"

	"tideline/internal/fault"
	"tideline/queries"
)

// Endpoint is a named query over cached APIs, with its current state. A reader
// is shown neither its definition nor its refs.
type Endpoint struct {
	Name        string                   `json:"name"`
	Description string                   `json:"description,omitempty"`
	Definition  *queries.Endpoint        `json:"definition,omitempty"`
	Revision    uint64                   `json:"revision"`
	Owner       string                   `json:"owner"`
	Project     string                   `json:"project,omitempty"`
	Public      bool                     `json:"public"`      // declared so, and allowed by its refs
	Sensitivity queries.Sensitivity      `json:"sensitivity"` // with what it inherits
	Params      map[string]queries.Param `json:"params"`
	Columns     []Column                 `json:"columns"` // none until its refs have been loaded
	Refs        []string                 `json:"refs,omitempty"`
	Warnings    []fault.Warning          `json:"warnings"`
	CreatedAt   time.Time                `json:"created_at"`
	UpdatedAt   time.Time                `json:"updated_at"`
	// ETag names this revision of this endpoint, and never one of another of the same name.
	ETag string `json:"-"`
}

// SQLRequest is a query on cached rows. Params holds a value for each {{ param "name" }}.
type SQLRequest struct {
	SQL    string                     `json:"sql"`
	Params map[string]json.RawMessage `json:"params,omitempty"`
}
