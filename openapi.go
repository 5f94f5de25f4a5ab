// Package tideline holds the description of the HTTP API, and nothing else.
package tideline

import _ "embed" // for go:embed

// OpenAPI is openapi.yaml, as the server gives it at /openapi.yaml.
//
//go:embed openapi.yaml
var OpenAPI string
