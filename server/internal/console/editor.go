package console

import (
	"cmp"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"tideline/costing"
	"tideline/internal/api"
	"tideline/internal/fault"
	"tideline/internal/names"
	"tideline/internal/table"
	"tideline/queries"
)

// editorView is the form for a definition. All of its state travels in the form, so the server keeps none.
type editorView struct {
	Form    url.Values
	Editing string // the API's name; empty for a new one
	Action  string // the button that was pressed
	sources []choice

	Columns    []api.Column // of the last preview
	Preview    *grid
	Previewed  api.ResultMeta
	Comparison *costing.Comparison
	Zone       *time.Location
	YAML       string

	Problem *fault.Error
	// At is the control that shows Problem; if there is none, the step of Action does.
	At string
}

func (v *visit) newDefinition() error {
	sources, err := v.service.Sources(v.caller)
	if err != nil {
		return err
	}
	form := url.Values{modeField: {fullMode}, "lookback": {"3d"}}
	if len(sources) > 0 && !slices.ContainsFunc(sources, func(s api.SourceInfo) bool { return s.Name == names.DefaultSource }) {
		form.Set("source", sources[0].Name)
	}
	return v.renderEditor(&editorView{Form: form})
}

func (v *visit) editDefinition() error {
	api, err := v.service.Get(v.caller, v.name())
	if err != nil {
		return err
	}
	if !v.view(api).Mine {
		return fault.New(fault.Forbidden, "only the owner of %s, or an admin, may edit it", api.Name).
			WithHint("An editor can take it over on its Settings page.")
	}
	e := &editorView{Form: formOf(*api.Definition, api.Policy), Editing: api.Name, YAML: string(api.Definition.YAML())}
	e.Form.Set("revision", strconv.FormatUint(api.Revision, 10))
	e.Columns = api.Columns
	if len(api.Definition.PrimaryKey) == 0 && len(e.Columns) > 0 {
		e.Columns = e.Columns[1:] // the number that Tideline adds
	}
	return v.renderEditor(e)
}

// submitDefinition answers every failure with the form as it was typed, even the end of the session.
func (v *visit) submitDefinition() error {
	e := &editorView{Form: v.r.PostForm, Editing: v.name(), Action: v.typed("action")}
	for _, column := range e.Form["column"] {
		kind, name, _ := strings.Cut(column, " ")
		e.Columns = append(e.Columns, api.Column{Name: name, Type: table.Kind(kind)})
	}
	if e.Editing != "" {
		e.Form.Set("name", e.Editing)
	}
	if e.Action == "copy" {
		e.Form.Set(modeField, ownMode)
		e.Form.Set("incremental_sql", cmp.Or(strings.TrimSpace(v.typed("incremental_sql")), v.typed("backfill_sql")))
	}
	def, err := definitionOf(e.Form)
	if err == nil {
		e.YAML, e.Zone = string(def.YAML()), zoneOf(def.Timezone)
	}
	if _, refused := v.service.Sources(v.caller); refused != nil {
		err = refused
	}
	if err == nil {
		switch e.Action {
		case "preview":
			err = v.preview(e, def)
		case "render", "compare":
			err = v.compare(e, def)
		case "publish", "rebuild", "keep":
			if err = v.publish(e, def); err == nil {
				return nil
			}
		}
	}
	if fault.Is(err, fault.Unauthorized) {
		err = fault.New(fault.Unauthorized, "you are no longer signed in").WithHint("Sign in in another tab, then press the button again.")
	}
	if err != nil {
		v.report(err)
	}
	return v.renderEditor(e)
}

func (v *visit) preview(e *editorView, def queries.Definition) error {
	result, err := v.service.Preview(v.r.Context(), v.caller, def)
	if err != nil {
		return err
	}
	e.Columns, e.Previewed = result.Meta.Columns, result.Meta
	e.Preview, err = gridOf(result)
	return err
}

func (v *visit) compare(e *editorView, def queries.Definition) error {
	comparison, err := v.service.Compare(v.r.Context(), v.caller, def, api.CompareOptions{Estimate: e.Action == "render"})
	if err == nil {
		e.Comparison = &comparison
	}
	return err
}

func (v *visit) publish(e *editorView, def queries.Definition) error {
	if err := v.checkUnseen(e, strings.TrimSpace(def.Name)); err != nil {
		return err
	}
	options := api.PutOptions{Force: v.typed("force") != ""}
	if e.Action != "publish" {
		options.Rebuild = new(e.Action == "rebuild")
	}
	api, _, err := v.service.Put(v.r.Context(), v.caller, def, options)
	if err != nil {
		return err
	}
	// The page shows the warnings that are kept; the notice has those about this change alone.
	notice := "Published " + api.Name + "."
	stored, _ := v.service.Get(v.caller, api.Name)
	for _, w := range api.Warnings {
		if !slices.Contains(stored.Warnings, w) {
			notice += " " + w.Message
		}
	}
	return v.done(apiPath(api.Name), notice)
}

// checkUnseen keeps the form from replacing a definition that its user has not seen.
func (v *visit) checkUnseen(e *editorView, name string) error {
	current, err := v.service.Get(v.caller, name)
	revision := strconv.FormatUint(current.Revision, 10)
	switch {
	case err != nil: // Put says what is wrong, if anything is
	case e.Editing == "":
		return fault.New(fault.BadRequest, "there is already an API named %s", name).WithField("name").WithHint("Choose another name, or edit that API.")
	case revision != e.Form.Get("revision"):
		e.Form.Set("revision", revision)
		return fault.New(fault.BadRequest, "%s was changed after this form was opened, so nothing was published", name).
			WithHint("Its Settings page has the newer definition. Publish again to replace it with yours.")
	}
	return nil
}

func (v *visit) renderEditor(e *editorView) error {
	sources, _ := v.service.Sources(v.caller) // a caller who is refused still gets back what was typed
	e.sources = []choice{{Label: "None: the SQL refs other APIs"}}
	for _, s := range sources {
		if c := (choice{Value: s.Name, Label: s.Name + " (" + s.Kind + ")"}); s.Name != names.DefaultSource {
			e.sources = append(e.sources, c)
		} else {
			e.sources[0].Label = c.Label
		}
	}
	if e.Problem = v.problem; e.Problem != nil && e.Problem.Code != fault.RebuildRequired {
		e.At = e.controlOf(e.Problem.Details.Field)
	}
	title := "New API"
	if e.Editing != "" {
		title = "Edit " + e.Editing
	}
	return v.render("editor", page{Title: title, Body: e, ProblemShown: true})
}

// controlOf finds the visible control that holds a field of the definition.
func (e *editorView) controlOf(field string) string {
	field, _, _ = strings.Cut(field, ".")
	if _, own := textFields(&queries.Definition{}, e.Mode())[field]; own || field == otherField || field == "labels" || field == "primary_key" {
		return field
	}
	for f := range reflect.TypeFor[queries.Definition]().Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name == field && strings.Contains(e.Form.Get(otherField), field) {
			return otherField
		}
	}
	return ""
}

// Mode is how a refresh reads.
func (e *editorView) Mode() string { return e.Form.Get(modeField) }

// Step is the part of the page whose button was pressed.
func (e *editorView) Step() string {
	steps := map[string]string{"preview": "sql", "copy": "refresh", "render": "check", "compare": "check"}
	return cmp.Or(steps[e.Action], "publish")
}

// Control gives the control of a field.
func (e *editorView) Control(name, label, help string) control {
	c := control{Name: name, Label: label, Help: help, Value: e.Form.Get(name)}
	if e.At == name {
		// An engine's line counts within a field's SQL, which says nothing of the YAML around it.
		if c.Problem = e.Problem; e.Problem.Details.Field == name {
			c.Excerpt = excerpt(c.Value, e.Problem.Details.Line)
		}
	}
	switch name {
	case "source":
		c.Choices = choose(e.sources, c.Value)
	case "time_column":
		c.Choices = choose(append([]choice{{Label: "None"}}, e.timeColumns()...), c.Value)
	case "primary_key":
		c.Choices = e.keyColumns()
	default:
		if offered, ok := fixedChoices[name]; ok {
			c.Choices = offer(offered, c.Value)
		}
	}
	return c
}

// fixedChoices each begin with the default.
var fixedChoices = map[string][]choice{
	"grain":       {{Value: "day", Label: "Day"}, {Value: "hour", Label: "Hour"}, {Value: "week", Label: "Week"}, {Value: "month", Label: "Month"}, {Value: "year", Label: "Year"}},
	"access":      {{Value: "token", Label: "Needs a token"}, {Value: "public", Label: "Public"}},
	"sensitivity": {{Value: "general", Label: "General"}, {Value: "confidential", Label: "Confidential"}, {Value: "restricted", Label: "Restricted"}},
	"endorsement": {{Label: "None"}, {Value: "promoted", Label: "Promoted"}, {Value: "certified", Label: "Certified (by an admin)"}},
	"policy": {
		{Label: "Default"}, {Value: "merge", Label: "merge: upsert by key"},
		{Value: "replace_window", Label: "replace_window: delete too"}, {Value: "append", Label: "append: add once"},
	},
}

// offer leaves the default unsaid, unless the definition says it.
func offer(choices []choice, value string) []choice {
	if choices = slices.Clone(choices); choices[0].Value != value {
		choices[0].Value = ""
	}
	return choose(choices, value)
}

func (e *editorView) timeColumns() (choices []choice) {
	for _, kind := range []table.Kind{table.Date, table.Timestamp, table.TimestampTZ, table.Text, table.Integer, table.Unknown} {
		for _, c := range e.Columns {
			if c.Type == kind {
				choices = append(choices, choice{Value: c.Name, Label: c.Name + " (" + string(c.Type) + ")"})
			}
		}
	}
	return choices
}

// keyColumns lists the key first, in its order, since boxes are sent in the order in which they stand.
func (e *editorView) keyColumns() []choice {
	choices := choose(nil, e.Form["primary_key"]...)
	for _, c := range e.Columns {
		at := slices.IndexFunc(choices, func(key choice) bool { return strings.EqualFold(key.Value, c.Name) })
		if at < 0 {
			at, choices = len(choices), append(choices, choice{Value: c.Name, Label: c.Name})
		}
		choices[at].Note = string(c.Type)
	}
	return choices
}
