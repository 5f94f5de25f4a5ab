// Package lake tells what has changed in Iceberg and Delta tables on Trino. It
// reads their metadata tables and the plans of queries, all through
// engine.Look, and knows nothing of connections, definitions or periods.
package lake

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tideline/internal/engine"
	"tideline/internal/fault"
)

// state is what one look leaves for the next.
type state struct {
	SQL string `json:"sql"`
	// Plan is a hash of the plan of SQL. It changes with a view, a mask or the
	// identity of a column, none of which makes a snapshot.
	Plan       string                `json:"plan"`
	Connectors map[string]string     `json:"connectors"` // by catalog
	Tables     map[string]tableState `json:"tables"`
}

// watcher is one look.
type watcher struct {
	engine.Look
	scans map[string][]scan // by SQL, since several tables may ask about one query
}

// Changes implements engine.Watcher.
func Changes(ctx context.Context, look engine.Look) (engine.Changes, error) {
	w := &watcher{Look: look, scans: map[string][]scan{}}
	var was state
	if json.Unmarshal(look.Since, &was) != nil {
		was = state{}
	}
	plan, err := w.plan(ctx, look.SQL)
	if err != nil {
		return engine.Changes{}, err
	}
	now := state{SQL: look.SQL, Plan: plan.hash, Connectors: was.Connectors, Tables: map[string]tableState{}}
	staleReason := w.staleReason(ctx, was, plan)
	if staleReason != "" {
		was.Tables, now.Connectors = nil, nil
	}
	var changes engine.Changes
	for _, name := range plan.tables() {
		change := engine.TableChange{Table: name.String(), Method: engine.Ignored}
		if !look.Ignored(change.Table) {
			var next tableState
			change, next = w.table(ctx, &now, plan, name, was.Tables[change.Table])
			if next.Version != "" {
				now.Tables[change.Table] = next
			}
			if staleReason != "" && !change.Failed && change.Method != engine.NotWatched {
				change.Reason = staleReason
			}
		}
		changes.Tables = append(changes.Tables, change)
	}
	changes.State, err = json.Marshal(now)
	return changes, err
}

// staleReason says why the stored state does not describe the query as it is planned now; "" if it does.
func (w *watcher) staleReason(ctx context.Context, was state, plan *queryPlan) string {
	if was.SQL == "" {
		return ""
	}
	var err error
	if was.SQL != w.SQL { // the window has moved
		plan, err = w.plan(ctx, was.SQL)
	}
	if err != nil || plan.hash != was.Plan {
		return "the query's plan changed, as it does with a view, a column or the partitioning"
	}
	return ""
}

// table looks at one table. If that fails, the table keeps its old state.
func (w *watcher) table(ctx context.Context, now *state, plan *queryPlan, name tableName, was tableState) (engine.TableChange, tableState) {
	change, next := engine.TableChange{Method: engine.AsWhole}, was
	connector, err := w.connector(ctx, now, name.Catalog)
	switch {
	case err != nil:
	case strings.Contains(name.Table, "$"):
		change = engine.TableChange{Method: engine.NotWatched, Reason: "it is a metadata table"}
	case connector == "iceberg":
		t := &icebergTable{watcher: w, name: name, plan: plan}
		if change, next, err = t.changes(ctx, was); err == nil && plan.random {
			change.Changed, change.Reads, change.Reason = true, nil, "the query's result depends on chance"
		}
	case strings.HasPrefix(connector, "delta"):
		change, next, err = w.delta(ctx, name, was)
	default:
		change = engine.TableChange{Method: engine.NotWatched, Reason: "the " + connector + " connector does not say what has changed"}
	}
	if err != nil {
		change = engine.TableChange{Method: change.Method, Changed: true, Failed: true,
			Reason: "its metadata could not be read: " + fault.From(err).Message}
		next = was
	}
	change.Table = name.String()
	return change, next
}

func (w *watcher) connector(ctx context.Context, now *state, catalog string) (string, error) {
	if known := now.Connectors[catalog]; known != "" {
		return known, nil
	}
	result, err := w.Ask(ctx, "", "SELECT catalog_name, connector_name FROM system.metadata.catalogs")
	if err != nil {
		return "", err
	}
	now.Connectors = map[string]string{}
	for _, row := range result.Rows {
		now.Connectors[row[0]] = row[1]
	}
	if now.Connectors[catalog] == "" {
		return "", fmt.Errorf("system.metadata.catalogs does not list %s", catalog)
	}
	return now.Connectors[catalog], nil
}

// delta compares a Delta table's version. The time tells a table from an earlier one of its name.
func (w *watcher) delta(ctx context.Context, name tableName, was tableState) (engine.TableChange, tableState, error) {
	change := engine.TableChange{Method: engine.UnchangedOnly}
	result, err := w.Ask(ctx, "", `SELECT max(version), max("timestamp") FROM `+name.quoted("$history"))
	if err != nil {
		return change, was, err
	}
	if len(result.Rows) != 1 || result.Rows[0][0] == "" {
		return change, was, fmt.Errorf("%s$history is empty", name)
	}
	next := tableState{Version: strings.Join(result.Rows[0], " ")}
	change.Changed = next.Version != was.Version
	if change.Changed {
		change.Reason = "it is now at version " + result.Rows[0][0] + ", and Delta does not say which periods changed"
	}
	return change, next, nil
}

type tableName struct{ Catalog, Schema, Table string }

func (n tableName) String() string { return n.Catalog + "." + n.Schema + "." + n.Table }

// quoted names the table, or with a suffix such as $files one of its metadata tables.
func (n tableName) quoted(suffix string) string {
	return identifier(n.Catalog) + "." + identifier(n.Schema) + "." + identifier(n.Table+suffix)
}

func identifier(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func (p *queryPlan) tables() []tableName {
	names := map[tableName]bool{}
	for _, s := range p.scans {
		names[s.name()] = true
	}
	return slices.SortedFunc(maps.Keys(names), func(a, b tableName) int { return strings.Compare(a.String(), b.String()) })
}
