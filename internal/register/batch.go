package register

import (
	"context"
	"maps"
	"slices"
	"strings"

	"tideline/internal/adhoc"
	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/catalog"
	"tideline/internal/fault"
	"tideline/internal/plan"
	"tideline/internal/records"
	"tideline/internal/runner"
)

// batch is a Request under way.
type batch struct {
	Request
	registrar *Registrar
	outcomes  []*Outcome      // of each Put
	onSource  []adhoc.Checked // of each Put that has no refs
}

func (b *batch) checkOnSources(ctx context.Context) (err error) {
	b.onSource = make([]adhoc.Checked, len(b.Puts))
	for i, put := range b.Puts {
		if len(put.Spec.Refs) == 0 {
			if b.onSource[i], err = b.registrar.Queries.CheckOnSource(ctx, put.Spec); err != nil {
				return err
			}
		}
	}
	return nil
}

// attempt does the slow checks on a view, and commits if the related APIs are still as they were in it.
func (b *batch) attempt(ctx context.Context) error {
	r := b.registrar
	draft := r.Catalog.View().Draft()
	edits := make([]*edit, len(b.Puts))
	defer func() {
		for _, e := range edits {
			e.close()
		}
	}()
	err := b.declare(draft, func(i int, view *catalog.View) error {
		edits[i] = &edit{Put: b.Puts[i], registrar: r, before: draft.Base.Get(b.Puts[i].Spec.Name), checked: b.onSource[i]}
		err := edits[i].prepare(ctx, view)
		draft.Edit(b.Puts[i].Spec.Name).Published = edits[i].rows
		return err
	})
	if err != nil {
		return err
	}
	checkedAgainst := b.related(draft.Base, draft.View())
	if err := b.checkDescendants(ctx, draft); err != nil {
		return err
	}
	for _, e := range edits {
		if err := e.relayout(ctx); err != nil {
			return err
		}
	}
	return b.commit(edits, checkedAgainst)
}

func (b *batch) commit(edits []*edit, checkedAgainst map[string]string) error {
	r := b.registrar
	var before, after *catalog.View
	err := r.Catalog.Commit(func(tx *catalog.Tx) error {
		if err := b.declare(tx.Draft, func(i int, _ *catalog.View) error { return edits[i].store(tx, b.Caller.Name) }); err != nil {
			return err
		}
		before, after = tx.Base, tx.View()
		if !maps.Equal(checkedAgainst, b.related(before, after)) {
			return errOutdated
		}
		for _, name := range b.Deletes {
			if err := tx.Audit(b.Caller.Name, "delete", name, ""); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, e := range edits {
		*b.outcomes[i] = Outcome{Entry: after.Get(e.Spec.Name), Created: e.before == nil, Warnings: e.warnings}
	}
	for _, name := range b.Deletes {
		if err := r.Store.DeletePrefix(records.OfTable(before.Get(name).Table)); err != nil {
			r.Log.Warn("the history of a deleted API could not be freed", "api", name, "error", err)
		}
	}
	return nil
}

func (b *batch) names() (names []string) {
	for _, put := range b.Puts {
		names = append(names, put.Spec.Name)
	}
	return names
}

// related gives the revisions, before the changes, of the APIs that the checks read:
// the descendants of those that change, and the parents of both.
func (b *batch) related(before, after *catalog.View) map[string]string {
	revisions := map[string]string{}
	for _, member := range after.Chain(b.names()...) {
		for _, e := range append(after.Parents(member.Refs), member) {
			if old := before.Get(e.Name); old != nil {
				revisions[e.Name] = old.ETag()
			}
		}
	}
	return revisions
}

// checkDescendants refuses changes that would break an API that is built on a changed one.
func (b *batch) checkDescendants(ctx context.Context, draft *catalog.Draft) error {
	changed := b.names()
	for _, child := range draft.View().Chain(changed...) {
		if slices.Contains(changed, child.Name) {
			continue
		}
		spec, err := child.Spec()
		var checked adhoc.Checked
		if err == nil {
			checked, err = b.registrar.Queries.CheckOnRefs(ctx, draft.View(), spec)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return b.wouldBreak(draft.Base.Get(child.Name), err)
		}
		draft.Edit(child.Name).Returned = checked.Returned // for its own children; this draft is never stored
	}
	return nil
}

func (b *batch) wouldBreak(child *catalog.Entry, cause error) error {
	err := fault.New(fault.HasDependents, "the change would break %s, which is built on %s", unnamed, strings.Join(b.names(), " or ")).
		WithHint("Ask an admin which API that is. To rename a column, add the new one, have that API moved to it, and then drop the old.")
	if auth.Allowed(b.Caller, auth.ReadRows, child.Access) {
		err = fault.New(fault.HasDependents, "the change would break %s, which is built on %s: %s", child.Name, strings.Join(b.names(), " or "), fault.From(cause).Message).
			WithHint("Change or delete %s first. To rename a column, add the new one, move %s to it, and then drop the old.", child.Name, child.Name)
	}
	return b.withDependents([]*catalog.Entry{child}, err)
}

// startBackfills starts those that were asked for. One that an ancestor's chain will include needs no run of its own.
func (b *batch) startBackfills(hold *runner.Hold) {
	view, inChain := b.registrar.Catalog.View(), map[string]bool{}
	for i, put := range b.Puts {
		o, options := b.outcomes[i], put.Options
		if o.Entry.AccessHeldBack() && o.Entry.Version > 0 {
			o.Warnings = append(o.Warnings, fault.Warn("old_access_kept",
				"The cached rows were loaded under a stricter access, and keep it until a rebuild has replaced them."))
		}
		if options.NoRun || inChain[put.Spec.Name] || (o.Entry.Version > 0 && (options.Rebuild == nil || !*options.Rebuild)) {
			continue
		}
		run, err := b.registrar.Runner.Start(o.Entry, runner.Request{
			Request: plan.Request{Kind: plan.Refresh, Force: options.Force}, Trigger: api.ByCaller, By: b.Caller.Name, Hold: hold,
		})
		if why := fault.From(err); why != nil {
			o.Warnings = append(o.Warnings, fault.Warn("backfill_not_started", "%s. %s", why.Message, why.Hint))
			continue
		}
		o.Run = &run
		for _, member := range view.Chain(put.Spec.Name) {
			inChain[member.Name] = true
		}
	}
}
