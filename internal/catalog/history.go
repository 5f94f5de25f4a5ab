package catalog

import (
	"strconv"
	"strings"
	"time"

	"tideline/cache"
	"tideline/internal/api"
	"tideline/internal/records"
	"tideline/queries"
)

const auditPrefix = "audit/"

func revisionPrefix(t cache.TableID) string { return records.OfTable(t) + "revision/" }

// AuditEntry is a line of the audit log, as it is stored.
type AuditEntry struct {
	At     time.Time `json:"at"`
	By     string    `json:"by"`
	Action string    `json:"action"`
	Target string    `json:"target"`
	Detail string    `json:"detail,omitempty"`
}

// Revision is a definition as it once was, as it is stored.
type Revision struct {
	Revision   uint64             `json:"revision"`
	At         time.Time          `json:"at"`
	By         string             `json:"by"`
	Definition queries.Definition `json:"definition"`
}

func (c *Catalog) loadLastAudit() error {
	return c.store.Scan(cache.Span{Prefix: auditPrefix, Reverse: true}, func(key string, _ []byte) (_ bool, err error) {
		c.lastAudit, err = strconv.ParseUint(strings.TrimPrefix(key, auditPrefix), 16, 64)
		return false, err
	})
}

// Audit adds a line to the audit log.
func (tx *Tx) Audit(by, action, target, detail string) error {
	tx.lastAudit++
	return records.Put(tx.Store, records.Numbered(auditPrefix, tx.lastAudit), AuditEntry{At: tx.Now, By: by, Action: action, Target: target, Detail: detail})
}

// SaveRevision adds the record's definition to the API's history.
func (tx *Tx) SaveRevision(r *Record, by string) error {
	return records.Put(tx.Store, records.Numbered(revisionPrefix(r.Table), r.Revision), Revision{Revision: r.Revision, At: tx.Now, By: by, Definition: r.Definition})
}

// AuditLog gives a page of the log, newest first, and the cursor of the next.
func (c *Catalog) AuditLog(p api.Page) ([]AuditEntry, string, error) {
	return records.Page[AuditEntry](c.store, auditPrefix, p)
}

// Revisions gives a page of an API's definitions, newest first, and the cursor of the next.
func (c *Catalog) Revisions(e *Entry, p api.Page) ([]Revision, string, error) {
	return records.Page[Revision](c.store, revisionPrefix(e.Table), p)
}
