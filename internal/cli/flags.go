package cli

import (
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/urfave/cli/v2"
)

// ownFlags are the flags that Atlantis does not have. All other flags can also be set
// by ATLANTIS_ variables.
var ownFlags = []string{
	"addr", "node-name", "work-dir", "listen-addr", "atoll-url", "log-format", "join", "bootstrap-expect",
	"cluster-key", "cluster-key-file", "cluster-port", "advertise-addr", "node-timeout", "snapshot-threshold",
	"catch-up-interval", "run-slots", "node-label", "node-reserved", "min-free-disk", "janitor-interval", "clock-offset",
	"require-write-access", "trusted-bots", "gitea-team-allowlist", "gh-ration-writes", "slack-api-url", "conftest-download-url", "provider-cache-size",
	"sandbox", "sandbox-read", "sandbox-write",
	"zone", "never-vote", "shutdown-delay", "dead-node-timeout", "drain-timeout", "maintenance-config", "fleetlock-token", "fleetlock-token-file", "fleetlock-id",
	"identity-issuer", "identity-key-rotation",
	"oidc-issuer", "oidc-client-id", "oidc-client-secret", "oidc-client-secret-file", "oidc-scopes", "oidc-groups-claim", "oidc-admin-groups", "oidc-read-only-groups",
}

// envVars lists the variables for a flag's names, Atoll's own first.
func envVars(names ...string) (vars []string) {
	for _, prefix := range []string{"ATOLL_", "ATLANTIS_"} {
		for _, name := range names {
			if prefix == "ATOLL_" || !slices.Contains(ownFlags, name) {
				vars = append(vars, prefix+strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
			}
		}
	}
	return vars
}

// usableVars is envVars without the variables that would only hide a real value: empty
// ones, and the tcp://… value that Kubernetes puts in ATOLL_PORT when there is a
// Service named atoll.
func usableVars(names ...string) []string {
	return slices.DeleteFunc(envVars(names...), func(name string) bool {
		value, set := os.LookupEnv(name)
		return set && value == "" || strings.HasSuffix(name, "_PORT") && strings.Contains(value, "://")
	})
}

// flagSet builds the flags of one section of the help.
type flagSet struct {
	section string
	flags   []cli.Flag
}

func (s *flagSet) text(name, value, usage string, aliases ...string) {
	s.flags = append(s.flags, &cli.StringFlag{
		Category: s.section, Name: name, Aliases: aliases, Value: value, Usage: usage, EnvVars: usableVars(append([]string{name}, aliases...)...),
	})
}

func (s *flagSet) number(name string, value int, usage string) {
	s.flags = append(s.flags, &cli.IntFlag{Category: s.section, Name: name, Value: value, Base: 10, Usage: usage, EnvVars: usableVars(name)})
}

func (s *flagSet) duration(name string, value time.Duration, usage string) {
	s.flags = append(s.flags, &cli.DurationFlag{Category: s.section, Name: name, Value: value, Usage: usage, EnvVars: usableVars(name)})
}

func (s *flagSet) toggle(name string, value bool, usage string) {
	s.flags = append(s.flags, &cli.BoolFlag{Category: s.section, Name: name, Value: value, Usage: usage, EnvVars: usableVars(name)})
}

func (s *flagSet) list(name, usage string) {
	s.flags = append(s.flags, &cli.StringSliceFlag{Category: s.section, Name: name, Usage: usage, EnvVars: usableVars(name)})
}

func (s *flagSet) secret(name, usage string) {
	s.text(name, "", usage)
	s.text(name+"-file", "", "read --"+name+" from this `FILE`")
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// commaList splits a list whose items may contain spaces. It returns nil if there are none.
func commaList(list string) (items []string) {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
