package service

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"tideline/cache"
	"tideline/costing"
	"tideline/internal/fault"
	"tideline/internal/names"
	"tideline/internal/plan"
	"tideline/internal/refresh"
	"tideline/queries"
)

const (
	// dayPrefix holds the daily totals. They outlive their API, so that the bill for all stays whole.
	dayPrefix = "ledger/"
	// noTable stands for the queries that belong to no API: those of comparisons and previews.
	noTable cache.TableID = 0
	// keptEntries is how many of an API's queries the ledger lists one by one.
	keptEntries = 10_000
)

func daysPrefix(t cache.TableID) string  { return numbered(dayPrefix, uint64(t)) + "/" }
func entryPrefix(t cache.TableID) string { return ownedPrefix(t) + "ledger/" }

// books is the part of an API's record that the accounts keep.
type books struct {
	Account costing.Account `json:"account"`
	Total   costing.Totals  `json:"total"`
	// Today repeats the last day's record, because a transaction cannot read what it wrote.
	Today   costing.Day `json:"today"`
	Entries uint64      `json:"entries"` // the number of the last
	Ended   []runCount  `json:"ended"`
}

type runCount struct {
	Kind   plan.Kind `json:"kind"`
	Status Status    `json:"status"`
	Runs   int64     `json:"runs"`
}

// storedDay names its API, which may since have been deleted.
type storedDay struct {
	API   string        `json:"api"`
	Table cache.TableID `json:"table"`
	costing.Day
}

// book adds to the API's total and to that of a day. s.mu is held.
func (s *Service) book(tx *cache.Tx, rec *record, at time.Time, add costing.Totals) error {
	b, date := &rec.Books, at.UTC().Format(time.DateOnly)
	key := daysPrefix(rec.Table) + date
	if b.Today.Date != date {
		stored, err := get[storedDay](s.store, key)
		if err != nil {
			return err
		}
		b.Today = cmp.Or(stored, &storedDay{Day: costing.Day{Date: date}}).Day
	}
	b.Total, b.Today.Totals = b.Total.Add(add), b.Today.Add(add)
	return put(tx, key, storedDay{rec.Name, rec.Table, b.Today})
}

// weights are those of the definition's source. SQL on refs reads none, and costs nothing.
func (s *Service) weights(def queries.Definition, refs int) costing.Weights {
	if src := s.sources[cmp.Or(def.Source, names.DefaultSource)]; src != nil && refs == 0 {
		return src.Weights
	}
	return costing.Weights{}
}

// enterQuery puts a query that has ended in the ledger. s.mu is held.
func (s *Service) enterQuery(tx *cache.Tx, rec *record, run *Run, q Query) error {
	entry := costing.Entry{
		At: *q.EndedAt, API: rec.Name, Run: run.ID, Purpose: costing.ForRefresh,
		EngineID: q.EngineID, Failed: q.Status != Succeeded, Cost: q.Cost,
	}.Priced(s.weights(rec.Definition, len(rec.Refs)))
	if q.Purpose == refresh.Probe {
		entry.Purpose = costing.ForProbe
	} else if run.Kind.Audit() {
		entry.Purpose = costing.ForAudit
	}
	if rec.Books.Entries++; rec.Books.Entries > keptEntries {
		tx.Delete(numbered(entryPrefix(rec.Table), rec.Books.Entries-keptEntries))
	}
	if err := put(tx, numbered(entryPrefix(rec.Table), rec.Books.Entries), entry); err != nil {
		return err
	}
	return s.book(tx, rec, entry.At, entry.Totals())
}

// enterRun puts a run that has ended in the accounts and the evidence. s.mu is held.
func (s *Service) enterRun(tx *cache.Tx, rec *record, o outcome) error {
	b, run := &rec.Books, o.run
	b.Ended = counted(b.Ended, run)
	var added costing.Totals
	spent := run.Cost
	if o.fetched.CU > spent.CU {
		spent = o.fetched // a resumed backfill did not save the pieces that an earlier run paid for
	}
	if o.result != nil {
		b.Account, added = b.Account.Record(costing.Run{
			ID: run.ID, Kind: string(run.Kind), AsOf: run.AsOf, Ended: *run.EndedAt,
			Refresh: !run.Kind.Audit(), Backfill: run.Kind == plan.Backfill, Whole: o.plan.Whole,
			Fetched: o.fetched, Spent: spent, Weights: s.weights(rec.Definition, len(rec.Refs)),
		})
	}
	var saved float64
	if added.Refreshes > added.UnknownRefreshes {
		saved, run.Warnings = added.FullRefreshCU-spent.CU, append(run.Warnings, b.Account.NotCheaper()...)
	}
	if added.Refreshes > 0 {
		if err := s.book(tx, rec, *run.EndedAt, added); err != nil {
			return err
		}
	}
	return s.tune(tx, rec, o, saved)
}

func counted(counts []runCount, run *Run) []runCount {
	i := slices.IndexFunc(counts, func(c runCount) bool { return c.Kind == run.Kind && c.Status == run.Status })
	if counts = slices.Clone(counts); i < 0 {
		return append(counts, runCount{run.Kind, run.Status, 1})
	}
	counts[i].Runs++
	return counts
}

// backfillCU is what the last backfill cost, if that is known.
func (s *Service) backfillCU(rec *record) *float64 {
	if cost := rec.Books.Account.Backfill; cost != nil {
		return cost.Figure()
	}
	return nil
}

func checkDates(d Dates) error {
	for _, bound := range [][2]string{{"start", d.Start}, {"end", d.End}} {
		if _, err := time.Parse(time.DateOnly, bound[1]); err != nil && bound[1] != "" {
			return fault.New(fault.BadRequest, "%s is %.80q, which is not a date", bound[0], bound[1]).
				WithField(bound[0]).WithHint("Write a date such as 2026-01-09. The accounts are kept by the day, in UTC.")
		}
	}
	if d.End != "" && d.Start >= d.End {
		return fault.New(fault.BadRequest, "start %s is not before end %s", d.Start, d.End).
			WithField("start").WithHint("A range is half-open: for one day, end is the day after start.")
	}
	return nil
}

func holds(d Dates, date string) bool { return date >= d.Start && (d.End == "" || date < d.End) }

// accountOf is what a report needs of an API.
type accountOf struct {
	name    string
	account costing.Account
	spec    func() (*queries.Spec, error) // nil for a deleted API
	days    []costing.Day
}

func (a *accountOf) report(now time.Time) costing.Report {
	refreshes := 0
	if a.spec != nil && len(a.account.Recent) > 0 {
		if spec, err := a.spec(); err == nil {
			refreshes = monthOfTicks(spec, now)
		}
	}
	report := a.account.Report(a.name, a.days, refreshes)
	report.Deleted = a.spec == nil
	return report
}

// monthOfTicks counts the scheduled refreshes in a projection's month.
func monthOfTicks(spec *queries.Spec, now time.Time) (ticks int) {
	if spec.Schedule == nil {
		return 0
	}
	first, end := spec.Schedule.Next(now), now.Add(costing.ProjectedSpan)
	if strings.HasPrefix(strings.ToLower(spec.Definition.Schedule), "@every") {
		return int(costing.ProjectedSpan / spec.Schedule.Next(first).Sub(first))
	}
	for at := first; !at.IsZero() && !at.After(end); at = spec.Schedule.Next(at) {
		ticks++
	}
	return ticks
}

// Cost is the cost report of one API.
func (s *Service) Cost(c Caller, name string, dates Dates) (costing.Report, error) {
	rec, spec, err := s.inspect(c, name)
	if err = cmp.Or(err, checkDates(dates)); err != nil {
		return costing.Report{}, err
	}
	of := accountOf{name: name, account: rec.Books.Account, spec: spec}
	err = scan(s.store, cache.Span{Prefix: daysPrefix(rec.Table)}, func(d *storedDay) bool {
		if holds(dates, d.Date) {
			of.days = append(of.days, d.Day)
		}
		return true
	})
	return of.report(s.now()), err
}

// inspect copies the record of an API whose accounts the caller may see.
func (s *Service) inspect(c Caller, name string) (record, func() (*queries.Spec, error), error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, err := s.readable(c, Editor, name)
	if err != nil {
		return record{}, nil, err
	}
	return a.rec, a.spec, nil
}

// TotalCost is the cost report of all the APIs that the caller may read. An
// admin's also has the deleted ones, and what comparisons cost.
func (s *Service) TotalCost(c Caller, dates Dates) (costing.Report, error) {
	if err := cmp.Or(need(c, Editor), checkDates(dates)); err != nil {
		return costing.Report{}, err
	}
	accounts := map[cache.TableID]*accountOf{}
	s.mu.Lock()
	for _, a := range s.apis {
		if s.mayRead(c, &a.rec) {
			accounts[a.rec.Table] = &accountOf{name: a.name, account: a.rec.Books.Account, spec: a.spec}
		}
	}
	s.mu.Unlock()
	var compared float64
	err := scan(s.store, cache.Span{Prefix: dayPrefix}, func(d *storedDay) bool {
		switch of := accounts[d.Table]; {
		case !holds(dates, d.Date):
		case d.Table == noTable:
			compared += d.SpentCU
		case of != nil:
			of.days = append(of.days, d.Day)
		case c.Role == Admin:
			accounts[d.Table] = &accountOf{name: d.API, days: []costing.Day{d.Day}}
		}
		return true
	})
	var reports []costing.Report
	for _, id := range slices.Sorted(maps.Keys(accounts)) {
		reports = append(reports, accounts[id].report(s.now()))
	}
	slices.SortStableFunc(reports, func(a, b costing.Report) int { return strings.Compare(a.API, b.API) })
	all := costing.Combine(reports)
	if c.Role == Admin {
		all.CompareCU = &compared
	}
	return all, err
}

// Ledger gives a page of an API's queries, newest first, and the cursor of the next.
func (s *Service) Ledger(c Caller, name string, p Page) ([]costing.Entry, string, error) {
	rec, _, err := s.inspect(c, name)
	if err != nil {
		return nil, "", err
	}
	return page[costing.Entry](s.store, entryPrefix(rec.Table), p)
}
