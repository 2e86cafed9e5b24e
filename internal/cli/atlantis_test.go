package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

func TestVariablesAndFlagsOverrideTheConfigFile(t *testing.T) {
	path := file(t, "config.yaml", "\ufeff---\r\nport: 1\r\ncluster-port: 1\r\nrun-slots: 1\r\nAutomerge: yes\r\nallow-commands: [plan, import]\r\n"+
		"default-tf-version: 1.10\r\ntf-distribution: opentofu\r\nlog-level:\r\ndisable-aply-all: true\r\n")
	o := atoll(t, "ATLANTIS_CONFIG="+path+" ATLANTIS_PORT=2 ATLANTIS_DISABLE_APPLY=true ATLANTIS_SERVICE_HOST=x "+node+"--cluster-port 3", "")
	cfg := o.cfg
	if o.code != 0 || cfg.Port != 2 || cfg.ClusterPort != 3 || cfg.RunSlots != 1 || cfg.Rules.DefaultVersion != "1.10" || cfg.Distribution != fsm.OpenTofu ||
		!cfg.Filter.Grammar.Allows(fsm.VerbImport) || cfg.Filter.Grammar.Allows(fsm.VerbApply) {
		t.Errorf("got %+v; %s", cfg, o.stderr)
	}
	for _, want := range []string{"config.yaml:10", "did you mean disable-apply-all?", "ATLANTIS_DISABLE_APPLY is not an Atoll setting"} {
		if !strings.Contains(o.stderr, want) || strings.Contains(o.stderr, "SERVICE_HOST") {
			t.Errorf("want a warning with %q, and none of Kubernetes's variables:\n%s", want, o.stderr)
		}
	}
}

func TestMistakesInSettingsFilesAreNamed(t *testing.T) {
	for content, want := range map[string]string{
		"- port":                            "must map flags",
		"\nautomerge: perhaps":              `yaml:2: "perhaps" is not a value for automerge`,
		"repo-config-json: {repos: []}":     "put JSON in quotes",
		"repo-config: /nonexistent":         "--repo-config: open /nonexistent",
		"repo-config-json: '{\"repos\":7}'": "repos",
		"webhook-http-headers: '{\"a\":1}'": "--webhook-http-headers must be like",
		"ssl-key-file: /key":                "go together",

		"webhooks: [{event: apply, kind: slack, channel: a}]":          "--slack-token is required",
		"webhooks: [{event: apply, kind: http, url: example.com}]":     "kind http and a url",
		"webhooks: [{event: apply, kind: http, branch_regex: a}]":      "did you mean branch-regex?",
		"webhooks: [{event: apply, kind: http, workspace-regex: '('}]": "workspace-regex: error parsing",
		"{checkout-strategy: rebase}":                                  "branch or merge",
		"{autodiscover-mode: enabeld}":                                 "autodiscover-mode",
		"{allow-commands: aply}":                                       "--allow-commands",
		"{gitea-team-allowlist: sre}":                                  "--gitea-team-allowlist",
		"{bitbucket-user: bot}":                                        "--bitbucket-user is not supported",
	} {
		if o := atoll(t, node+"--config "+file(t, "config.yaml", content), ""); o.code != 2 || !strings.Contains(o.stderr, want) {
			t.Errorf("%s: got %d and %q, want 2 and %q", content, o.code, o.stderr, want)
		}
	}
}

func TestLegacyFlagsAreNamedAtStartAndInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/migrating-from-atlantis.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range unsupported {
		for value, names := range map[string][]string{"=x": l.texts, "": l.toggles} {
			for _, name := range names {
				if o := atoll(t, node+"--"+name+value, ""); (o.code != 0) != l.refused || !strings.Contains(o.stderr, "--"+name+" ") {
					t.Errorf("--%s: got %d and %q", name, o.code, o.stderr)
				}
				if family, _, _ := strings.Cut(name, "-"); !strings.Contains(string(manual), "`--"+name+"`") && !strings.Contains(string(manual), "`--"+family+"-…`") {
					t.Errorf("the manual lacks --%s", name)
				}
			}
		}
	}
	if o := atoll(t, node+"--enable-drift-remediation=false --redis-host=", ""); o.code != 0 || o.stderr != "" {
		t.Errorf("flags that are off: got %d and %q", o.code, o.stderr)
	}
}

func TestEveryFlagOfAtlantisIsKnown(t *testing.T) {
	list, err := os.ReadFile(filepath.Join(os.Getenv("ATOLL_SHARED"), "compat", "flags.md"))
	if err != nil {
		t.Skip("ATOLL_SHARED names no folder with a list of Atlantis's flags")
	}
	known := map[string]bool{}
	for _, f := range serverFlags() {
		for _, name := range f.Names() {
			known[name] = len(envVars(name)) == 2
		}
	}
	rows := regexp.MustCompile("(?m)^\\| (`[^|]*) \\|.*\\| [123X] \\|$").FindAllStringSubmatch(string(list), -1)
	for _, row := range rows {
		for _, name := range splitList(strings.ReplaceAll(row[1], "`", "")) {
			if !known[name] {
				t.Errorf("--%s, or its ATLANTIS_ variable, is unknown", name)
			}
		}
	}
	if len(rows) < 50 {
		t.Errorf("the list has only %d rows", len(rows))
	}
}
