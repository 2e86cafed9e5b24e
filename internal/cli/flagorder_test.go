package cli

import (
	"regexp"
	"strings"
	"testing"
)

func TestFlagsMayFollowArguments(t *testing.T) {
	for line, want := range map[string]string{
		"plan ops/infra --ref main":                   "plan --ref main -- ops/infra",
		"plan -d a ops/infra --json -d=b --ref main":  "plan -d a --json -d=b --ref main -- ops/infra",
		"plan ops/infra --arg -lock=false --arg --":   "plan --arg -lock=false --arg -- -- ops/infra",
		"plan ops/infra --ref":                        "plan --ref",
		"plan ops/infra --help":                       "plan --help",
		"why ops/infra#-3 --json":                     "why --json -- ops/infra#-3",
		"cluster voters -3":                           "cluster voters -- -3",
		"states upload a - --yes":                     "states upload --yes -- a -",
		"states move a --yes -- --b":                  "states move --yes -- a --b",
		"projects show ops/infra -w prod db":          "projects show -w prod -- ops/infra db",
		"projects --json":                             "projects --json",
		"lock run a --ttl 5s -- ls --wait 1s -- -h":   "lock run --ttl 5s -- a -- ls --wait 1s -- -h",
		"lock run a ls --wait 1s":                     "lock run -- a ls --wait 1s",
		"lock run -- -a -- ls":                        "lock run -- -a -- ls",
		"config check --changed a b --json file":      "config check --changed= --changed=a --changed=b --json -- file",
		"plan ops/infra - --generate-bash-completion": "plan ops/infra - --generate-bash-completion",
	} {
		if got := strings.Join(flagsFirst(newApp(nil, nil, nil), strings.Fields("atoll "+line))[1:], " "); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", line, got, want)
		}
	}
}

func TestHelpGroupsEveryCommand(t *testing.T) {
	help := atoll(t, "--help", "").stdout
	for _, command := range newApp(nil, nil, nil).VisibleCommands() {
		if !regexp.MustCompile(`\n   ` + command.Category + `:\n(     .*\n)*     ` + command.Name + ` `).MatchString(help) {
			t.Errorf("%s is not below the heading %q in:\n%s", command.Name, command.Category, help)
		}
	}
}
