package service

import (
	"strings"

	"tideline/cache"
	"tideline/internal/fault"
)

// Delete removes an API with its rows and history.
func (s *Service) Delete(c Caller, name string) error {
	s.editing.Lock()
	defer s.editing.Unlock()
	id, err := s.unregister(c, name)
	if err != nil {
		return err
	}
	s.discardSpools()
	if err := s.store.DeletePrefix(ownedPrefix(id)); err != nil {
		s.log.Warn("the history of a deleted API could not be freed", "api", name, "error", err)
	}
	return nil
}

func (s *Service) unregister(c Caller, name string) (cache.TableID, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, err := s.owned(c, name)
	if err != nil {
		return 0, err
	}
	if children := s.children()[name]; len(children) > 0 {
		refusal := fault.New(fault.HasDependents, "%s cannot be deleted while %s refs it", name, strings.Join(children, ", ")).
			WithHint("Delete or change those first.")
		refusal.Details.Dependents = children
		return 0, refusal
	}
	if err := a.idle(); err != nil {
		return 0, err
	}
	err = s.commit(func(tx *cache.Tx) error {
		tx.Delete(apiPrefix + name)
		tx.DropTable(a.rec.Table)
		return s.audit(tx, c, "delete", name, "")
	})
	if err != nil {
		return 0, err
	}
	delete(s.apis, name)
	delete(s.untidy, a.rec.Table)
	s.byName.Delete(name)
	a.dropView()
	return a.rec.Table, nil
}

// Takeover makes the caller the owner of an API that it may read and whose source it may use.
func (s *Service) Takeover(c Caller, name string) (API, error) {
	s.editing.Lock()
	defer s.editing.Unlock()
	return s.adjust(c, "takeover", func() (*change, string, error) {
		a, err := s.readable(c, Editor, name)
		if err != nil {
			return nil, "", err
		}
		spec, err := a.spec()
		if err != nil {
			return nil, "", err
		}
		next := a.edit()
		next.rec.Owner = c.Name
		return next, "from " + a.rec.Owner, s.mayQuery(c, spec)
	})
}

// SetPaused stops or restarts an API's scheduled runs. Ticks that pass meanwhile become one run.
func (s *Service) SetPaused(c Caller, name string, paused bool) (API, error) {
	action := "resume"
	if paused {
		action = "pause"
	}
	return s.adjust(c, action, func() (*change, string, error) {
		a, err := s.owned(c, name)
		if err != nil {
			return nil, "", err
		}
		next := a.edit()
		next.rec.Paused = paused
		return next, "", nil
	})
}

// adjust stores and logs a change that leaves the definition alone, and so may be made during a run.
func (s *Service) adjust(c Caller, action string, decide func() (next *change, detail string, err error)) (API, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next, detail, err := decide()
	if err != nil {
		return API{}, err
	}
	if err := s.commit(func(tx *cache.Tx) error { return s.audit(tx, c, action, next.rec.Name, detail) }, next); err != nil {
		return API{}, err
	}
	s.announce(next.api)
	return s.show(c, next.api, s.children())(), nil
}
