package service

import (
	"strconv"
	"strings"

	"tideline/cache"
)

// audit adds an entry to the log: one for each transaction. s.mu is held.
func (s *Service) audit(tx *cache.Tx, c Caller, action, target, detail string) error {
	var last uint64
	err := s.store.Scan(cache.Span{Prefix: auditPrefix, Reverse: true}, func(key string, _ []byte) (_ bool, err error) {
		last, err = strconv.ParseUint(strings.TrimPrefix(key, auditPrefix), 16, 64)
		return false, err
	})
	if err != nil {
		return err
	}
	return put(tx, numbered(auditPrefix, last+1), AuditEntry{At: s.now(), By: c.Name, Action: action, Target: target, Detail: detail})
}

// AuditLog gives a page of the log, newest first, and the cursor of the next.
func (s *Service) AuditLog(c Caller, p Page) ([]AuditEntry, string, error) {
	if err := need(c, Admin); err != nil {
		return nil, "", err
	}
	return page[AuditEntry](s.store, auditPrefix, p)
}

// Revisions gives a page of an API's definitions, newest first, and the cursor of the next.
func (s *Service) Revisions(c Caller, name string, p Page) ([]Revision, string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, err := s.readable(c, Editor, name)
	if err != nil {
		return nil, "", err
	}
	return page[Revision](s.store, revisionPrefix(a.rec.Table), p)
}
