package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"tideline/internal/fault"
)

// Env reads an environment variable, as os.Getenv does. An empty one counts as unset.
type Env func(name string) string

const (
	defaultFile = "tideline.yaml"
	sourceFlag  = "source"
	sourcesKey  = "sources"
)

// Load fills in a server's settings that the parsed flags did not give, and checks them all.
func (c *Config) Load(given *pflag.FlagSet, env Env) error {
	if err := c.load(given, env, func(string) bool { return true }); err != nil {
		return err
	}
	for _, name := range []string{"TIDELINE_SOURCES", variable(sourceFlag)} {
		if text := env(name); text != "" {
			if err := c.addSources(splitSources(text)); err != nil {
				return err.Within(name)
			}
		}
	}
	if err := c.addSources(c.sourceFlags); err != nil {
		return err
	}
	if len(c.Sources) == 0 {
		c.Sources = map[string]Source{DefaultSource: NewSource("duckdb:files")}
	}
	return c.Check()
}

// LoadClient is Load for a command that runs no server. It reads only what finds
// one, so a client needs none of the secrets that a shared file refers to.
func (c *Config) LoadClient(given *pflag.FlagSet, env Env) error {
	return c.load(given, env, func(flag string) bool {
		return slices.Contains([]string{"data", "token", "server", "json", "listen", "tls-cert"}, flag)
	})
}

func (c *Config) load(given *pflag.FlagSet, env Env, wanted func(flag string) bool) error {
	flags := c.flags()
	settled := map[string]bool{"config": true}
	var failure *fault.Error
	flags.VisitAll(func(f *pflag.Flag) {
		text := env(variable(f.Name))
		switch {
		case f.Name == sourceFlag: // sources add up, each by its name
		case given.Changed(f.Name):
			settled[f.Name] = true
		case text != "" && (wanted(f.Name) || f.Name == "config"):
			settled[f.Name] = true
			if err := set(f, text); err != nil {
				failure = cmp.Or(failure, err.Within(variable(f.Name)))
			}
		}
	})
	if failure != nil {
		return failure
	}

	file, entries, err := readFile(c.File, env)
	if err != nil {
		return err
	}
	for _, e := range entries {
		switch name := flagName(e.key); {
		case name == sourceFlag || name == sourcesKey:
			if wanted(sourceFlag) {
				err = file.sources(c, e)
			}
		case flags.Lookup(name) == nil || name == "config":
			err = file.unknown(e, flags, sourcesKey)
		case wanted(name) && !settled[name]:
			err = file.set(flags.Lookup(name), e)
		}
		if err != nil {
			return err
		}
	}
	c.Token = strings.TrimSpace(c.Token)
	c.LogFormat = strings.ToLower(c.LogFormat)
	return nil
}

// flags binds every setting to c.
func (c *Config) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	c.CommonFlags(flags)
	c.ServeFlags(flags)
	return flags
}

// Differences gives the keys of the settings, other than sources, that differ in other.
func (c *Config) Differences(other Config) (keys []string) {
	theirs := other.flags()
	c.flags().VisitAll(func(f *pflag.Flag) {
		if f.Value.String() != theirs.Lookup(f.Name).Value.String() {
			keys = append(keys, keyName(f.Name))
		}
	})
	return keys
}

func variable(flag string) string { return "TIDELINE_" + strings.ToUpper(keyName(flag)) }
func keyName(flag string) string  { return strings.ReplaceAll(flag, "-", "_") }
func flagName(key string) string  { return strings.ReplaceAll(key, "_", "-") }
