package config

import (
	"net/url"

	"github.com/spf13/pflag"

	"tideline/internal/names"
)

func (c *Config) jwtFlags(f *pflag.FlagSet) {
	f.StringVar(&c.JWTSecret, "jwt-secret", c.JWTSecret, "accept customers' JWTs that are signed with this HS256 `secret`")
	f.StringVar(&c.JWKSURL, "jwt-jwks-url", c.JWKSURL, "accept customers' JWTs that are signed with an RS256 or ES256 key at this `URL`")
	f.StringVar(&c.JWTIssuer, "jwt-issuer", c.JWTIssuer, "the `iss` that a JWT must have")
	f.StringVar(&c.JWTAudience, "jwt-audience", c.JWTAudience, "the `aud` that a JWT must have")
	f.StringSliceVar(&c.JWTGrants, "jwt-grants", c.JWTGrants, "the only APIs and endpoints, by their `names`, that a JWT can reach (default those of general sensitivity)")
}

func (c *Config) checkJWT() error {
	u, err := url.Parse(c.JWKSURL)
	switch {
	case c.JWTSecret != "" && c.JWKSURL != "":
		return invalid("both jwt_secret and jwt_jwks_url are set").WithHint("Give one of them.")
	case c.JWTSecret == "" && c.JWKSURL == "" && (c.JWTIssuer != "" || c.JWTAudience != "" || len(c.JWTGrants) > 0):
		return invalid("jwt_issuer, jwt_audience and jwt_grants need a key to check JWTs with").WithHint("Set jwt_secret or jwt_jwks_url.")
	case c.JWKSURL != "" && (err != nil || !isWeb(u)):
		return invalid("jwt_jwks_url is not an http or https URL").WithHint("Write it as https://host/.well-known/jwks.json.")
	case c.JWKSURL != "" && (c.JWTIssuer == "" || c.JWTAudience == ""):
		return invalid("jwt_jwks_url needs both jwt_issuer and jwt_audience").
			WithHint("Set them to the iss and aud of your tokens. The same keys may sign tokens for other services.")
	}
	for _, name := range c.JWTGrants {
		if !names.IsAPI(name) {
			return invalid("jwt_grants: %.80q cannot be the name of an API or an endpoint", name).WithHint("List each by its whole name, in lower case.")
		}
	}
	return nil
}
