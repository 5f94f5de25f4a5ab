package config

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"tideline/internal/engine/trino"
)

func TestTheSettingsForAGatewayReachTheEngine(t *testing.T) {
	c := mustLoad(t, `
sources:
  lake:
    url: trino://gateway
    path_prefix: /trino
    oauth_token_url: https://login/token
    oauth_client_id: tideline
    oauth_client_secret: ${SECRET}
    oauth_scopes: [trino, read]
    oauth_params: {audience: lake}
    roles: {system: analyst}
    client_tags: [etl, small]
    extra-credentials: {pg_password: "${SECRET}"}
    headers: {X-Trino-Routing-Group: etl}
  other: {url: "trino://other", access_token_file: /run/token}
`, variables{"SECRET": "007"})
	for name, want := range map[string]trino.Config{
		"lake": {
			PathPrefix: "/trino", Roles: variables{"system": "analyst"}, ClientTags: []string{"etl", "small"},
			ExtraCredentials: variables{"pg_password": "007"}, Headers: variables{"X-Trino-Routing-Group": "etl"},
			OAuth: trino.OAuth{
				TokenURL: "https://login/token", ClientID: "tideline", ClientSecret: "007",
				Scopes: []string{"trino", "read"}, Params: variables{"audience": "lake"},
			},
		},
		"other": {AccessTokenFile: "/run/token"},
	} {
		if diff := cmp.Diff(want, c.Sources[name].Trino); diff != "" {
			t.Error(diff)
		}
	}
}
