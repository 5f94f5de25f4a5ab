//go:build !cgo

package server_test

import (
	"strings"
	"testing"

	"tideline/internal/apptest"
	"tideline/internal/config"
)

func TestABuildWithoutCgoRefusesEndpointsByName(t *testing.T) {
	s := apptest.Start(t, func(c *config.Config) {
		c.Sources[config.DefaultSource] = config.NewSource("trino://host.invalid") // never asked
	})
	if got := s.Call("PUT /v1/endpoints/one", "sql: SELECT 1 AS n").Fault(); !strings.Contains(got.Message, "endpoints") || !strings.Contains(got.Hint, "CGO_ENABLED=1") {
		t.Errorf("got %+v", got)
	}
}
