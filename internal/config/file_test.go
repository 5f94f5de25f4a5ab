package config

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestAValueCanComeFromAFile(t *testing.T) {
	t.Chdir(t.TempDir())
	for content, want := range map[string]string{
		"s3 $cret\n": "s3 $cret", "\ufeffsaved on Windows\r\n": "saved on Windows", "${HOME}": "${HOME}",
		"\n": "tideline.yaml:1: webhook_secret: the file the secret is empty",
	} {
		for name, text := range map[string]string{"the secret": content, defaultFile: "webhook_secret: ${file:the secret}"} {
			if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		c := Default()
		if err := c.Load(pflag.NewFlagSet("", pflag.ContinueOnError), func(string) string { return "" }); err != nil {
			c.WebhookSecret, _, _ = strings.Cut(err.Error(), "\n")
		}
		if c.WebhookSecret != want {
			t.Errorf("%q gives %q", content, c.WebhookSecret)
		}
	}
}
