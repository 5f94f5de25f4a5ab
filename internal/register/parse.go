package register

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"tideline/internal/api"
	"tideline/internal/fault"
	"tideline/internal/names"
	"tideline/queries"
)

// ParseProject compiles a request's definitions, and puts parents first. The caller fills in the rights.
func ParseProject(request api.ProjectRequest) (Project, error) {
	p := Project{Name: request.Project, Prune: request.Prune, Check: request.Check, IfMatch: request.IfMatch}
	switch {
	case p.Name != "" && !names.IsAPI(p.Name):
		return p, fault.New(fault.BadRequest, "%.70q cannot be a project's name", p.Name).WithField("project").
			WithHint("Write a lower-case letter, then up to 62 of a-z, 0-9, _ and -.")
	case p.Prune && p.Name == "":
		return p, fault.New(fault.BadRequest, "prune needs a project").WithField("project").
			WithHint("Name the project. Only what is marked as that project's is deleted.")
	case request.Definitions == nil: // and not merely empty, which with prune deletes the whole project
		return p, fault.New(fault.BadRequest, "the body has no definitions").WithField("definitions").
			WithHint(`Send {"definitions": [{"name": "orders", "definition": {…}}]}.`)
	}
	puts := map[string]Put{}
	var defs []queries.Definition
	for i, item := range request.Definitions {
		kind := api.KindAPI
		doc, err := readItem(item)
		if err == nil && doc.IsEndpoint() {
			kind, err = api.KindEndpoint, p.addEndpoint(doc, item.Name)
		} else if err == nil {
			var spec *queries.Spec
			if spec, err = compileAPI(doc, item.Name); err == nil {
				defs = append(defs, spec.Definition)
				puts[spec.Name] = Put{Spec: spec, IfNeeded: request.Rebuild,
					Options: api.PutOptions{Rebuild: item.Rebuild, NoRun: request.Run != nil && !*request.Run, Force: request.Force}}
			}
		}
		if err != nil {
			return p, about(kind, item.Name, err).Within(cmp.Or(fmt.Sprintf("%.70s", item.Name), fmt.Sprintf("definitions[%d]", i)))
		}
	}
	ordered, err := queries.Order(defs)
	for _, def := range ordered {
		p.Puts = append(p.Puts, puts[def.Name])
	}
	return p, err
}

// readItem reads a definition that is a JSON object, or a string with a file's text.
func readItem(item api.ProjectDefinition) (*queries.Document, error) {
	var text string
	if json.Unmarshal(item.Definition, &text) == nil {
		return queries.ReadDocument([]byte(text))
	}
	return queries.ReadDocument(item.Definition)
}

func (p *Project) addEndpoint(doc *queries.Document, name string) error {
	def, err := doc.Endpoint(name)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(p.EndpointSpecs, func(other *queries.EndpointSpec) bool { return other.Name == def.Name }) {
		return fault.New(fault.InvalidDefinition, "two endpoints are named %q", def.Name).WithField("name").WithHint("Give each a name of its own.")
	}
	spec, err := queries.CompileEndpoint(def)
	if err == nil {
		p.EndpointSpecs = append(p.EndpointSpecs, spec)
	}
	return err
}

func compileAPI(doc *queries.Document, name string) (*queries.Spec, error) {
	def, err := doc.Definition(name)
	if err != nil {
		return nil, err
	}
	return queries.Compile(def)
}
