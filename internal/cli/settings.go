package cli

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
)

// settings reads flags, and collects every mistake in them so that all are shown at once.
type settings struct {
	*cli.Context
	mistakes []error
	secrets  []string
	// warnings are logged at start.
	warnings []string
}

func (s *settings) check(flag string, err error) {
	if err != nil {
		s.mistakes = append(s.mistakes, fmt.Errorf("--%s: %w", flag, err))
	}
}

func (s *settings) require(ok bool, flag, message string) {
	if !ok {
		s.mistakes = append(s.mistakes, fmt.Errorf("--%s %s", flag, message))
	}
}

func (s *settings) secret(flag string) string {
	value, err := secretValue(s.Context, flag)
	if s.secrets = append(s.secrets, value); err != nil {
		s.mistakes = append(s.mistakes, err)
	}
	return value
}

// given reports whether a secret was passed, even if it could not be read.
func (s *settings) given(flag string) bool {
	return strings.TrimSpace(s.String(flag)) != "" || secretFile(s.Context, flag) != ""
}

func (s *settings) positive(flag string) time.Duration {
	s.require(s.Duration(flag) > 0, flag, "must be above zero")
	return s.Duration(flag)
}

func (s *settings) count(flag string) int {
	s.require(s.Int(flag) >= 0, flag, "must not be negative")
	return max(s.Int(flag), 0)
}

func (s *settings) port(flag string) int {
	port, err := strconv.ParseUint(s.String(flag), 10, 16)
	s.require(err == nil && port > 0, flag, "must be a number from 1 to 65535")
	return int(port)
}

func (s *settings) path(flag, fallback string) string {
	path, err := absolute(cmp.Or(s.String(flag), fallback))
	s.check(flag, err)
	return path
}

func absolute(path string) (string, error) {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	return filepath.Abs(path)
}

func (s *settings) warn(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// url reads a URL that may be empty, and removes any trailing slash.
func (s *settings) url(flag string) string {
	text := strings.TrimRight(s.String(flag), "/")
	s.require(text == "" || isWebURL(text), flag, "must look like https://example.com")
	return text
}
