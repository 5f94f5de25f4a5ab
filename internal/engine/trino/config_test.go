package trino

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tideline/internal/fault"
)

func TestAURLNamesTheServerUserCatalogAndSchema(t *testing.T) {
	for _, c := range []struct {
		Config
		want string
	}{
		{Config{URL: "trino://host.invalid"}, "http://host.invalid:8080 tideline  "},
		{Config{URL: "TRINO://a@b.invalid@[::1]:9/Lake/"}, "http://[::1]:9 a@b.invalid lake "},
		{Config{URL: "trino://ann@host.invalid:443/lake/a%40b"}, "https://host.invalid:443 ann lake a@b"},
		{Config{URL: "trino://ann:pw@host.invalid:8443"}, "https://host.invalid:8443 ann  "},
		{Config{URL: "trino://host.invalid", AccessToken: "t"}, "https://host.invalid:443   "},
	} {
		a, err := c.address()
		if got := strings.Join([]string{a.origin.String(), a.user, a.catalog, a.schema}, " "); err != nil || got != c.want {
			t.Errorf("%s gave %q, %v", c.URL, got, err)
		}
	}
}

func TestABadConfigurationIsRefusedWithoutItsSecrets(t *testing.T) {
	const good = "trino://ann@host.invalid"
	for i, c := range []Config{
		{},
		{URL: "http://ann:s3cr3t@host.invalid"},
		{URL: "trino://ann:s3cr3t%@host.invalid"},
		{URL: "trino://ann:12/s3cr3t@host.invalid"},
		{URL: "trino://ann:12#s3cr3t@host.invalid"},
		{URL: "trino://ann:s3cr3t"},
		{URL: good + ":65536"},
		{URL: good + "?password=s3cr3t"},
		{URL: good + "/a/b/c"},
		{URL: "trino://host.invalid", Password: "s3cr3t"},
		{URL: good, Password: "s3cr3t", AccessToken: "s3cr3t"},
		{URL: good, AccessToken: "s3cr3t\nmore"},
		{URL: good, CAFile: "absent.pem"},
		{URL: good, CAFile: "config.go"},
		{URL: good, KeyFile: "config.go"},
		{URL: good, Proxy: "bob:s3cr3t@host.invalid:3128"},
		{URL: good, Proxy: "http://bob:s3cr3t%@host.invalid"},
		{URL: good, Session: map[string]string{"a=b": "s3cr3t"}},
		{URL: good, Session: map[string]string{"a": ""}},
		{URL: good, AccessToken: "s3cr3t", AccessTokenFile: "config.go"},
		{URL: good, AccessTokenFile: "absent"},
		{URL: good, AccessTokenFile: "config.go"},
		{URL: good, OAuth: OAuth{ClientSecret: "s3cr3t"}},
		{URL: good, OAuth: OAuth{TokenURL: "http://host.invalid", ClientID: "a", ClientSecret: "s3cr3t"}},
		{URL: good, ExtraCredentials: map[string]string{"a": "s3cr3t é"}},
		{URL: good, Roles: map[string]string{"a,b": "c"}},
		{URL: good, ClientTags: []string{"a,b"}},
		{URL: good, Headers: map[string]string{"authorization": "s3cr3t"}},
		{URL: good, Headers: map[string]string{"X-Key": "s3cr3t\r\nX-Other: 1"}},
		{URL: good, Headers: map[string]string{"X-Key: s3cr3t": ""}},
		{URL: good, PathPrefix: "https://host.invalid/trino"},
	} {
		_, err := Open(c)
		if !fault.Is(err, fault.BadRequest) || fault.From(err).Hint == "" || strings.Contains(fmt.Sprintf("%#v", err), "s3cr3t") {
			t.Errorf("case %d gave %v", i, err)
		}
	}
}

func TestTheEnvironmentsProxyIsUsedOnlyOnRequest(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://proxy.invalid:3128")
	t.Setenv("NO_PROXY", "other.invalid")
	for setting, want := range map[string]string{"": "<nil>", "environment": "http://proxy.invalid:3128"} {
		l := open(t, Config{URL: "trino://host.invalid", Proxy: setting}).client
		if got, err := l.transport.Proxy(&http.Request{URL: &l.origin}); err != nil || fmt.Sprint(got) != want {
			t.Errorf("with %q the proxy is %v, %v", setting, got, err)
		}
	}
}
