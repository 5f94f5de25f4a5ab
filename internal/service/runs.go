package service

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/plan"
)

func parseRun(r RunRequest, zone *time.Location, now time.Time) (plan.Request, error) {
	request := plan.Request{Kind: plan.Kind(strings.ToLower(r.Kind)), Force: r.Force, AsOfGiven: r.AsOf != ""}
	if r.Kind == "" {
		request.Kind = plan.Refresh
	}
	if kinds := []string{"refresh", "rebuild", "verify", "repair"}; !slices.Contains(kinds, string(request.Kind)) {
		return request, fault.New(fault.BadRequest, "%.80q is not a kind of run", r.Kind).WithField("kind").WithHint("%s", fault.Suggest(r.Kind, kinds))
	}
	for _, field := range []struct {
		name, text string
		into       *time.Time
	}{{"as_of", r.AsOf, &request.AsOf}, {"start", r.Start, &request.Range.Start}, {"end", r.End, &request.Range.End}} {
		if field.text == "" {
			continue
		}
		t, err := period.ParseTime(field.text, zone)
		if *field.into = t; err != nil || (field.name != "start" && t.Year() <= 1) {
			return request, fault.New(fault.BadRequest, "%s is %.80q, which is not a time", field.name, field.text).
				WithField(field.name).WithHint("Write a date such as 2026-01-09, or a time such as 2026-01-09T08:00:00Z.")
		}
	}
	if request.AsOf.After(now) {
		return request, fault.New(fault.BadRequest, "as_of %s is in the future", r.AsOf).WithField("as_of").
			WithHint("A run cannot cover what has not happened. Leave as_of out to use the present, %s.", now.UTC().Format(time.RFC3339))
	}
	return request, nil
}

// StartRun queues a run.
func (s *Service) StartRun(c Caller, name string, r RunRequest) (Run, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, err := s.owned(c, name)
	if err != nil {
		return Run{}, err
	}
	spec, err := a.spec()
	if err != nil {
		return Run{}, err
	}
	if err := s.mayQuery(c, spec); err != nil {
		return Run{}, err
	}
	request, err := parseRun(r, spec.Zone, s.config.Now())
	if err != nil {
		return Run{}, err
	}
	t, err := s.enqueue(a, request, ByCaller, c.Name)
	if err != nil {
		return Run{}, err
	}
	return t.steps[0].current(), nil
}

// A run's id is its API's table and its number there, so no index is needed to find it.
func runID(t cache.TableID, number uint64) string { return fmt.Sprintf("r%d-%d", t, number) }

func parseRunID(id string) (t cache.TableID, number uint64, ok bool) {
	_, err := fmt.Sscanf(id, "r%d-%d", &t, &number)
	return t, number, err == nil && id == runID(t, number)
}

func noRun(id string) error {
	return fault.New(fault.NotFound, "there is no run %.80q", id).WithHint("List an API's runs to see their ids. Old runs leave the history.")
}

// runOwner finds the API of a run that the caller may see. s.mu is held.
func (s *Service) runOwner(c Caller, id string) (*api, error) {
	if err := need(c, Editor); err != nil {
		return nil, err
	}
	if t, _, ok := parseRunID(id); ok {
		for name, a := range s.apis {
			if a.rec.Table == t {
				return s.readable(c, Editor, name)
			}
		}
	}
	return nil, noRun(id)
}

// GetRun shows a run.
func (s *Service) GetRun(c Caller, id string) (Run, error) {
	s.mu.Lock()
	_, err := s.runOwner(c, id)
	if st := s.steps[id]; err == nil && st != nil {
		defer s.mu.Unlock()
		return st.current(), nil
	}
	s.mu.Unlock()
	if err != nil {
		return Run{}, err
	}
	t, number, _ := parseRunID(id)
	run, err := get[Run](s.store, numbered(runPrefix(t), number))
	if err != nil {
		return Run{}, err
	}
	if run == nil {
		return Run{}, noRun(id)
	}
	err = s.loadQueries(run)
	return *run, err
}

func (s *Service) loadQueries(run *Run) error {
	t, number, _ := parseRunID(run.ID)
	run.Queries = []Query{}
	return scan(s.store, cache.Span{Prefix: queryPrefix(t, number)}, func(q *Query) bool {
		run.Queries = append(run.Queries, *q)
		return true
	})
}

// WaitRun shows a run once it has ended. If ctx ends first the run goes on.
func (s *Service) WaitRun(ctx context.Context, c Caller, id string) (Run, error) {
	s.mu.Lock()
	_, err := s.runOwner(c, id)
	st := s.steps[id]
	s.mu.Unlock()
	if err != nil || st == nil {
		return s.GetRun(c, id)
	}
	// Also for the audits that it set off, or the caller's next run would be refused.
	for t := st.task; t != nil; t = t.next {
		select {
		case <-t.done:
		case <-ctx.Done():
			return Run{}, context.Cause(ctx)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return st.current(), nil
}

// Cancel stops a run, and its query on the engine, and shows it once it has
// ended. A run that has already ended is shown as it is. A chain stops as a whole.
func (s *Service) Cancel(ctx context.Context, c Caller, id string) (Run, error) {
	s.mu.Lock()
	a, err := s.runOwner(c, id)
	if err == nil {
		_, err = s.owned(c, a.rec.Name)
	}
	if st := s.steps[id]; err == nil && st != nil {
		st.task.cancel(fault.New(fault.Cancelled, "the run of %s was cancelled by %s", a.rec.Name, c.Name).WithHint("No row was changed."))
	}
	s.mu.Unlock()
	if err != nil {
		return Run{}, err
	}
	return s.WaitRun(ctx, c, id)
}

// ListRuns gives a page of an API's history, newest first, and the cursor of the next.
func (s *Service) ListRuns(c Caller, name string, p Page) (runs []Run, next string, err error) {
	s.mu.Lock()
	a, err := s.readable(c, Editor, name)
	if err == nil {
		runs, next, err = page[Run](s.store, runPrefix(a.rec.Table), p)
	}
	live := map[int]bool{}
	for i := range runs {
		if st := s.steps[runs[i].ID]; st != nil {
			runs[i], live[i] = st.current(), true
		}
	}
	s.mu.Unlock()
	for i := 0; i < len(runs) && err == nil; i++ {
		if !live[i] {
			err = s.loadQueries(&runs[i])
		}
	}
	return runs, next, err
}
