package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/atoll/atoll/internal/proc"
)

// secretFlags are the flags whose variables, including their -file forms, are removed
// from the environment of runs.
var secretFlags = []string{
	"cluster-key", "api-secret", "fleetlock-token", "web-password", "oidc-client-secret", "slack-token", "tfe-token", "webhook-http-headers", "redis-password",
	"gitea-token", "gitea-webhook-secret", "gh-token", "gh-app-key", "gh-webhook-secret", "gitlab-token", "gitlab-webhook-secret",
}

// multiline lists the secrets that may have several lines. Any other secret with a line
// break is refused, because it could never be sent in a header.
var multiline = []string{"cluster-key", "gh-app-key", "webhook-http-headers"}

const credentialsVariable = "CREDENTIALS_DIRECTORY" //nolint:gosec // a name, not a secret

// serviceVariables are set by a service manager for the server only, and are not passed to runs.
var serviceVariables = []string{credentialsVariable, "NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC", proc.DrainVariable}

// secretFile returns the file that holds a secret. That is the value of its -file flag
// or, if neither flag is set, the systemd credential with its name.
// LoadCredential=atoll:DIR adds the prefix atoll_ to that name.
func secretFile(c *cli.Context, name string) string {
	path, dir := c.String(name+"-file"), os.Getenv(credentialsVariable)
	if path != "" || dir == "" || strings.TrimSpace(c.String(name)) != "" {
		return path
	}
	for _, credential := range []string{name, "atoll_" + name} {
		if _, err := os.Stat(filepath.Join(dir, credential)); err == nil {
			return filepath.Join(dir, credential)
		}
	}
	return ""
}

// secretValue reads a secret flag, or its -file form.
func secretValue(c *cli.Context, name string) (string, error) {
	value, path := c.String(name), secretFile(c, name)
	flag, value := name, strings.TrimSpace(value)
	if path != "" {
		if value != "" {
			return "", usagef("--%s and --%[1]s-file are both set, as flags or as variables", name)
		}
		var err error
		flag += "-file"
		if value, err = readSecret(path); err != nil {
			return "", usagef("--%s: %w", flag, err)
		}
	}
	if !slices.Contains(multiline, name) && strings.ContainsFunc(value, unicode.IsControl) {
		return "", usagef("--%s must be the secret alone, on one line", flag)
	}
	return value, nil
}

// readSecret reads a file as editors and shells save it: with a final line
// break, a byte-order mark, or in UTF-16.
func readSecret(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(encoding.BOMOverride(transform.Nop), data)
	}
	value := strings.TrimSpace(string(data))
	if err == nil && value == "" {
		err = fmt.Errorf("%s is empty", path)
	} else if err == nil && (!utf8.ValidString(value) || strings.Contains(value, "\x00")) {
		err = fmt.Errorf("%s is not text; save it as UTF-8", path)
	}
	return value, err
}

// runEnv returns the server's environment without its secrets, whichever variables hold them.
func runEnv(environ, secrets []string) []string {
	names := slices.Clone(serviceVariables)
	for _, flag := range secretFlags {
		names = append(names, envVars(flag, flag+"-file")...)
	}
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		// Only long secrets are matched by value, because a short one could equal an
		// unrelated value.
		return slices.Contains(names, name) || len(value) >= 16 && slices.Contains(secrets, strings.TrimSpace(value))
	})
}
