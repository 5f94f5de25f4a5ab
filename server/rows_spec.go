package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"tideline/internal/format"
	"tideline/internal/read"
	"tideline/internal/table"
)

func serveAPISpec(c *gin.Context, src *read.Source) error {
	body, err := json.MarshalIndent(specOf(src), "", "  ")
	if err != nil {
		return err
	}
	hash := fnv.New64a()
	hash.Write(body)
	etag := weakTag(hash.Sum64())
	if setCaching(c.Writer.Header(), src, etag, time.Now()); clientHas(c.Request, etag) {
		c.Status(http.StatusNotModified)
		return nil
	}
	sendBody(c, format.JSON, append(body, '\n'))
	return nil
}

// These types are the part of OpenAPI 3.0 that an API's own document uses.
type (
	specDocument struct {
		OpenAPI    string                `json:"openapi"`
		Info       specInfo              `json:"info"`
		Servers    []specServer          `json:"servers"`
		Security   []map[string][]string `json:"security"`
		Paths      map[string]specPath   `json:"paths"`
		Components specComponents        `json:"components"`
	}
	specInfo struct {
		Title       string `json:"title"`
		Description string `json:"description,omitempty"`
		Version     string `json:"version"`
	}
	specServer struct {
		URL string `json:"url"`
	}
	specComponents struct {
		Schemas         map[string]*specSchema `json:"schemas"`
		SecuritySchemes map[string]specScheme  `json:"securitySchemes"`
	}
	specScheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	specPath struct {
		Get specOperation `json:"get"`
	}
	specOperation struct {
		ID         string                  `json:"operationId"`
		Summary    string                  `json:"summary"`
		Parameters []specParameter         `json:"parameters"`
		Responses  map[string]specResponse `json:"responses"`
	}
	specParameter struct {
		Name        string      `json:"name"`
		In          string      `json:"in"`
		Required    bool        `json:"required,omitempty"`
		Description string      `json:"description"`
		Schema      *specSchema `json:"schema"`
	}
	specResponse struct {
		Description string               `json:"description"`
		Content     map[string]specMedia `json:"content,omitempty"`
	}
	specMedia struct {
		Schema *specSchema `json:"schema"`
	}
	specSchema struct {
		Ref         string         `json:"$ref,omitempty"`
		Type        string         `json:"type,omitempty"`
		Format      string         `json:"format,omitempty"`
		Description string         `json:"description,omitempty"`
		Nullable    bool           `json:"nullable,omitempty"`
		Enum        []string       `json:"enum,omitempty"`
		Minimum     int            `json:"minimum,omitempty"`
		Maximum     int            `json:"maximum,omitempty"`
		Default     int            `json:"default,omitempty"`
		AnyOf       []*specSchema  `json:"anyOf,omitempty"`
		Items       *specSchema    `json:"items,omitempty"`
		Required    []string       `json:"required,omitempty"`
		Properties  specProperties `json:"properties,omitempty"`
		Others      *specSchema    `json:"additionalProperties,omitempty"`
	}
	specProperty struct {
		name   string
		schema *specSchema
	}
	// specProperties is an object that keeps its order, so that generated types have the columns' order.
	specProperties []specProperty
)

func (ps specProperties) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(ps))
	for i, p := range ps {
		schema, err := json.Marshal(p.schema)
		if err != nil {
			return nil, err
		}
		members[i] = append(append(table.AppendJSONString(nil, []byte(p.name)), ':'), schema...)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

func specRef(name string) *specSchema { return &specSchema{Ref: "#/components/schemas/" + name} }

func specText(description string, choices ...string) *specSchema {
	return &specSchema{Type: "string", Description: description, Enum: choices}
}

// specObject makes an object that always has its first required properties.
func specObject(required int, properties ...specProperty) *specSchema {
	s := &specSchema{Type: "object", Properties: properties}
	for _, p := range properties[:required] {
		s.Required = append(s.Required, p.name)
	}
	return s
}

func specOf(src *read.Source) specDocument {
	d := specDocument{
		OpenAPI:  "3.0.3",
		Info:     specInfo{Title: src.API, Description: src.Description, Version: "1"},
		Servers:  []specServer{{URL: "/"}},
		Security: []map[string][]string{{"token": {}}},
		Paths:    pathsOf(src),
		Components: specComponents{
			Schemas:         schemasOf(src),
			SecuritySchemes: map[string]specScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
	if src.Public {
		d.Security = append(d.Security, map[string][]string{})
	}
	return d
}

func schemasOf(src *read.Source) map[string]*specSchema {
	row := &specSchema{Type: "object", Description: "A row has every column, unless select names some."}
	for i, c := range src.Columns() {
		s := valueSchema(c.Type, src.Style)
		s.Nullable = s.Nullable && !slices.Contains(src.Key(), i)
		row.Properties = append(row.Properties, specProperty{c.Name, s})
	}
	if len(src.Snapshots) > 0 && table.Find(src.Columns(), "_snapshot") < 0 {
		row.Properties = append(row.Properties, specProperty{"_snapshot", &specSchema{Type: "string", Format: "date-time", Description: "Only with snapshot=all."}})
	}
	number := &specSchema{Type: "integer", Format: "int64"}
	instant := &specSchema{Type: "string", Format: "date-time", Nullable: true}
	text := specText("")
	return map[string]*specSchema{
		"Row":    row,
		"Page":   specObject(2, specProperty{"data", &specSchema{Type: "array", Items: specRef("Row")}}, specProperty{"meta", specRef("Meta")}),
		"OneRow": specObject(2, specProperty{"data", specRef("Row")}, specProperty{"meta", specRef("Meta")}),
		"Column": specObject(2, specProperty{"name", text}, specProperty{"type", text}),
		"Meta": specObject(6, specProperties{
			{"columns", &specSchema{Type: "array", Items: specRef("Column")}},
			{"version", number}, {"refreshed_at", instant}, {"covered_through", instant},
			{"sensitivity", text}, {"stale", &specSchema{Type: "boolean"}},
			{"snapshot", number}, {"count", number},
			{"next", &specSchema{Type: "string", Nullable: true, Description: "The cursor of the next page; null on the last."}},
		}...),
		"Error": specObject(1, specProperty{"error", specObject(3, specProperties{
			{"code", text}, {"message", text}, {"hint", text}, {"details", &specSchema{Type: "object"}},
		}...)}),
	}
}

func valueSchema(t table.Type, style table.Style) *specSchema {
	s := &specSchema{Type: "string", Nullable: true}
	switch t.Kind {
	case table.Boolean:
		s.Type = "boolean"
	case table.Integer:
		if s.Type = "integer"; t.Bits == 0 {
			s.Format = "int64"
		}
	case table.Decimal:
		s.Description = "A decimal number, such as 12.50."
	case table.Double:
		s.Type, s.AnyOf = "", []*specSchema{{Type: "number", Format: "double", Nullable: true}, specText("", "NaN", "Infinity", "-Infinity")}
	case table.Binary:
		if s.Format = "byte"; style.Hex {
			s.Format, s.Description = "", "Hexadecimal, after 0x."
		}
	case table.UUID, table.Date:
		s.Format = string(t.Kind)
	case table.TimestampTZ:
		s.Format = "date-time"
	case table.Time, table.TimeTZ, table.Timestamp, table.Interval:
		s.Description = "An ISO 8601 " + string(t.Kind) + "."
	case table.JSON, table.Unknown:
		s.Type = ""
	case table.Array:
		s.Type, s.Items = "array", valueSchema(t.Part(0), style)
	case table.Map:
		s.Type, s.Others = "object", valueSchema(t.Part(1), style)
	case table.Struct:
		if !t.Keyed() {
			s.Type, s.Items = "array", &specSchema{Nullable: true}
			break
		}
		s.Type = "object"
		for _, f := range t.Fields {
			s.Properties = append(s.Properties, specProperty{f.Name, valueSchema(f.Type, style)})
		}
	}
	return s
}

var notInIdentifier = regexp.MustCompile(`\W`)

func pathsOf(src *read.Source) map[string]specPath {
	query := func(name, description string, s *specSchema) specParameter {
		return specParameter{Name: name, In: "query", Description: description, Schema: s}
	}
	text, truth := specText(""), &specSchema{Type: "boolean"}
	common := []specParameter{
		query("select", "The columns to give, separated by commas.", text),
		query("snapshot", "A snapshot's id, a date, or all.", text),
		query("ints", "With string, integers come as strings, and not as the schema has them.", specText("", "number", "string")),
		query("_raw", "In CSV, put no apostrophe before text that looks like a formula.", truth),
	}
	many := []specParameter{query("order", "Columns separated by commas, each perhaps with .desc.", text)}
	for _, c := range src.Columns() {
		many = append(many, query(read.FilterParameter(c.Name),
			"Filters on this "+string(c.Type.Kind)+" column: eq.V, neq.V, gt.V, gte.V, lt.V, lte.V, in.(V,V), like.V* or is.null, perhaps after not.",
			&specSchema{Type: "array", Items: text}))
	}
	pageFormat := query("format", "By default, json.", specText("", "json", "csv", "ndjson"))
	page := slices.Concat(many, common, []specParameter{
		query("limit", "The most rows in the page.", &specSchema{Type: "integer", Minimum: 1, Maximum: read.MaxLimit, Default: read.DefaultLimit}),
		query("cursor", "meta.next of the page before.", text),
		query("count", "Adds meta.count.", truth),
		pageFormat,
	})
	export := slices.Concat(many, common, []specParameter{
		query("limit", "The most rows; by default, all.", &specSchema{Type: "integer", Minimum: 1}),
		query("format", "By default, csv.", specText("", "csv", "ndjson", "parquet")),
	})

	base := "/v1/apis/" + src.API
	rowPath, row := base+"/rows", append(slices.Clone(common), pageFormat)
	for i, at := range src.Key() {
		c := src.Columns()[at]
		name := notInIdentifier.ReplaceAllString(c.Name, "_")
		for name == "" || slices.ContainsFunc(row, func(p specParameter) bool { return p.Name == name }) {
			name += "_" + strconv.Itoa(i+1)
		}
		s := valueSchema(c.Type, src.Style)
		if s.Nullable = false; s.Type == "" || len(c.Type.Fields) > 0 {
			s = text
		}
		rowPath += "/{" + name + "}"
		row = slices.Insert(row, i, specParameter{Name: name, In: "path", Required: true, Description: "The row's " + c.Name + ".", Schema: s})
	}

	file := specMedia{&specSchema{Type: "string", Format: "binary"}}
	responses := func(first format.Format, body specMedia) map[string]specResponse {
		content := map[string]specMedia{}
		for f, media := range map[format.Format]specMedia{first: body, format.CSV: file, format.NDJSON: file} {
			mediaType, _, _ := strings.Cut(f.ContentType(), ";")
			content[mediaType] = media
		}
		return map[string]specResponse{
			"200":     {Description: "The rows.", Content: content},
			"304":     {Description: "The rows are those that If-None-Match names."},
			"default": {Description: "An error.", Content: map[string]specMedia{"application/json": {specRef("Error")}}},
		}
	}
	return map[string]specPath{
		base + "/rows":   {specOperation{"listRows", "A page of rows", page, responses(format.JSON, specMedia{specRef("Page")})}},
		rowPath:          {specOperation{"getRow", "One row, by its key", row, responses(format.JSON, specMedia{specRef("OneRow")})}},
		base + "/export": {specOperation{"exportRows", "All rows, as a file", export, responses(format.Parquet, file)}},
	}
}
