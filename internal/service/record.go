package service

import (
	"encoding/json"
	"fmt"
	"time"

	"tideline/cache"
	"tideline/costing"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/internal/refresh"
	"tideline/internal/table"
	"tideline/queries"
	"tideline/templates"
)

// The keys of the stored records, which are JSON. Those that belong to one API
// begin with its table id, which is not reused when a name is.
const (
	secretKey    = "secret"
	apiPrefix    = "api/"
	activePrefix = "active/" // marks each run that has not ended
	auditPrefix  = "audit/"
)

func ownedPrefix(t cache.TableID) string    { return fmt.Sprintf("of/%016x/", uint64(t)) }
func probesKey(t cache.TableID) string      { return ownedPrefix(t) + "probes" }
func timelineKey(t cache.TableID) string    { return ownedPrefix(t) + "timeline" }
func runPrefix(t cache.TableID) string      { return ownedPrefix(t) + "run/" }
func revisionPrefix(t cache.TableID) string { return ownedPrefix(t) + "revision/" }

func queryPrefix(t cache.TableID, run uint64) string {
	return numbered(ownedPrefix(t)+"query/", run) + "/"
}

// numbered makes keys that sort as their numbers do.
func numbered(prefix string, n uint64) string { return fmt.Sprintf("%s%016x", prefix, n) }

// record is all that is stored of an API but its rows and history. A change
// works on a copy, and never writes into the slices or maps that it shares.
type record struct {
	Name       string             `json:"name"`
	Table      cache.TableID      `json:"table"`
	Owner      string             `json:"owner"`
	Definition queries.Definition `json:"definition"`
	Revision   uint64             `json:"revision"`
	CreatedAt  time.Time          `json:"created_at"`
	UpdatedAt  time.Time          `json:"updated_at"`
	Warnings   []fault.Warning    `json:"warnings,omitempty"`

	// These follow from the definition. They are stored so that a start compiles none.
	Refs        []templates.Ref     `json:"refs,omitempty"`
	Public      bool                `json:"public,omitempty"`
	Sensitivity queries.Sensitivity `json:"sensitivity"`
	// Inherited is the sensitivity of refs that the definition has dropped but whose data is still held.
	Inherited queries.Sensitivity `json:"inherited"`

	// Returned are the columns of the SQL: as cached, or as the pending backfill will have them.
	Returned []table.Column `json:"returned"`
	// Added counts the last of them that came without a rebuild.
	Added int `json:"added,omitempty"`
	// Shown are the cached columns, without the detail of their types.
	Shown []Column `json:"shown,omitempty"`

	Version        uint64        `json:"version,omitempty"` // 0 before the backfill
	RowCount       int64         `json:"row_count,omitempty"`
	Coverage       plan.Coverage `json:"coverage"`
	Oldest         time.Time     `json:"oldest,omitzero"` // the earliest time of any row read
	LastAsOf       time.Time     `json:"last_as_of,omitzero"`
	RefreshedAt    time.Time     `json:"refreshed_at,omitzero"`
	RebuildPending bool          `json:"rebuild_pending,omitempty"`
	Resume         *resumption   `json:"resume,omitempty"`
	// Inputs names the versions of its refs that the rows were computed from.
	Inputs string `json:"inputs,omitempty"`
	// Lookback is where lookback: auto has moved to; nil until it has.
	Lookback *period.Duration `json:"lookback,omitempty"`
	// FollowUp is the audit that lookback: auto has asked for and that has not been done.
	FollowUp *costing.FollowUp `json:"follow_up,omitempty"`
	Books    books             `json:"books,omitzero"`

	Snapshots    []Snapshot `json:"snapshots,omitempty"` // oldest first
	LastSnapshot uint64     `json:"last_snapshot,omitempty"`
	Retired      []Snapshot `json:"retired,omitempty"` // dropped at their AsOf, and kept a while for cursors

	Runs      uint64 `json:"runs,omitempty"`   // the number of the last
	Pruned    uint64 `json:"pruned,omitempty"` // the last that has left the history
	LastRun   *Run   `json:"last_run,omitempty"`
	Failures  int    `json:"failures,omitempty"` // refreshes in a row
	DriftRows int64  `json:"drift_rows,omitempty"`

	Paused      bool      `json:"paused,omitempty"`
	NextRunAt   time.Time `json:"next_run_at,omitzero"`
	OverdueAt   time.Time `json:"overdue_at,omitzero"`
	NextAuditAt time.Time `json:"next_audit_at,omitzero"`
	// AuditedFrom is where the last scheduled audit's slice began; the next ends there.
	AuditedFrom time.Time `json:"audited_from,omitzero"`
}

// resumption is a backfill in pieces that has not been published.
type resumption struct {
	AsOf       time.Time          `json:"as_of"`
	Spool      string             `json:"spool"`
	Checkpoint refresh.Checkpoint `json:"checkpoint"`
	Fetched    costing.Cost       `json:"fetched"` // what the finished pieces cost
}

func (r *record) needsBackfill() bool { return r.Version == 0 || r.RebuildPending }

// lookback is the one in force.
func (r *record) lookback(spec *queries.Spec) period.Duration {
	if spec.Auto != nil && r.Lookback != nil {
		return *r.Lookback
	}
	return spec.Lookback
}

func put[T any](tx *cache.Tx, key string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encoding the record %s: %w", key, err)
	}
	tx.Put(key, data)
	return nil
}

// get gives nil if there is no such record.
func get[T any](store *cache.Store, key string) (*T, error) {
	data, found, err := store.Get(key)
	if err != nil || !found {
		return nil, err
	}
	return decode[T](key, data)
}

func scan[T any](store *cache.Store, span cache.Span, visit func(*T) (more bool)) error {
	return store.Scan(span, func(key string, data []byte) (bool, error) {
		value, err := decode[T](key, data)
		return err == nil && visit(value), err
	})
}

func decode[T any](key string, data []byte) (*T, error) {
	value := new(T)
	if err := json.Unmarshal(data, value); err != nil {
		return nil, fault.New(fault.StorageError, "the stored record %s cannot be read: %v", key, err).
			WithHint("Restore the data folder from a backup.")
	}
	return value, nil
}

// orNil shows a time that is not set as null.
func orNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}
