package catalog

import (
	"strings"

	"tideline/internal/auth"
	"tideline/internal/records"
)

const tokenPrefix = "token/"

// TokenStore keeps tokens in the data folder, each change with its line in the audit log.
type TokenStore struct{ Catalog *Catalog }

// Tokens reads all the stored tokens.
func (s TokenStore) Tokens() (tokens []auth.Token, err error) {
	err = records.Each(s.Catalog.store, tokenPrefix, func(t *auth.Token) { tokens = append(tokens, *t) })
	return tokens, err
}

// SaveToken stores a new token.
func (s TokenStore) SaveToken(t auth.Token) error {
	return s.Catalog.Commit(func(tx *Tx) error {
		if err := records.Put(tx.Store, tokenPrefix+t.Name, t); err != nil {
			return err
		}
		rights := append([]string{string(t.Role)}, t.APIs...)
		for _, name := range t.Endpoints {
			rights = append(rights, "endpoint:"+name)
		}
		return tx.Audit(t.CreatedBy, "create_token", t.Name, strings.Join(rights, " "))
	})
}

// DeleteToken removes a token.
func (s TokenStore) DeleteToken(name, by string) error {
	return s.Catalog.Commit(func(tx *Tx) error {
		tx.Store.Delete(tokenPrefix + name)
		return tx.Audit(by, "revoke_token", name, "")
	})
}
