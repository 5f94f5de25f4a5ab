package queries

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"tideline/internal/fault"
	"tideline/internal/period"
	"tideline/internal/sqltext"
	"tideline/internal/table"
	"tideline/templates"
)

// EndpointKind is the value of kind in an endpoint's file.
const EndpointKind = "endpoint"

// Endpoint is what a user declared for a named query over cached APIs. The
// order of the fields is the order in a written file.
type Endpoint struct {
	Kind        string   `json:"kind" validate:"omitempty,oneof=endpoint"`
	Name        string   `json:"name,omitempty" validate:"omitempty,name"`
	Description string   `json:"description,omitempty"`
	Labels      []string `json:"labels,omitempty" validate:"max=50,dive,required,max=100"`
	Timezone    string   `json:"timezone,omitempty" validate:"omitempty,zone"`
	Binary      string   `json:"binary,omitempty" validate:"omitempty,oneof=base64 hex"`
	Access      string   `json:"access,omitempty" validate:"omitempty,oneof=token public"`
	Sensitivity string   `json:"sensitivity,omitempty" validate:"omitempty,oneof=general confidential restricted"`

	Params map[string]Param `json:"params,omitempty" validate:"max=100"`
	Vars   templates.Vars   `json:"vars,omitempty"`
	SQL    string           `json:"sql,omitempty" validate:"required"`
}

// IsEndpoint reports whether the document says "kind: endpoint".
func (doc *Document) IsEndpoint() bool {
	return strings.EqualFold(strings.TrimSpace(doc.Field("kind").Text), EndpointKind)
}

// ParseEndpoint is Parse for an endpoint. The document may leave out kind.
func ParseEndpoint(data []byte, name string) (Endpoint, error) {
	doc, err := ReadDocument(data)
	if err != nil {
		return Endpoint{}, err
	}
	return doc.Endpoint(name)
}

// Endpoint decodes the document, as ParseEndpoint does.
func (doc *Document) Endpoint(name string) (Endpoint, error) {
	if err := unknownEndpointField(doc.root); err != nil {
		return Endpoint{}, err
	}
	var e Endpoint
	lines := fieldLines{}
	if err := lines.decodeFields(doc.root, reflect.ValueOf(&e).Elem(), ""); err != nil {
		return Endpoint{}, err
	}
	e = e.normalised()
	if err := checkName(e.Name, name); err != nil {
		return Endpoint{}, lines.locate(err)
	}
	e.Name = cmp.Or(e.Name, name)
	if _, err := e.checkFields(); err != nil {
		return Endpoint{}, lines.locate(err)
	}
	return e, nil
}

// unknownEndpointField comes before decoding, whose hints are for an API's fields.
func unknownEndpointField(root *yaml.Node) *fault.Error {
	known := fieldNames(reflect.TypeFor[Endpoint]())
	for pair := range slices.Chunk(root.Content, 2) {
		field := fmt.Sprintf("%.70s", pair[0].Value)
		if slices.Contains(known, field) {
			continue
		}
		hint := fault.Suggest(field, known)
		switch {
		case field == "sql_file":
			hint = "Use tideline apply, or send the SQL: the server reads no files."
		case field == "query" || field == "backfill_sql":
			hint = "Write sql."
		case field == "parameters":
			hint = "Write params."
		case slices.Contains(fieldNames(reflect.TypeFor[Definition]()), field):
			hint = "That is a field of an API. An endpoint stores no rows: set it on the API that the endpoint refs."
		}
		return atLine(invalid("", hint, "an endpoint has no field %q", field).WithField(field), pair[0].Line)
	}
	return nil
}

// normalised gives each value its one spelling, by an API's rules.
func (e Endpoint) normalised() Endpoint {
	d := Definition{
		Name: e.Name, Timezone: e.Timezone, Binary: e.Binary, Access: e.Access, Sensitivity: e.Sensitivity, BackfillSQL: e.SQL,
	}.normalised()
	e.Name, e.Timezone, e.Binary, e.Access, e.Sensitivity, e.SQL = d.Name, d.Timezone, d.Binary, d.Access, d.Sensitivity, d.BackfillSQL
	e.Kind = cmp.Or(strings.ToLower(strings.TrimSpace(e.Kind)), EndpointKind)
	return e
}

// checkFields applies the rules that need no SQL, and returns the parameters in the order of their names.
func (e Endpoint) checkFields() ([]ParamSpec, *fault.Error) {
	if err := checkTags(e); err != nil {
		return nil, err
	}
	var params []ParamSpec
	for _, name := range slices.Sorted(maps.Keys(e.Params)) {
		p, err := compileParam(name, e.Params[name], e.zone())
		if err != nil {
			return nil, err
		}
		params = append(params, p)
	}
	if name := repeatedName(slices.Sorted(maps.Keys(e.Params))); name != "" {
		return nil, invalid("params."+name, "Rename one of them.", "two parameters differ only in letter case")
	}
	return params, nil
}

func (e Endpoint) zone() *time.Location {
	if zone, err := period.LoadZone(e.Timezone); err == nil {
		return zone
	}
	return time.UTC
}

// YAML gives a file that ParseEndpoint reads back as e.
func (e Endpoint) YAML() []byte { return writeYAML(e) }

// FieldText is Definition.FieldText for an endpoint.
func (e Endpoint) FieldText() map[string]string { return fieldText(e) }

// ChangedFields names, in alphabetical order, the fields in which e differs from old.
func (e Endpoint) ChangedFields(old Endpoint) []string { return changedFields(e, old) }

// EndpointSpec is an endpoint with its effective values. It is safe for concurrent use.
type EndpointSpec struct {
	Definition  Endpoint
	Name        string
	Zone        *time.Location
	Public      bool        // as declared; it holds only while the refs allow it
	Sensitivity Sensitivity // as declared, before that of its refs
	Params      []ParamSpec // in the order of their names
	Refs        []templates.Ref
	// Volatile says that the SQL reads the clock or draws random values, so its result cannot be kept.
	Volatile bool
	Warnings []fault.Warning

	sql   *SQL
	fixed string // the rendered SQL, unless the template reads the clock
}

// CompileEndpoint makes every check that needs no engine. Errors are
// invalid_definition, template_error or too_large.
func CompileEndpoint(e Endpoint) (*EndpointSpec, error) {
	e = e.normalised()
	if e.Name == "" {
		return nil, invalid("name", fieldHint("name"), "it is missing")
	}
	params, broken := e.checkFields()
	if broken != nil {
		return nil, broken
	}
	template, err := templates.ParseWithParams("sql", e.SQL)
	if err != nil {
		return nil, err
	}
	s := &EndpointSpec{
		Definition: e, Name: e.Name, Zone: e.zone(), Public: e.Access == "public",
		Sensitivity: Sensitivity(max(0, slices.Index(sensitivities, e.Sensitivity))), Params: params, Refs: template.Refs(),
		sql: &SQL{Field: "sql", template: template, params: templates.Params{Zone: e.zone(), Vars: e.Vars}},
	}
	if s.Public && s.Sensitivity > 0 {
		return nil, invalid("access", "Remove access: public, or lower sensitivity.", "a %s endpoint cannot be public", e.Sensitivity)
	}
	if err := s.matchParams(template.ParamNames()); err != nil {
		return nil, err
	}
	// Two moments that differ in every part show whether the text follows the clock.
	first, err := s.Render(time.Date(2026, time.January, 20, 15, 30, 0, 0, s.Zone))
	if err != nil {
		return nil, err
	}
	s.Volatile = sqltext.ReadsClock(first) || sqltext.DrawsRandom(first)
	if second, err := s.Render(time.Date(2031, time.August, 3, 4, 5, 6, 7e8, s.Zone)); err == nil && first == second {
		s.fixed = first
	}
	return s, nil
}

func (s *EndpointSpec) matchParams(used []string) error {
	declared := s.paramNames()
	for _, name := range used {
		if !slices.Contains(declared, name) {
			hint := fmt.Sprintf("Declare it under params, as in %s: {type: text}.", name)
			if fault.Nearest(name, declared) != "" {
				hint = fault.Suggest(name, declared)
			}
			return invalid("params."+name, hint, "the SQL uses this parameter, but it is not declared")
		}
	}
	for _, name := range declared {
		if !slices.Contains(used, name) {
			s.Warnings = append(s.Warnings, fault.Warn("unused_param",
				`The SQL never uses the parameter %s, so its value changes nothing. Write {{ param %[1]q }} in the SQL, or remove it.`, name))
		}
	}
	return nil
}

func (s *EndpointSpec) paramNames() []string {
	names := make([]string, len(s.Params))
	for i, p := range s.Params {
		names[i] = p.Name
	}
	return names
}

// Style says how values are written. Unless binary is set, bytes are in hex if those of a ref are.
func (s *EndpointSpec) Style(hexRef bool) table.Style {
	return table.Style{Hex: s.Definition.Binary == "hex" || s.Definition.Binary == "" && hexRef}
}

func (s *EndpointSpec) window(now time.Time) period.Range {
	return period.Range{End: period.Day.Next(now.In(s.Zone))}
}

// Render gives the SQL, with $name for each parameter.
func (s *EndpointSpec) Render(now time.Time) (string, error) {
	if s.fixed != "" {
		return s.fixed, nil
	}
	return s.sql.Render(s.window(now), now)
}

// SourceLine gives the line of the sql field that produced a place in what Render returns, or 0.
func (s *EndpointSpec) SourceLine(now time.Time, line, column int) int {
	return s.sql.SourceLine(s.window(now), now, line, column)
}
