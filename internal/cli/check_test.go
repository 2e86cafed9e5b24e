package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestConfigCheck(t *testing.T) {
	const repo = `version: 3
projects:
- {name: db, dir: db, workflow: theirs}
- {dir: "apps/*", branch: /main/}
- {name: manual, dir: db, autoplan: {enabled: false}}
- {dir: gone}
`
	root := t.TempDir()
	for name, content := range map[string]string{
		"repo/atlantis.yaml": repo, "repo/db/x.tf": "", "repo/apps/web/x.tf": "", "repo/apps/.terraform/x.tf": "",
		"alone/copy.yaml": repo,
		"bare/a/x.tf":     "",
		"bad.yaml":        "version: 3\nprojects:\n- dri: a\n",
		"server.yaml":     "repo-allowlist: a.test/ops/*\nautoplan-file-list: '**/*.md'\ngitea-token-file: /nonexistent\n",
		"noisy.yaml":      "repos: []\nmetrics: {}\n",
		"strict.yaml":     "repos: [{id: /.*/, pre_workflow_hooks: [run: ls]}]",
		"repos.yaml":      "repos: [{id: /.*/}, {id: a.test/ops/infra, branch: /main/, allowed_overrides: [workflow]}]\nworkflows: {theirs: }",
	} {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const web = `{ "name": "", "dir": "apps/web", "workspace": "default", "why": "apps/web/x.tf matches when_modified" }`
	const both = `{ "projects": [ { "name": "db", "dir": "db", "workspace": "default", "why": "db/x.tf matches when_modified" }, ` + web + " ] }"
	for _, tc := range []struct {
		dir, args      string
		code           int
		stdout, stderr string
	}{
		{"repo", "", 0, "atlantis.yaml is valid. NAME DIR WORKSPACE WORKFLOW db db default theirs - apps/web default default manual", `"gone" does not exist`},
		{"repo", "--branch dev", 0, "theirs manual", ""},
		{"repo", "--json --changed db/x.tf ./apps/web/x.tf", 0, both, "manual has autoplan off"},
		{".", "repo/atlantis.yaml --changed db/x.tf apps/web/x.tf --json", 0, both, ""},
		{".", "--json --changed db/x.tf " + root + "/repo/apps/web/x.tf repo/atlantis.yaml", 0, both, ""},
		{".", "--json --changed=db/x.tf -- alone/copy.yaml", 0, `"name": "db"`, "assuming that they and the changed files exist"},
		{".", "--json alone/copy.yaml", 0, `{ "name": "", "dir": "gone", "workspace": "default" }`, "matches no directory"},
		{"repo", "--changed README.md", 0, "No project would be planned.", ""},
		{"bare", "--changed a/x.tf", 0, "- a default discovered from a/x.tf", ""},
		{"bare", "", 1, "", "has none of atoll.yaml"},
		{"bare", "--repo-config ../strict.yaml --json", 0, `{ "projects": [] }`, "hooks keep each job on one node"},
		{"repo", "--repo-config ../strict.yaml", 1, "", `lacks "workflow"`},
		{"repo", "--repo-config ../repos.yaml", 0, "theirs", "assuming that the id a.test/ops/infra matches"},
		{"repo", "--repo-config ../repos.yaml --repo a.test/ops/other", 1, "", `lacks "workflow"`},
		{"repo", "--repo-config ../repos.yaml --repo a.test/ops/infra --branch dev --changed db/x.tf", 0, "No project", "ignores pull requests"},
		{".", "bad.yaml", 1, "", `bad.yaml:3: projects[0].dri: unknown key; did you mean "dir"?`},
		{".", "--repo-config bad.yaml", 1, "", "bad.yaml:1: version: unknown key"},
		{".", "missing.yaml", 1, "", "no such file"},
		{".", "a.yaml b.yaml", 2, "", `unexpected argument "b.yaml"`},
		{".", "--repo infra", 2, "", "host/owner/name"},
		{".", "--jsn", 2, "", "--jsn"},
		{".", "--changed ../x.tf", 2, "", "outside the repository"},
		{"repo", "--changed", 0, "No project would be planned.", ""},
		{"bare", "--config ../server.yaml --changed a/x.tf", 0, "No project", ""},
		{"bare", "--changed a/x.tf --config ../server.yaml --autoplan-file-list **/*.tf", 0, "discovered from a/x.tf", ""},
		{"bare", "--changed a/x.tf --autodiscover-mode disabled", 0, "No project", ""},
		{"bare", "--changed a/x.tf --disable-autoplan", 0, "No project", "only a comment plans"},
		{"bare", "--changed a/x.tf --repo-allowlist a.test/ops/* --repo a.test/ops/infra", 0, "discovered from a/x.tf", ""},
		{"bare", "--changed a/x.tf --repo-allowlist a.test/ops/* --repo a.test/dev/infra", 0, "No project", "--repo-allowlist leaves it out"},
		{"repo", "--config ../server.yaml", 1, "", `lacks "workflow"`},
		{"repo", `--repo-config-json {"repos":[{"id":"/.*/","allowed_overrides":["workflow"]}],"workflows":{"theirs":{}}}`, 0, "theirs", ""},
		{"repo", "--config missing.yaml", 1, "", "--config: open"},
		{"repo", "--autodiscover-mode often", 1, "", "--autodiscover-mode: unknown value"},
		{".", "--help", 0, "--changed PATH...", ""},
	} {
		t.Run(tc.args, func(t *testing.T) {
			t.Chdir(filepath.Join(root, tc.dir))
			o := atoll(t, "config check "+tc.args, "")
			if stdout := strings.Join(strings.Fields(o.stdout), " "); o.code != tc.code || !strings.Contains(stdout, tc.stdout) || !strings.Contains(o.stderr, tc.stderr) {
				t.Errorf("exit %d, want %d\nstdout: %s\n  want: %s\nstderr: %s  want: %s", o.code, tc.code, stdout, tc.stdout, o.stderr, tc.stderr)
			}
		})
	}

	t.Chdir(filepath.Join(root, "repo"))
	for variable, want := range map[string]int{"ATLANTIS_REPO_CONFIG=../strict.yaml": 1, "ATOLL_CONFIG=../server.yaml": 1, "ATOLL_API_SECRET=s": 0} {
		if o := atoll(t, variable+" config check", ""); o.code != want {
			t.Errorf("%s: got %d, want %d: %s", variable, o.code, want, o.stderr)
		}
	}
	if o := atoll(t, "config check --repo-config ../noisy.yaml", ""); strings.Count(o.stderr, "has no effect") != 1 {
		t.Errorf("want the warning once, got: %s", o.stderr)
	}
}
