package service

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tideline/cache"
	"tideline/internal/api"
	"tideline/internal/auth"
	"tideline/internal/fault"
)

var tokenAdmin = auth.Caller{Name: "admin", Role: api.Admin}

func openForTokens(t *testing.T, config Config) *Service {
	t.Helper()
	s, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	s.SetAdminToken("the admin's secret")
	return s
}

func issue(t *testing.T, s *Service, r api.TokenRequest) string {
	t.Helper()
	token, err := s.CreateToken(tokenAdmin, r)
	if err != nil {
		t.Fatal(err)
	}
	return token.Secret
}

func TestATokenIsStoredHashedAndLastsUntilItIsRevoked(t *testing.T) {
	config := Config{DataDir: t.TempDir()}
	s := openForTokens(t, config)
	kept := issue(t, s, api.TokenRequest{Name: "app", Role: "Reader", APIs: []string{"b", "a", "b"}})
	revoked := issue(t, s, api.TokenRequest{Name: "ana@example.com", Role: api.Editor})
	if err := s.RevokeToken(tokenAdmin, "ana@example.com"); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if c, err := s.Authenticate(kept); err != nil || c.Name != "app" || c.Role != api.Reader || !slices.Equal(c.APIs, []string{"a", "b"}) {
			t.Errorf("%+v, %v", c, err)
		}
		for _, secret := range []string{revoked, "", kept[:len(kept)-1], kept + strings.Repeat("x", 200)} {
			if _, err := s.Authenticate(secret); !fault.Is(err, fault.Unauthorized) {
				t.Errorf("%q gave %v", secret, err)
			}
		}
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		s = openForTokens(t, config)
	}
	err := s.store.Scan(cache.Span{}, func(key string, value []byte) (bool, error) {
		if bytes.Contains(value, []byte(kept)) || bytes.Contains(value, []byte("the admin's secret")) {
			t.Errorf("the record %s holds a secret", key)
		}
		return true, nil
	})
	log, _, _ := s.AuditLog(tokenAdmin, api.Page{})
	if err != nil || len(log) != 3 || log[0].Action != "revoke_token" || log[2].Detail != "reader a b" || log[2].By != "admin" {
		t.Errorf("%+v, %v", log, err)
	}
}

func TestATokenExpiresAtItsMoment(t *testing.T) {
	var passed atomic.Int64
	start := time.Date(2026, 1, 31, 0, 0, 0, 0, time.UTC)
	s := openForTokens(t, Config{DataDir: t.TempDir(), Now: func() time.Time { return start.Add(time.Duration(passed.Load())) }})
	for _, r := range []api.TokenRequest{{Name: "in", ExpiresIn: "1d"}, {Name: "at", ExpiresAt: "2026-02-01"}} {
		passed.Store(0)
		r.Role = api.Reader
		secret := issue(t, s, r)
		passed.Store(int64(24*time.Hour - 1))
		if _, err := s.Authenticate(secret); err != nil {
			t.Errorf("%s, just before: %v", r.Name, err)
		}
		passed.Add(1)
		if _, err := s.Authenticate(secret); !fault.Is(err, fault.Unauthorized) || !strings.Contains(err.Error(), "expired") {
			t.Errorf("%s, at its moment: %v", r.Name, err)
		}
	}
}

func TestABadTokenRequestNamesItsField(t *testing.T) {
	s := openForTokens(t, Config{DataDir: t.TempDir()})
	issue(t, s, api.TokenRequest{Name: "taken", Role: api.Reader})
	for field, requests := range map[string][]api.TokenRequest{
		"name":       {{Role: api.Reader}, {Name: "a/b", Role: api.Reader}, {Name: "Admin", Role: api.Editor}, {Name: "taken", Role: api.Admin}},
		"role":       {{Name: "x"}, {Name: "x", Role: "owner"}},
		"apis":       {{Name: "x", Role: api.Admin, APIs: []string{"t"}}, {Name: "x", Role: api.Reader, APIs: []string{"*"}}},
		"expires_at": {{Name: "x", Role: api.Reader, ExpiresAt: "soon"}, {Name: "x", Role: api.Reader, ExpiresAt: "2001-01-01"}, {Name: "x", Role: api.Reader, ExpiresAt: "2999-01-01", ExpiresIn: "1d"}},
		"expires_in": {{Name: "x", Role: api.Reader, ExpiresIn: "30"}, {Name: "x", Role: api.Reader, ExpiresIn: "0"}, {Name: "x", Role: api.Reader, ExpiresIn: "9000y"}},
	} {
		for _, r := range requests {
			if _, err := s.CreateToken(tokenAdmin, r); !fault.Is(err, fault.BadRequest) || fault.From(err).Details.Field != field {
				t.Errorf("%+v gave %v", r, err)
			}
		}
	}
	if tokens, _ := s.Tokens(tokenAdmin); len(tokens) != 1 || tokens[0].Role != api.Reader {
		t.Errorf("the tokens are %+v", tokens)
	}
	for name, want := range map[string]fault.Code{"admin": fault.BadRequest, "absent": fault.NotFound} {
		if err := s.RevokeToken(tokenAdmin, name); !fault.Is(err, want) {
			t.Errorf("revoking %s gave %v", name, err)
		}
	}
}

func TestAuthenticatingAllocatesNothing(t *testing.T) {
	s := openForTokens(t, Config{DataDir: t.TempDir()})
	secret := issue(t, s, api.TokenRequest{Name: "app", Role: api.Reader, APIs: []string{"t"}, ExpiresIn: "1y"})
	if n := testing.AllocsPerRun(1000, func() {
		if _, err := s.Authenticate(secret); err != nil {
			t.Error(err)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
