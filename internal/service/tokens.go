package service

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"tideline/cache"
	"tideline/internal/fault"
	"tideline/internal/names"
	"tideline/internal/period"
)

const (
	tokenPrefix = "token/"
	// adminName is the name of the token that the server is started with.
	adminName = "admin"
)

// A secret has 130 random bits, so a fast hash with no salt hides it as well as a slow one would.
type tokenHash [sha256.Size]byte

func hashOf(secret string) tokenHash {
	var buffer [128]byte // keeps the copy off the heap
	return sha256.Sum256(append(buffer[:0], secret...))
}

type storedToken struct {
	Token
	SHA256 string `json:"sha256"`
}

// tokenSet is read without a lock: a change, made under Service.mu, swaps in a copy.
type tokenSet struct {
	current atomic.Pointer[map[tokenHash]*Token]
}

func (t *tokenSet) all() map[tokenHash]*Token {
	if tokens := t.current.Load(); tokens != nil {
		return *tokens
	}
	return nil
}

func (t *tokenSet) has(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(t.all())), func(token *Token) bool { return token.Name == name })
}

// replace drops the token with that name, and adds others.
func (t *tokenSet) replace(name string, added map[tokenHash]*Token) {
	next := map[tokenHash]*Token{}
	maps.Copy(next, t.all())
	maps.DeleteFunc(next, func(_ tokenHash, token *Token) bool { return token.Name == name })
	maps.Copy(next, added)
	t.current.Store(&next)
}

func (s *Service) loadTokens() error {
	tokens := map[tokenHash]*Token{}
	err := scan(s.store, cache.Span{Prefix: tokenPrefix}, func(stored *storedToken) bool {
		if hash, err := hex.DecodeString(stored.SHA256); err == nil && len(hash) == sha256.Size {
			tokens[tokenHash(hash)] = &stored.Token
		}
		return true
	})
	s.tokens.current.Store(&tokens)
	return err
}

// SetAdminToken sets the secret of the token named admin, which is not stored.
func (s *Service) SetAdminToken(secret string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens.replace(adminName, map[tokenHash]*Token{hashOf(secret): {Name: adminName, Role: Admin}})
}

var errUnknownToken = fault.New(fault.Unauthorized, "the token is not one of this server's, or has been revoked").
	WithHint("Check that it was copied whole, or ask an admin for a new one.")

// Authenticate gives the holder of a token. It is on the path of every read, so
// it takes no lock, reads no storage and allocates nothing.
func (s *Service) Authenticate(secret string) (Caller, error) {
	token := s.tokens.all()[hashOf(secret)]
	switch {
	case token == nil || secret == "":
		return Caller{}, errUnknownToken
	case token.ExpiresAt != nil && !s.config.Now().Before(*token.ExpiresAt):
		return Caller{}, fault.New(fault.Unauthorized, "the token %q expired at %s", token.Name, token.ExpiresAt.Format(time.RFC3339)).
			WithHint("Ask an admin for a new one.")
	}
	return Caller{Name: token.Name, Role: token.Role, APIs: token.APIs}, nil
}

var tokenName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,62}$`)

func badToken(field, format string, args ...any) *fault.Error {
	return fault.New(fault.BadRequest, format, args...).WithField(field)
}

func parseToken(r TokenRequest, now time.Time) (Token, error) {
	token := Token{Name: r.Name, Role: Role(strings.ToLower(string(r.Role))), CreatedAt: now}
	token.APIs = append([]string{}, slices.Compact(slices.Sorted(slices.Values(r.APIs)))...)
	switch {
	case !tokenName.MatchString(r.Name):
		return token, badToken("name", "%.80q is no name for a token", r.Name).
			WithHint("Use 1 to 63 letters, digits and any of _ . @ -, beginning with a letter or a digit.")
	case strings.EqualFold(r.Name, adminName):
		return token, badToken("name", "the name admin belongs to the token that the server is started with").WithHint("Choose another name.")
	case !slices.Contains(roles, token.Role):
		return token, badToken("role", "%.80q is not a role", r.Role).
			WithHint("%s", fault.Suggest(string(r.Role), []string{string(Admin), string(Editor), string(Reader)}))
	case token.Role == Admin && len(token.APIs) > 0:
		return token, badToken("apis", "an admin cannot be limited to some APIs").WithHint("Leave apis out, or use the role reader.")
	}
	for _, name := range token.APIs {
		// A grant may name an API that is not registered yet, but not one that never could be.
		if !names.IsAPI(name) {
			return token, badToken("apis", "%.80q cannot be the name of an API", name).WithHint("List each API by its whole name, in lower case.")
		}
	}
	var err error
	token.ExpiresAt, err = expiry(r, now)
	return token, err
}

func expiry(r TokenRequest, now time.Time) (*time.Time, error) {
	const lastYear = 9999 // of RFC 3339
	field, at := "expires_at", time.Time{}
	switch {
	case r.ExpiresAt != "" && r.ExpiresIn != "":
		return nil, badToken(field, "both expires_at and expires_in are given").WithHint("Give one of them.")
	case r.ExpiresAt != "":
		var err error
		if at, err = period.ParseTime(r.ExpiresAt, time.UTC); err != nil {
			return nil, badToken(field, "expires_at is %.80q, which is not a time", r.ExpiresAt).
				WithHint("Write a date such as 2027-01-31, or a time such as 2027-01-31T08:00:00Z.")
		}
	case r.ExpiresIn != "":
		field = "expires_in"
		life, err := period.ParseDuration(r.ExpiresIn)
		if err != nil {
			return nil, badToken(field, "expires_in is %.80q, which is not a duration", r.ExpiresIn).WithHint("Write one such as 12h, 30d or 1y.")
		}
		at = life.After(now)
	default:
		return nil, nil
	}
	if !at.After(now) || at.UTC().Year() > lastYear {
		return nil, badToken(field, "%s is %.80q, which is not in the future or is too far off", field, cmp.Or(r.ExpiresAt, r.ExpiresIn)).
			WithHint("Leave it out for a token that never expires.")
	}
	return orNil(at), nil
}

// CreateToken makes a token. Only the hash of its secret is kept.
func (s *Service) CreateToken(c Caller, r TokenRequest) (IssuedToken, error) {
	if err := need(c, Admin); err != nil {
		return IssuedToken{}, err
	}
	token, err := parseToken(r, s.now())
	if err != nil {
		return IssuedToken{}, err
	}
	token.CreatedBy = c.Name
	secret := "tl_" + strings.ToLower(rand.Text())
	hash := hashOf(secret)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tokens.has(token.Name) {
		return IssuedToken{}, badToken("name", "there is already a token named %q", token.Name).
			WithHint("Choose another name, or revoke that token first; a new one of the same name owns the same APIs.")
	}
	err = s.commit(func(tx *cache.Tx) error {
		if err := put(tx, tokenPrefix+token.Name, storedToken{Token: token, SHA256: hex.EncodeToString(hash[:])}); err != nil {
			return err
		}
		return s.audit(tx, c, "create_token", token.Name, strings.Join(append([]string{string(token.Role)}, token.APIs...), " "))
	})
	if err != nil {
		return IssuedToken{}, err
	}
	s.tokens.replace(token.Name, map[tokenHash]*Token{hash: &token})
	return IssuedToken{Token: token, Secret: secret}, nil
}

// Tokens lists the named tokens, expired ones too, by name.
func (s *Service) Tokens(c Caller) ([]Token, error) {
	if err := need(c, Admin); err != nil {
		return nil, err
	}
	tokens := []Token{}
	for _, token := range s.tokens.all() {
		if token.Name != adminName {
			tokens = append(tokens, *token)
		}
	}
	slices.SortFunc(tokens, func(a, b Token) int { return strings.Compare(a.Name, b.Name) })
	return tokens, nil
}

// RevokeToken ends a token at once. The APIs that it owns stay, and keep refreshing.
func (s *Service) RevokeToken(c Caller, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	tokens, err := s.Tokens(c)
	switch {
	case err != nil:
		return err
	case name == adminName:
		return badToken("name", "the admin token cannot be revoked here").
			WithHint("Change TIDELINE_TOKEN, or delete admin-token in the data folder, and restart the server.")
	case !s.tokens.has(name):
		var known []string
		for _, token := range tokens {
			known = append(known, token.Name)
		}
		return fault.New(fault.NotFound, "there is no token named %.80q", name).WithHint("%s", fault.Suggest(name, known))
	}
	err = s.commit(func(tx *cache.Tx) error {
		tx.Delete(tokenPrefix + name)
		return s.audit(tx, c, "revoke_token", name, "")
	})
	if err == nil {
		s.tokens.replace(name, nil)
	}
	return err
}
