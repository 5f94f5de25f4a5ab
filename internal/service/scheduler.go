package service

import (
	"time"

	"tideline/internal/period"
	"tideline/internal/plan"
	"tideline/queries"
)

// StartScheduler lets schedules fire from now on.
func (s *Service) StartScheduler() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.started.Do(func() { s.workers.Go(s.scheduleLoop) })
	}
}

// nudge has the scheduler look again.
func (s *Service) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Service) scheduleLoop() {
	// Timers do not follow the wall clock when it is set or the machine sleeps.
	const longestSleep = 30 * time.Second
	for s.ctx.Err() == nil {
		sleep := longestSleep
		if next := s.tick(); !next.IsZero() {
			sleep = min(sleep, next.Sub(s.now()))
		}
		select {
		case <-s.ctx.Done():
		case <-s.wake:
		case <-time.After(sleep):
		}
	}
}

// tick starts a run that is due, and says when to look again. An API that is
// busy keeps its tick, and gets one run when it is free.
func (s *Service) tick() (next time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var first *api
	for _, a := range s.apis {
		if a.rec.Paused || a.own != nil || a.heldBy != nil || a.editing {
			continue
		}
		for _, at := range []time.Time{a.rec.NextRunAt, a.rec.NextAuditAt} {
			if !at.IsZero() && (first == nil || at.Before(next)) {
				first, next = a, at
			}
		}
	}
	// One at a time, so that requests get the lock in between when many are due.
	if now := s.now(); due(next, now) {
		s.fire(first, !next.Equal(first.rec.NextRunAt), now)
	}
	return next
}

// fire starts a's scheduled refresh or audit. s.mu is held.
func (s *Service) fire(a *api, audit bool, now time.Time) {
	spec, err := a.spec()
	if err != nil {
		s.log.Error("a stored definition is not valid, so its schedule is off", "api", a.name, "error", err)
		a.rec.NextRunAt, a.rec.NextAuditAt = time.Time{}, time.Time{}
		return
	}
	request := plan.Request{Kind: plan.Refresh}
	if audit {
		request = auditRequest(&a.rec, spec)
	}
	if _, err = s.enqueue(a, request, BySchedule, ""); err == nil || s.ctx.Err() != nil {
		return
	}
	s.log.Warn("a scheduled run could not start", "api", a.name, "kind", request.Kind, "error", err)
	if audit {
		a.rec.NextAuditAt = nextAudit(spec, now)
	} else {
		a.rec.NextRunAt = nextTick(spec.Schedule, now)
	}
}

// auditRequest picks the slice of a scheduled audit. Slices go back from the
// refresh window to the oldest row, and then begin again.
func auditRequest(rec *record, spec *queries.Spec) plan.Request {
	request := plan.Request{Kind: plan.Verify}
	if spec.Audit.Repair {
		request.Kind = plan.Repair
	}
	if spec.Audit.Whole || spec.Definition.TimeColumn == "" {
		return request
	}
	oldest := period.Later(rec.Coverage.Kept(), spec.Grain.Floor(rec.Oldest.In(spec.Zone)))
	end := rec.AuditedFrom.In(spec.Zone)
	if !end.After(oldest) {
		end = spec.Grain.Floor(rec.lookback(spec).Before(rec.Coverage.Through.In(spec.Zone)))
	}
	if oldest.IsZero() || !end.After(oldest) {
		return request
	}
	request.Range.End = end
	// The last slice is left open, for rows that are older than any seen so far.
	if start := spec.Grain.Floor(spec.Audit.Slice.Before(end)); start.After(oldest) && start.Before(end) {
		request.Range.Start = start
	}
	return request
}

func nextTick(schedule *period.Schedule, now time.Time) time.Time {
	if schedule == nil {
		return time.Time{}
	}
	return schedule.Next(now).UTC()
}

func nextAudit(spec *queries.Spec, now time.Time) time.Time {
	if spec.Audit == nil {
		return time.Time{}
	}
	return nextTick(spec.Audit.Schedule, now)
}

// overdue is when the rows turn stale unless the refresh due at tick has
// succeeded. It allows for twice the time that the last one took, and for a queue.
func overdue(schedule *period.Schedule, tick time.Time, took time.Duration) time.Time {
	const longestGrace = 5 * time.Minute
	if schedule == nil || tick.IsZero() {
		return time.Time{}
	}
	return tick.Add(min(longestGrace, schedule.Next(tick).Sub(tick)) + 2*took)
}
