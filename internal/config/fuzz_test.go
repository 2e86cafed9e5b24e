package config

import (
	"errors"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/atoll/atoll/fsm"
)

// wantDiagnostics checks that an error is fit to be quoted on a pull request.
func wantDiagnostics(t *testing.T, err error) {
	list, ok := errors.AsType[diagnostics](err)
	if !ok || len(list) == 0 || len(list) > maxDiagnostics+1 {
		t.Fatalf("%d errors in %v", len(list), err)
	}
	for _, line := range list.lines() {
		if strings.ContainsFunc(line, unicode.IsControl) || len(line) > 1<<15 {
			t.Fatalf("%q is not one short line", line)
		}
	}
}

func FuzzRepoFile(f *testing.F) {
	f.Add(sample(f, "atlantis.yaml"))
	f.Add("version: 2\nx: &x {dir: 'live/**'}\nprojects: [{<<: *x, branch: /m/}]\nautodiscover: {mode: enabled, ignore_paths: [a]}")
	f.Add(`{"version": 3, "projects": [{"dir": "."}]}`)
	rules := rulesOf(f, "*", Defaults{})
	changed := strings.Fields("x.tf live/db/x.tf modules/m/x.tf")
	tree := treeOf(changed, nil)
	f.Fuzz(func(t *testing.T, config string) {
		repo, err := rules.Parse("atlantis.yaml", []byte(config), tree)
		if err != nil {
			wantDiagnostics(t, err)
			return
		}
		projects := repo.Projects()
		ApplyOrder(projects)
		applied := map[fsm.Project]bool{}
		for _, p := range projects {
			if !filepath.IsLocal(p.Dir) || !isWorkspace(p.Workspace) || applied[p.Project] {
				t.Fatalf("accepted %+v", p.Project)
			}
			for _, dep := range p.DependsOn {
				equal(t, dep.Name+" precedes "+p.Name, applied[dep], true)
			}
			applied[p.Project] = true
		}
		selected, _ := repo.Changed(changed, false)
		touched := repo.Touched(changed)
		for _, p := range selected {
			if strings.HasSuffix(p.Why, path.Join(p.Dir, "x.tf")) {
				equal(t, "touched", must(touched(p, nil))(t), true)
			}
		}
	})
}

func FuzzServerFile(f *testing.F) {
	f.Add(sample(f, "repos.yaml"))
	f.Add(`{"repos": [{"id": "/.*/", "repo_config_file": "a.yaml", "autodiscover": {"mode": "auto"}}], "team_authz": {"command": "a"}}`)
	f.Fuzz(func(t *testing.T, config string) {
		s, err := ParseServer("repos.yaml", []byte(config), Defaults{})
		if err != nil {
			wantDiagnostics(t, err)
			return
		}
		rules := s.For(infra, "main")
		p := must(must(rules.Load(Tree{}))(t).Lookup(fsm.Project{Dir: ".", Workspace: "default"}))(t)
		if p.Workflow.Plan == nil || !filepath.IsLocal(rules.ConfigFiles()[0]) || len(s.Guesses("")) == 0 {
			t.Fatalf("accepted %+v", rules)
		}
		equal(t, "digest", s.Digest(), must(ParseServer("other", []byte(config), Defaults{}))(t).Digest())
	})
}
