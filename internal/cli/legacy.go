package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// unsupportedFlags is a group of Atlantis flags that have no effect in Atoll. Setting
// one always causes a warning or an error.
type unsupportedFlags struct {
	texts, toggles []string
	// refused is set if ignoring the flag could change what gets applied. The server
	// then does not start.
	refused bool
	note    string
}

var unsupported = []unsupportedFlags{
	{
		texts:   []string{"locking-db-type", "redis-host", "redis-port", "redis-db", "redis-username", "redis-password", "redis-cluster-addresses", "share-plan-dir"},
		toggles: []string{"redis-tls-enabled", "redis-insecure-skip-verify", "enable-external-stores"},
		note:    "is not needed: the nodes replicate locks and plans themselves",
	},
	{texts: []string{"checkout-depth"}, toggles: []string{"skip-clone-no-changes"}, note: "is not needed: each node keeps a mirror, and checks out only what it runs"},
	{texts: []string{"max-comments-per-command"}, note: "is not needed: an answer is one comment, cut to fit, with links to the logs"},
	{toggles: []string{"tfe-local-execution-mode"}, note: "is not needed: Terraform always executes on the nodes"},
	{
		texts: []string{"markdown-template-overrides-dir", "language", "language-config-file"},
		note:  "is not supported: comments are Atoll's own, in English",
	},
	{texts: []string{"gh-org", "stats-namespace"}, toggles: []string{"websocket-check-origin", "enable-profiling-api"}, note: "is not supported, and has no effect"},
	{toggles: []string{"enable-drift-detection"}, note: "has no effect: set drift in repos.yaml"},
	{toggles: []string{"gitlab-status-retry-enabled"}, note: "is not needed: statuses are always sent again until the forge accepts them"},
	{toggles: []string{"enable-drift-remediation"}, refused: true, note: "is not supported: Atoll mends drift only when someone asks it to"},
	{
		texts: []string{
			"bitbucket-user", "bitbucket-token", "bitbucket-webhook-secret", "bitbucket-api-user", "bitbucket-base-url",
			"azuredevops-user", "azuredevops-token", "azuredevops-webhook-user", "azuredevops-webhook-password", "azuredevops-hostname",
		},
		refused: true, note: "is not supported: Atoll does not work with that forge",
	},
}

func legacyFlags() (flags []cli.Flag) {
	for _, l := range unsupported {
		for _, name := range l.texts {
			flags = append(flags, &cli.StringFlag{Name: name, Hidden: true, EnvVars: usableVars(name)})
		}
		for _, name := range l.toggles {
			flags = append(flags, &cli.BoolFlag{Name: name, Hidden: true, EnvVars: usableVars(name)})
		}
	}
	return flags
}

// notSettings matches variables that look like settings but are not: those that
// Kubernetes creates for a Service named atoll or atlantis, and those of Atoll's other
// commands and its runs.
var notSettings = regexp.MustCompile(`_SERVICE_(HOST|PORT)|_PORT$|_PORT_\d+_|^ATOLL_(ADDR|RESUME_DRAIN|LEASE_TOKEN|SHARED|TEST_)|^ATLANTIS_(TERRAFORM|PR)_`)

// checkUnsupported warns about, or refuses, every flag and variable that is set but has no effect.
func (s *settings) checkUnsupported() {
	for _, l := range unsupported {
		for _, name := range slices.Concat(l.texts, l.toggles) {
			switch given := s.Bool(name) && slices.Contains(l.toggles, name) || s.String(name) != "" && slices.Contains(l.texts, name); {
			case given && l.refused:
				s.require(false, name, l.note)
			case given:
				s.warn("--%s %s", name, l.note)
			}
		}
	}
	known := envVars(s.flagNames()...)
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		ours := strings.HasPrefix(name, "ATOLL_") || strings.HasPrefix(name, "ATLANTIS_")
		if ours && value != "" && !slices.Contains(known, name) && !notSettings.MatchString(name) {
			s.warn("the variable %s is not an Atoll setting, and is only passed on to runs%s", name, suggest(name, known))
		}
	}
}
