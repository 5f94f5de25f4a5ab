package config

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// TokenFile is where the admin token is kept when no setting gives one.
func (c *Config) TokenFile() string { return filepath.Join(c.Data, "admin-token") }

// AdminToken is Token, or else the one in TokenFile, which it writes if there is
// none. The caller must hold the data folder's lock.
func (c *Config) AdminToken() (string, error) {
	if c.Token != "" {
		return c.Token, nil
	}
	token, err := c.storedToken()
	if token == "" && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		token = "tl_" + strings.ToLower(rand.Text())
		err = writeSecret(c.TokenFile(), token+"\n")
	}
	if err != nil {
		return "", invalid("cannot keep the admin token: %v", err).WithHint("Make that file readable and writable, or set TIDELINE_TOKEN.")
	}
	return token, nil
}

// ClientToken is Token, or else the data folder's admin token, or "". The admin
// token goes only to this machine, or to the server that the settings describe.
func (c *Config) ClientToken() string {
	if c.Token != "" {
		return c.Token
	}
	u, err := url.Parse(c.ServerURL())
	if err != nil || c.ServerURL() != c.URLOf(c.Listen) && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return ""
	}
	token, _ := c.storedToken() // without one, the server's 401 says what to do
	return token
}

func (c *Config) storedToken() (string, error) {
	text, err := os.ReadFile(c.TokenFile())
	return strings.TrimSpace(string(text)), err
}

// writeSecret leaves the whole text or nothing, readable by its owner alone.
func writeSecret(path, text string) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".secret-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString(text)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
