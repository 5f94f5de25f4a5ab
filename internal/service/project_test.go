//go:build cgo

package service_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/engine"
	"tideline/internal/fault"
	"tideline/internal/service"
	"tideline/internal/table"
)

// projectOf makes a request of names and definitions, whose fields are between bars.
func projectOf(pairs ...string) api.ProjectRequest {
	r := api.ProjectRequest{Project: "shop", Definitions: []api.ProjectDefinition{}}
	for i := 0; i < len(pairs); i += 2 {
		text, _ := json.Marshal(strings.ReplaceAll(pairs[i+1], " | ", "\n"))
		r.Definitions = append(r.Definitions, api.ProjectDefinition{Name: pairs[i], Definition: text})
	}
	return r
}

// deploy applies a project as the admin, and waits for the runs that it starts.
func (w *world) deploy(r api.ProjectRequest) api.Plan {
	w.Helper()
	plan, err := w.Apply(w.Context(), boss, r)
	w.ok(err)
	for _, step := range plan.Data {
		if step.Backfill && step.API.ActiveRun != nil {
			w.succeeded(*step.API.ActiveRun)
		}
	}
	return plan
}

// planned gives a plan as "name action error, …".
func (w *world) planned(c auth.Caller, r api.ProjectRequest) (api.Plan, string) {
	w.Helper()
	plan, err := w.Plan(w.Context(), c, r)
	w.ok(err)
	var steps []string
	for _, step := range plan.Data {
		text := step.Name + " " + string(step.Action)
		if step.Error != nil {
			text += " " + string(step.Error.Code)
		}
		steps = append(steps, text)
	}
	return plan, strings.Join(steps, ", ")
}

// countingEngine counts all that is asked of a real engine.
type countingEngine struct {
	engine.Engine
	calls atomic.Int64
}

func (c *countingEngine) Describe(ctx context.Context, q engine.Query) ([]table.Column, error) {
	c.calls.Add(1)
	return c.Engine.Describe(ctx, q)
}

func (c *countingEngine) Estimate(ctx context.Context, q engine.Query) (engine.Estimate, error) {
	c.calls.Add(1)
	return c.Engine.Estimate(ctx, q)
}

func (c *countingEngine) Run(ctx context.Context, q engine.Query, sink engine.Sink) (engine.Stats, error) {
	c.calls.Add(1)
	return c.Engine.Run(ctx, q, sink)
}

const constant = "policy: full | backfill_sql: SELECT 1 AS n"

func TestPlanningUnchangedDefinitionsAsksNothingOfTheSource(t *testing.T) {
	w := onDuckDB(t)
	counted := &countingEngine{Engine: w.source}
	w.SetSources(map[string]service.Source{"default": {Engine: counted, Weights: costing.DefaultWeights()}})
	var pairs []string
	for n := range 200 {
		if n < 20 || !testing.Short() {
			pairs = append(pairs, fmt.Sprint("api", n), constant)
		}
	}
	w.deploy(projectOf(pairs[:4]...)) // some have rows, and the others have none yet
	r := projectOf(pairs...)
	r.Run = new(false)
	w.deploy(r)

	before := counted.calls.Load()
	r.Rebuild, r.Prune, r.Check, r.Run = new(true), true, true, nil
	_, got := w.planned(boss, r)
	same(w, "unchanged steps", strings.Count(got, " unchanged"), len(pairs)/2)
	same(w, "calls of the source", counted.calls.Load()-before, 0)

	w.planned(boss, projectOf("api0", constant+" | description: new"))
	if counted.calls.Load() == before {
		t.Error("a changed definition was not checked on the source")
	}
}

func TestARenameGoesThroughAWholeChainAtOneMoment(t *testing.T) {
	onBothEngines(t, func(w *world) {
		project := func(a, b string) api.ProjectRequest {
			r := projectOf(
				"total", fmt.Sprintf(`backfill_sql: SELECT %s + %s AS total_%[1]s FROM {{ ref "middle" }}, {{ ref "second" }}`, a, b),
				"middle", `backfill_sql: SELECT * FROM {{ ref "first" }}`,
				"first", "policy: full | backfill_sql: SELECT length('"+a+"') AS "+a,
				"second", "policy: full | backfill_sql: SELECT length('"+b+"') AS "+b)
			r.Rebuild = new(true)
			return r
		}
		w.deploy(project("a", "b"))
		w.wantRows("total?select=total_a", "2")

		plan, got := w.planned(boss, project("aa", "stalls"))
		same(w, "the plan", got, "first rebuild, middle unchanged, second rebuild, total rebuild")
		same(w, "descendants", strings.Join(plan.Data[0].Descendants, " "), "middle total")

		stalled, resume := w.stall("stalls")
		applied, err := w.Apply(w.Context(), boss, project("aa", "stalls"))
		w.ok(err)
		<-stalled // the first parent is staged, and the second is still being read
		w.wantRows("first?select=a", "1")
		w.wantRows("total?select=total_a", "2")
		resume()
		w.succeeded(*applied.Data[0].API.ActiveRun)
		w.wantRows("middle?select=aa", "2")
		w.wantRows("total?select=total_aa", "8")

		// Left to a later refresh, the chain is the same.
		later := project("aaa", "bbb")
		later.Run = new(false)
		w.deploy(later)
		w.refresh("second", "")
		w.wantRows("total?select=total_aaa", "6")
	})
}

func TestAPlanListsEveryRefusalAndAnApplyChangesNothing(t *testing.T) {
	w := onDuckDB(t)
	const child = `backfill_sql: SELECT n FROM {{ ref "%s" }}`
	w.deploy(projectOf("kept", constant, "meaning", constant, "pruned", constant, "renamed", constant))
	w.put("on_pruned", fmt.Sprintf(child, "pruned"))
	w.put("on_renamed", fmt.Sprintf(child, "renamed"))
	r := projectOf("kept", constant+" | description: new", "bad", "policy: full | backfill_sql: SELECT nope", "on_bad", fmt.Sprintf(child, "bad"),
		"orphan", fmt.Sprintf(child, "missing"), "on_orphan", fmt.Sprintf(child, "orphan"),
		"meaning", constant+"2", "renamed", constant+"2")
	r.Prune, r.Definitions[6].Rebuild = true, new(true)
	plan, got := w.planned(boss, r)
	same(w, "the plan", got, "kept update, bad create sql_error, on_bad create, orphan create invalid_definition, on_orphan create, "+
		"meaning rebuild rebuild_required, renamed rebuild has_dependents, pruned delete has_dependents")
	same(w, "refused", plan.Meta.Refused, true)
	_, err := w.Apply(w.Context(), boss, r)
	w.refused(err, fault.InvalidDefinition, "missing")
	same(w, "the API at fault", fault.From(err).Details.API, "orphan")
	same(w, "the revision", w.get("kept").Revision, 1)
}

func TestAProjectHoldsToRightsAndTellsNothingOfWhatIsHidden(t *testing.T) {
	w, editor := onDuckDB(t), auth.Caller{Name: "etl", Role: api.Editor}
	const secret = "sensitivity: restricted | policy: full | backfill_sql: SELECT 'classified' AS n"
	w.deploy(projectOf("hidden", secret, "theirs", constant))
	_, err := w.Apply(w.Context(), editor, projectOf("mine", constant))
	w.ok(err)
	w.wait(w.history("mine")[0])
	w.put("hidden_child", `sensitivity: restricted | backfill_sql: SELECT n FROM {{ ref "mine" }}`)

	r := projectOf("mine", constant+" | description: new")
	r.Prune = true
	plan, got := w.planned(editor, r)
	same(w, "the plan", got, "mine update, theirs delete forbidden")
	if text, _ := json.Marshal(plan); strings.Contains(string(text), "hidden") {
		t.Errorf("the plan names an API that the editor may not read: %s", text)
	}
	_, err = w.Apply(w.Context(), editor, r)
	w.refused(err, fault.Forbidden, "theirs")

	for _, guess := range []string{secret, constant} {
		plan, got = w.planned(editor, projectOf("hidden", guess))
		same(w, "the plan", got, "hidden update forbidden")
		if text, _ := json.Marshal(plan); strings.Contains(string(text), "classified") {
			t.Errorf("the plan shows a definition that the editor may not read: %s", text)
		}
	}
	// Only the mark would change, and that too needs the owner.
	r = projectOf("theirs", constant)
	r.Project = "other"
	_, err = w.Apply(w.Context(), editor, r)
	w.refused(err, fault.Forbidden)
	plan = w.deploy(r)
	w.wantWarnings(plan.Data[0].Warnings, "project_changed")
	w.put("theirs", constant+" | description: a PUT keeps the mark")
	w.restart()
	same(w, "the project", w.get("theirs").Project, "other")
}

func TestAnApplyDeletesOnlyWhatItsPlanListed(t *testing.T) {
	w := onDuckDB(t)
	w.deploy(projectOf("a", constant, "b", constant))
	r := projectOf("a", constant)
	r.Prune = true
	plan, _ := w.planned(boss, r)
	w.deploy(projectOf("added_meanwhile", constant))
	r.IfMatch = plan.Meta.ETag
	_, err := w.Apply(w.Context(), boss, r)
	w.refused(err, fault.DefinitionChanged)
	w.get("b")
}

func TestAnApplyWaitsOnlyForRunsOfWhatChanges(t *testing.T) {
	w := onDuckDB(t)
	const busy = "policy: full | backfill_sql: SELECT 1 AS stalls"
	w.deploy(projectOf("busy", busy))
	stalled, resume := w.stall("stalls")
	run := w.start("busy", api.RunRequest{})
	<-stalled
	w.deploy(projectOf("busy", busy, "other", constant))

	applied := make(chan error)
	go func() {
		for { // as a client does
			if _, err := w.Apply(w.Context(), boss, projectOf("busy", busy+" | description: new")); !fault.Is(err, fault.RunInProgress) {
				applied <- err
				return
			}
		}
	}()
	same(w, "the revision during the run", w.get("busy").Revision, 1)
	resume()
	w.ok(<-applied)
	w.succeeded(run)
	same(w, "the description", w.get("busy").Description, "new")
}

func TestAPlanRefusesToPruneAnAPIThatANewDefinitionRefs(t *testing.T) {
	w := onDuckDB(t)
	w.deploy(projectOf("old", "policy: full | backfill_sql: SELECT 1 AS id"))
	r := projectOf("new", `backfill_sql: SELECT * FROM {{ ref "old" }}`)
	r.Prune = true
	_, steps := w.planned(boss, r)
	same(w, "the plan", steps, "new create, old delete has_dependents")
}
