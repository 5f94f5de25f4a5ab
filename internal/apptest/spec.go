package apptest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"

	"tideline"
)

// Spec is openapi.yaml, loaded and found valid.
var Spec = sync.OnceValues(func() (*openapi3.T, error) {
	spec, err := openapi3.NewLoader().LoadFromData([]byte(tideline.OpenAPI))
	if err != nil {
		return nil, err
	}
	return spec, spec.Validate(context.Background())
})

// operation finds what the spec says of a request. A row's key may have several
// segments, which no OpenAPI router allows.
func operation(spec *openapi3.T, r *http.Request) *openapi3.Operation {
	typed := strings.Split(r.URL.EscapedPath(), "/")
	for path, item := range spec.Paths.Map() {
		wanted, segments := strings.Split(path, "/"), typed
		if strings.HasSuffix(path, "{key}") {
			segments = typed[:min(len(typed), len(wanted))]
		}
		if slices.EqualFunc(wanted, segments, func(w, s string) bool { return w == s || strings.HasPrefix(w, "{") }) {
			return item.GetOperation(r.Method)
		}
	}
	return nil
}

// checkAgainstSpec holds a reply to the spec, and also refuses a field that the
// spec does not name. The spec itself must not, since later releases add fields.
func checkAgainstSpec(r *http.Request, reply *Reply) error {
	spec, err := Spec()
	if err != nil {
		return err
	}
	op := operation(spec, r)
	var response *openapi3.ResponseRef
	switch isError := reply.Status >= http.StatusBadRequest; {
	case op == nil && (!isError || r.Method == http.MethodHead || !strings.HasPrefix(r.URL.Path, "/v1")):
		return nil // HEAD, a preflight or a page of the console
	case op == nil:
		response = spec.Components.Responses["Error"]
	case isError:
		response = cmp.Or(op.Responses.Status(reply.Status), op.Responses.Default())
	default:
		response = op.Responses.Status(reply.Status)
	}
	if response == nil {
		return fmt.Errorf("it has no status %d", reply.Status)
	}
	if len(response.Value.Content) == 0 && len(reply.Body) == 0 {
		return nil
	}
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type"))
	content := response.Value.Content[mediaType]
	if content == nil {
		return fmt.Errorf("it has no content of type %q", mediaType)
	}
	if mediaType != "application/json" || reply.Header.Get("Content-Encoding") != "" {
		return nil
	}
	var body any
	if err := json.Unmarshal(reply.Body, &body); err != nil {
		return err
	}
	schema := content.Schema.Value
	return cmp.Or(schema.VisitJSON(body, openapi3.VisitAsResponse(), openapi3.EnableFormatValidation()), checkNamed("", body, schema))
}

// checkNamed finds a field that an object's schema, if it lists any, leaves out.
func checkNamed(path string, value any, schema *openapi3.Schema) error {
	properties, items := openapi3.Schemas{}, schema.Items
	var gather func(*openapi3.Schema)
	gather = func(s *openapi3.Schema) {
		for name, property := range s.Properties {
			properties[name] = property
		}
		for _, part := range s.AllOf {
			gather(part.Value)
		}
	}
	gather(schema)
	switch v := value.(type) {
	case []any:
		for i := 0; items != nil && i < len(v); i++ {
			if err := checkNamed(path+"[]", v[i], items.Value); err != nil {
				return err
			}
		}
	case map[string]any:
		for name, field := range v {
			if len(properties) == 0 {
				break
			}
			if properties[name] == nil {
				return fmt.Errorf("it lacks the field %s.%s", path, name)
			}
			if err := checkNamed(path+"."+name, field, properties[name].Value); err != nil {
				return err
			}
		}
	}
	return nil
}
