package config

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"tideline/costing"
	"tideline/internal/engine/trino"
	"tideline/internal/fault"
	"tideline/internal/names"
)

// DefaultSource is the source of a definition that names none.
const DefaultSource = names.DefaultSource

// Kind is the engine of a source, and the scheme of its URL.
type Kind string

// The kinds of source.
const (
	Trino  Kind = "trino"
	DuckDB Kind = "duckdb"
)

// Source is a warehouse that definitions can name. Start from NewSource.
type Source struct {
	URL        string
	Weights    costing.Weights
	MaxQueries int      // at once; 0 leaves it to the service
	Editors    []string // the only editors that may use it, if any are named

	Trino trino.Config // all but its URL

	MemoryLimit Size // for each DuckDB query
	Threads     int
}

// NewSource is the source at url, with the default weights.
func NewSource(url string) Source { return Source{URL: url, Weights: costing.DefaultWeights()} }

// Kind is the engine that the URL names, or "" if it names none.
func (s Source) Kind() Kind {
	for _, kind := range []Kind{Trino, DuckDB} {
		if strings.HasPrefix(s.URL, string(kind)+":") {
			return kind
		}
	}
	return ""
}

// Path is the folder or file of a DuckDB source. People also write duckdb:///path.
func (s Source) Path() string {
	return strings.TrimPrefix(strings.TrimPrefix(s.URL, string(DuckDB)+":"), "//")
}

// mapKeys are the settings of a source that are maps, and so not in keys.
func (s *Source) mapKeys() map[string]*map[string]string {
	t := &s.Trino
	return map[string]*map[string]string{
		"session": &t.Session, "roles": &t.Roles, "extra_credentials": &t.ExtraCredentials,
		"headers": &t.Headers, "oauth_params": &t.OAuth.Params,
	}
}

// keys are a source's settings in the config file. They are no command's flags,
// but are parsed as flags are.
func (s *Source) keys() *pflag.FlagSet {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.StringVar(&s.URL, "url", s.URL, "")
	f.IntVar(&s.MaxQueries, "max-queries", s.MaxQueries, "")
	f.StringSliceVar(&s.Editors, "editors", s.Editors, "")
	f.Float64Var(&s.Weights.Bytes, "cu-per-byte", s.Weights.Bytes, "")
	f.Float64Var(&s.Weights.Rows, "cu-per-row", s.Weights.Rows, "")
	f.Float64Var(&s.Weights.CPU, "cu-per-cpu-ms", s.Weights.CPU, "")
	f.Float64Var(&s.Weights.Price, "price-per-million-cu", s.Weights.Price, "")
	f.StringVar(&s.Weights.Currency, "currency", s.Weights.Currency, "")
	f.Var(&s.MemoryLimit, "memory-limit", "")
	f.IntVar(&s.Threads, "threads", s.Threads, "")
	t := &s.Trino
	f.StringVar(&t.Password, "password", t.Password, "")
	f.StringVar(&t.AccessToken, "access-token", t.AccessToken, "")
	f.StringVar(&t.AccessTokenFile, "access-token-file", t.AccessTokenFile, "")
	f.StringVar(&t.OAuth.TokenURL, "oauth-token-url", t.OAuth.TokenURL, "")
	f.StringVar(&t.OAuth.ClientID, "oauth-client-id", t.OAuth.ClientID, "")
	f.StringVar(&t.OAuth.ClientSecret, "oauth-client-secret", t.OAuth.ClientSecret, "")
	f.StringSliceVar(&t.OAuth.Scopes, "oauth-scopes", t.OAuth.Scopes, "")
	f.StringSliceVar(&t.ClientTags, "client-tags", t.ClientTags, "")
	f.StringVar(&t.PathPrefix, "path-prefix", t.PathPrefix, "")
	f.BoolVar(&t.TLS, "tls", t.TLS, "")
	f.StringVar(&t.CAFile, "ca-file", t.CAFile, "")
	f.StringVar(&t.CertFile, "cert-file", t.CertFile, "")
	f.StringVar(&t.KeyFile, "key-file", t.KeyFile, "")
	f.StringVar(&t.ServerName, "server-name", t.ServerName, "")
	f.StringVar(&t.Proxy, "proxy", t.Proxy, "")
	f.DurationVar(&t.StallTimeout, "stall-timeout", t.StallTimeout, "")
	return f
}

var (
	sourceName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,62}$`)
	// nextSource finds a comma that begins another NAME=URL, since a path may hold commas too.
	nextSource = regexp.MustCompile(`\s*[,\s]\s*([\w-]+=(?:trino|duckdb):)`)
)

const sourceForms = "Write it as trino://user@host:8080/catalog/schema, duckdb:FOLDER or duckdb:FILE.duckdb."

// source is the named source as it stands so far.
func (c *Config) source(name string) Source {
	if c.Sources == nil {
		c.Sources = map[string]Source{}
	}
	if s, ok := c.Sources[name]; ok {
		return s
	}
	return NewSource("")
}

// addSources takes items of the form NAME=URL, or a bare URL for the default
// source. A source that is already known keeps its other settings.
func (c *Config) addSources(items []string) *fault.Error {
	seen := map[string]bool{}
	for _, item := range items {
		name, url, named := strings.Cut(strings.TrimSpace(item), "=")
		if !named || strings.ContainsAny(name, ":/") {
			name, url = DefaultSource, strings.TrimSpace(item)
		}
		if seen[name] {
			return invalid("the source %q is given twice", name).WithHint("Give each source its own name, as NAME=URL.")
		}
		seen[name] = true
		s := c.source(name)
		s.URL = url
		c.Sources[name] = s
	}
	return nil
}

func splitSources(text string) []string {
	return strings.Split(nextSource.ReplaceAllString(text, "\x00$1"), "\x00")
}

func (c *Config) checkSources() error {
	for _, name := range slices.Sorted(maps.Keys(c.Sources)) {
		if !sourceName.MatchString(name) {
			return invalid("%q is no name for a source", name).
				WithHint("Begin with a letter, and use at most 63 letters, digits, _ and -.")
		}
		if err := c.Sources[name].check(); err != nil {
			return fault.From(err).Within("the source " + name)
		}
	}
	return nil
}

func (s Source) check() error {
	t := s.Trino
	forTrino := !reflect.ValueOf(t).IsZero()
	switch kind := s.Kind(); {
	case s.URL == "":
		return invalid("it has no url").WithHint(sourceForms)
	case kind == "":
		return invalid("its URL begins with neither trino:// nor duckdb:").WithHint(sourceForms)
	case kind == DuckDB && s.Path() == "":
		return invalid("its URL names no folder or file").WithHint(sourceForms)
	case kind == DuckDB && forTrino:
		return invalid("it is DuckDB, but has settings for a connection to Trino").
			WithHint("Remove its settings for signing in, TLS, a proxy, headers and the session.")
	case kind == Trino && (s.MemoryLimit != 0 || s.Threads != 0):
		return invalid("it is Trino, but memory_limit and threads are for DuckDB").
			WithHint("Limit a Trino query under session, as with query_max_memory.")
	}
	w := s.Weights
	return notNegative(map[string]float64{
		"cu_per_byte": w.Bytes, "cu_per_row": w.Rows, "cu_per_cpu_ms": w.CPU, "price_per_million_cu": w.Price,
		"max_queries": float64(s.MaxQueries), "threads": float64(s.Threads), "stall_timeout": float64(t.StallTimeout),
	})
}
