// Package register changes what is declared: it checks definitions against their
// source and each other, and commits any number of them in one transaction. It
// leaves rights to its caller, and runs to package runner.
package register

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"tideline/cache"
	"tideline/internal/adhoc"
	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/catalog"
	"tideline/internal/fault"
	"tideline/internal/runner"
	"tideline/queries"
)

// Registrar is safe for concurrent use. It has no lock: an edit holds only its
// own APIs, and is checked again if a related one changed meanwhile.
type Registrar struct {
	Catalog *catalog.Catalog
	Queries *adhoc.Queries
	Runner  *runner.Runner
	Store   *cache.Store
	Log     *slog.Logger
}

// Put is a definition to register.
type Put struct {
	Spec    *queries.Spec
	Options api.PutOptions
}

// Request is a set of changes that are made together or not at all.
type Request struct {
	Caller  auth.Caller
	Puts    []Put // each after those that it refs
	Deletes []string
	// MayPut and MayDelete check the caller's rights. They are asked again within the commit.
	MayPut    func(*catalog.View, *queries.Spec) error
	MayDelete func(*catalog.View, string) error
}

// Outcome is what became of one Put.
type Outcome struct {
	Entry    *catalog.Entry
	Created  bool
	Run      *catalog.Run    // the backfill that it started, if any
	Warnings []fault.Warning // about this change alone
}

// errOutdated means that a related API changed while an edit was being checked.
var errOutdated = fault.New(fault.RunInProgress, "an API that this change was checked against is being changed").WithHint("Try again in a moment.")

// Apply makes the changes, and gives an outcome for each Put.
func (r *Registrar) Apply(ctx context.Context, request Request) ([]Outcome, error) {
	const attempts = 3
	view := r.Catalog.View()
	if err := request.declare(view.Draft(), nil); err != nil {
		return nil, err
	}
	outcomes := make([]Outcome, len(request.Puts))
	b := &batch{Request: request, registrar: r}
	b.Puts = nil
	names := slices.Clone(request.Deletes)
	for i, put := range request.Puts {
		name := put.Spec.Name
		// Applying the same file twice is no edit, even while its backfill runs.
		if e := view.Get(name); e != nil && r.Runner.Idle(name) != nil {
			if put.Options.Rebuild == nil && len(put.Spec.Definition.ChangedFields(e.Definition)) == 0 {
				outcomes[i].Entry = e
				continue
			}
		}
		b.Puts, b.outcomes, names = append(b.Puts, put), append(b.outcomes, &outcomes[i]), append(names, name)
	}
	if len(names) == 0 {
		return outcomes, nil
	}
	// A source may be slow to answer, so it is asked before runs are held up.
	if err := b.checkOnSources(ctx); err != nil {
		return nil, err
	}
	hold, err := r.Runner.Hold(ctx, names...)
	if err != nil {
		return nil, err
	}
	defer hold.Release()
	err = errOutdated
	for attempt := 0; attempt < attempts && errors.Is(err, errOutdated); attempt++ {
		err = b.attempt(ctx)
	}
	if err != nil {
		return nil, err
	}
	b.startBackfills(hold)
	return outcomes, nil
}

// Adjust stores and logs a change that leaves the definition alone, and so may be
// made during a run. find gives the API, or refuses; change gives the log's detail.
func (r *Registrar) Adjust(c auth.Caller, action string, find func(*catalog.View) (*catalog.Entry, error), change func(*catalog.Declared) string) (adjusted *catalog.Entry, err error) {
	err = r.Catalog.Commit(func(tx *catalog.Tx) error {
		e, err := find(tx.Base)
		if err != nil {
			return err
		}
		detail := change(&tx.Edit(e.Name).Declared)
		adjusted = tx.View().Get(e.Name)
		return tx.Audit(c.Name, action, e.Name, detail)
	})
	return adjusted, err
}
