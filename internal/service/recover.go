package service

import (
	"strings"

	"tideline/cache"
	"tideline/internal/fault"
)

// recoverRuns ends the runs that a crash left going.
func (s *Service) recoverRuns() error {
	var orphans []*step
	err := s.store.Scan(cache.Span{Prefix: activePrefix}, func(key string, name []byte) (bool, error) {
		id := strings.TrimPrefix(key, activePrefix)
		_, number, _ := parseRunID(id)
		if a := s.apis[string(name)]; a != nil {
			orphans = append(orphans, &step{api: a, number: number})
		}
		return true, nil
	})
	if err != nil {
		return err
	}
	for _, st := range orphans {
		if err := s.interrupt(st); err != nil {
			return err
		}
	}
	s.discardSpools()
	return nil
}

func (s *Service) interrupt(st *step) error {
	run, err := get[Run](s.store, numbered(runPrefix(st.api.rec.Table), st.number))
	if err != nil || run == nil {
		return err
	}
	if err := s.loadQueries(run); err != nil {
		return err
	}
	if last := len(run.Queries) - 1; last >= 0 && !run.Queries[last].Status.Ended() {
		q := &run.Queries[last]
		q.Status, q.Error, q.EndedAt = Failed, errShutdown.Message, new(s.now())
		run.Cost, st.unentered = run.Cost.Add(q.Cost), true
	}
	st.run = *run
	st.spec, _ = st.api.spec()
	s.mu.Lock()
	defer s.mu.Unlock()
	ended, err := s.record(&task{steps: []*step{st}}, nil, errShutdown)
	if err != nil {
		return fault.From(err).Within("recording an interrupted run")
	}
	s.report(ended[0], &st.api.rec)
	return nil
}
