package config

import (
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

func TestChanged(t *testing.T) {
	repo := load(t, "", Defaults{}, v3(`
projects:
- {dir: late, execution_order_group: 1}
- {dir: live/db, autoplan: {when_modified: ["/*.tf", " ../../lib "]}}
- {dir: manual, autoplan: {enabled: false}}
- {dir: never, autoplan: {when_modified: []}}
- {dir: gone}
- {dir: "a[1]", autoplan: {when_modified: ["**/*.tf", "!old"]}}
- {dir: link/x, autoplan: {when_modified: [../../real]}}
`, "late/x.tf live/db/x.tf manual/x.tf never/x.tf a[1]/x.tf link real/x/x.tf"))
	changed := strings.Fields("late/sub/x.tfvars lib/x/notes.md manual/x.tf never/x.tf gone/x.tf a[1]/x.tf")
	equal(t, "autoplan", ids(must(repo.Changed(changed, true))(t)), "live/db a[1] late")
	projects := must(repo.Select(fsm.Selector{}, changed))(t)
	equal(t, "bare plan", ids(projects), "live/db manual a[1] late")
	equal(t, "why", projects[0].Why, "lib/x/notes.md matches when_modified")
	equal(t, "near misses", ids(must(repo.Changed(strings.Fields("live/db/sub/x.tf library/x.tf a[1]/old/x.tf a1/x.tf"), true))(t)), "")
	_, err := repo.Changed([]string{"real/x/x.tf"}, true)
	wantError(t, err, `"link" is a file or a symbolic link`)
}

func TestSelect(t *testing.T) {
	f := v3(`
allowed_regexp_prefixes: [db-]
autodiscover: {mode: enabled, ignore_paths: [lab]}
projects:
- {dir: live/db, name: db-blue, execution_order_group: 1}
- {dir: live/db, name: db-green}
- {dir: live/vpc, name: vpc, workspace: qa}
- {dir: live/dns}
- {dir: gone, name: gone}
`, "live/db/x.tf live/vpc/x.tf live/dns/x.tf free/x.tf lab/x.tf docs/a.md")
	var none Defaults
	silent, strict := Defaults{SilenceNoProjects: true}, Defaults{RestrictFileList: true}
	for _, tc := range []struct {
		flags      Defaults
		sel        fsm.Selector
		want, fail string
	}{
		{none, fsm.Selector{Name: "vpc"}, "vpc", ""},
		{none, fsm.Selector{Name: "db-.*"}, "", `lists no project named "db-.*"`},
		{none, fsm.Selector{Name: "vcp"}, "", `Did you mean "vpc"?`},
		{none, fsm.Selector{Name: "gone"}, "", `There is no directory "gone"`},
		{none, fsm.Selector{Name: "db-.*", Pattern: true}, "db-green db-blue", ""},
		{none, fsm.Selector{Name: "db|vpc|", Pattern: true}, "vpc", ""},
		{none, fsm.Selector{Name: ".*-.*", Pattern: true}, "", "allowed_regexp_prefixes"},
		{none, fsm.Selector{Name: "db)|(x", Pattern: true}, "", "not a regular expression"},
		{none, fsm.Selector{Dir: "live/vpc", Workspace: "qa"}, "vpc", ""},
		{none, fsm.Selector{Dir: "live/vpc"}, "", `Choose with -w: "qa".`},
		{none, fsm.Selector{Dir: "live/db"}, "", `Choose with -p: "db-blue", "db-green".`},
		{none, fsm.Selector{Dir: "live/*", Pattern: true}, "db-green live/dns db-blue", ""},
		{none, fsm.Selector{Dir: "fr*", Pattern: true}, "", "lists no project that matches"},
		{none, fsm.Selector{Dir: "[", Pattern: true}, "", "not a glob"},
		{none, fsm.Selector{Dir: "free", Workspace: "qa"}, "free/qa", ""},
		{none, fsm.Selector{Dir: "lab"}, "", ""},
		{silent, fsm.Selector{Dir: "free"}, "", ""},
		{silent, fsm.Selector{Name: "theirs"}, "", ""},
		{strict, fsm.Selector{Dir: "free"}, "free", ""},
		{strict, fsm.Selector{Dir: "live/dns"}, "", "changes no file directly in"},
		{strict, fsm.Selector{Dir: "live/*", Pattern: true}, "db-green db-blue", ""},
		{strict, fsm.Selector{Name: "db-blue"}, "", `"free/x.tf" does not`},
	} {
		got, err := load(t, "", tc.flags, f).Select(tc.sel, []string{"live/db/x.tf", "free/x.tf"})
		if tc.fail != "" {
			wantError(t, err, tc.fail)
		} else if err != nil || ids(got) != tc.want {
			t.Errorf("Select(%+v) = %q, %v; want %q", tc.sel, ids(got), err, tc.want)
		}
	}
	both := []fsm.Selector{{Name: "db-blue"}, {Name: "vpc"}}
	equal(t, "several names", ids(must(load(t, "", strict, f).SelectEach(both, []string{"live/db/x.tf", "live/vpc/x.tf"}))(t)), "vpc db-blue")
	_, err := load(t, "", strict, f).SelectEach(both, []string{"live/db/x.tf", "free/x.tf"})
	wantError(t, err, `"free/x.tf" does not`)
	scripted := load(t, "workflows: {default: {plan: {steps: [run: pulumi preview]}}}", none, f)
	equal(t, "no Terraform files", ids(must(scripted.Select(fsm.Selector{Dir: "docs"}, nil))(t)), "docs")
	_, err = scripted.Select(fsm.Selector{Dir: "../docs"}, nil)
	wantError(t, err, "There is no directory")
}

func TestSelectWithoutAConfig(t *testing.T) {
	repo := load(t, "", Defaults{}, files{}.with("README.md live/db/x.tf live/db/sql/a.sql live/vpc/x.tf live/vpc/peer/x.tf"))
	for dir, want := range map[string]string{
		"":              `The root of the repository, ".", has no Terraform files. Did you mean "live/db"?`,
		"live":          `The directory "live" has no Terraform files. Did you mean "live/db"?`,
		"live/db/sql":   `The directory "live/db/sql" has no Terraform files. Did you mean "live/db"?`,
		"live/vpc/x.tf": `"live/vpc/x.tf" is a file or a symbolic link, not a directory. Did you mean "live/vpc"?`,
		"peer":          `There is no directory "peer" in this pull request. Did you mean "live/vpc/peer"?`,
		"Live/VCP":      `There is no directory "Live/VCP" in this pull request. Did you mean "live/vpc"?`,
	} {
		_, err := repo.Select(fsm.Selector{Dir: dir, Workspace: "qa"}, nil)
		wantError(t, err, want)
	}
	_, err := repo.Select(fsm.Selector{Name: "db"}, nil)
	wantError(t, err, "this repository has none")
}
