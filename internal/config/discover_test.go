package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

func TestDiscover(t *testing.T) {
	for _, tc := range []struct{ name, files, changed, want string }{
		{"sorted, once each", "b/x.tf b/y.tofu a/terragrunt.hcl a/x.tf x.tf.json", "b/x.tf b/y.tofu a/terragrunt.hcl x.tf.json", ". a b"},
		{"other files", "a/x.tf a/README.md", "a/README.md", ""},
		{"state and lint files", "a/x.tf a/terraform.tfstate.d/x.tf", "a/terraform.tfstate.d/x.tf a/.tflint.hcl", ""},
		{"lock file", "a/x.tf a/.terraform.lock.hcl", "a/.terraform.lock.hcl", "a"},
		{"env", "a/x.tf a/env/qa.tfvars", "a/env/qa.tfvars", "a"},
		{"env deleted", "a/x.tf", "a/env/qa.tfvars", "a"},
		{"module of a project", "a/x.tf a/modules/m/modules/n/x.tf", "a/modules/m/modules/n/x.tf", "a"},
		{"module of the root", "x.tf modules/m/x.tf", "modules/m/x.tf", "."},
		{"shared module", "a/x.tf modules/m/x.tf", "modules/m/x.tf", ""},
		{"only like modules", "my-modules/x.tf", "my-modules/x.tf", "my-modules"},
		{"one file deleted", "a/x.tf", "a/y.tf", "a"},
		{"directory deleted", "b/x.tf", "a/x.tf a/env/qa.tfvars", ""},
		{"a README remains", "a/README.md", "a/x.tf", ""},
		{"variables remain", "a/qa.tfvars", "a/qa.tfvars a/x.tf", ""},
		{"moved from the root", "a/x.tf", "x.tf a/x.tf", "a"},
		{"variables alone", "vars/qa.tfvars", "vars/qa.tfvars", ""},
		{"variables deleted", "vars/README.md", "vars/qa.tfvars", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f, changed := files{}.with(tc.files), strings.Fields(tc.changed)
			equal(t, "Changed", ids(must(load(t, "", Defaults{}, f).Changed(changed, true))(t)), tc.want)
		})
	}
}

func TestDiscoveryModes(t *testing.T) {
	const all, listed = "a/x.tf lab/b/x.tf lab/b/c/x.tf z/x.tf z/Pulumi.yaml", "projects: [{dir: z, name: Z}]\n"
	server := func(block string) string { return "repos: [{id: /.*/, autodiscover: " + block + "}]" }
	for _, tc := range []struct {
		server       string
		flags        Defaults
		config, want string
	}{
		{"", Defaults{}, listed, "Z"},
		{"", Defaults{}, "projects: [{dir: z, branch: /dev/}]", "a lab/b lab/b/c z"},
		{"", Defaults{Autodiscover: "disabled"}, "", ""},
		{"", Defaults{Autodiscover: "enabled"}, listed + "autodiscover: {ignore_paths: [lab/*]}", "Z a lab/b/c"},
		{"", Defaults{Autodiscover: "disabled"}, "autodiscover: {mode: auto, ignore_paths: [lab/**]}", "a z"},
		{server("{ignore_paths: [a]}"), Defaults{}, "autodiscover: {mode: disabled, ignore_paths: [z]}", "lab/b lab/b/c z"},
		{server("{mode: enabled}"), Defaults{}, listed + "autodiscover: {ignore_paths: [lab/**]}", "Z a"},
		{"", Defaults{AutoplanFiles: []string{"**/*.yaml", "lab", "!lab/b/c"}}, "", "lab/b z"},
	} {
		equal(t, tc.server+tc.config, ids(must(load(t, tc.server, tc.flags, v3(tc.config, all)).Changed(strings.Fields(all), true))(t)), tc.want)
	}
}

func TestCloudWorkspaces(t *testing.T) {
	cloud := func(name string) string { return "terraform {\n cloud {\n workspaces { name = " + name + " }\n }\n}\n" }
	f := files{
		"a/a.tf": "", "a/main.tf": cloud(`"tf"`), "a/main.tofu": cloud(`"tofu"`),
		"b/x.tf.json": `{"terraform": {"cloud": {"workspaces": {"name": "json"}}}}`,
		"c/x.tf":      cloud(`"${var.x}"`),
		"d/x.tf":      cloud(`"../up"`),
		"e/a.tf":      "", "e/backend.tf": "terraform {\n backend \"s3\" {}\n}",
		"f/main.tf": cloud(`"lost"`), "f/x_override.tf": cloud(`"over"`),
		"g/x.tf": "cloud = " + strings.Repeat("(", 5000),
	}
	changed := strings.Fields("a/a.tf b/x.tf.json c/x.tf d/x.tf e/a.tf f/main.tf g/x.tf")
	for distribution, want := range map[fsm.Distribution]string{fsm.Terraform: "a/tf", fsm.OpenTofu: "a/tofu"} {
		repo := load(t, "", Defaults{Distribution: distribution}, f)
		equal(t, "projects", ids(must(repo.Changed(changed, true))(t)), want+" b/json c d e f/over g")
	}
}

func TestModuleAutoplanning(t *testing.T) {
	call := func(source string) string { return "module \"m\" {\n source = \"" + source + "\"\n}\n" }
	commit := func(config string) files {
		f := v3(config, "c/x.tf")
		f["a/x.tf"], f["b/x.tf.json"] = call("../modules/outer"), `{"module": {"m": {"source": "../modules/inner"}}}`
		f["modules/outer/x.tf"], f["modules/inner/x.tf"] = call("../inner")+call("../gone"), call("../outer")+call("modules/registry/aws")
		f["d/x.tf"] = call("../c")
		return f
	}
	const listed = "projects: [{dir: a, autoplan: {when_modified: []}}, {dir: c}, {dir: d}]"
	on, off := Defaults{AutoplanModules: ModulesAlways}, Defaults{AutoplanModules: ModulesOff}
	for _, tc := range []struct {
		flags                 Defaults
		config, changed, want string
	}{
		{off, "", "modules/inner/x.tf", ""},
		{Defaults{}, "", "modules/inner/x.tf", "a b"},
		{Defaults{}, listed, "modules/inner/x.tf c/x.tf", "c d"},
		{Defaults{AutoplanFiles: []string{"**/*.tf", "!a"}}, "", "modules/outer/x.tf", ""},
		{on, "", "modules/inner/x.tf", "a b"},
		{on, "", "modules/gone/x.tf", "a b"},
		{on, "", "c/x.tf", "d"},
		{Defaults{ModulesFromProjects: []string{"b/**"}}, "", "modules/inner/x.tf", "b"},
		{on, listed, "modules/inner/README.md", "a"},
		{on, listed, "modules/inner/sub/x.tf", ""},
		{on, listed, "a/README.md c/x.tf", "a c d"},
	} {
		repo, changed := load(t, "", tc.flags, commit(tc.config)), strings.Fields(tc.changed)
		equal(t, tc.config+" "+tc.changed, ids(must(repo.Changed(changed, true))(t)), tc.want)
	}
	f := commit("")
	f["e/x.tf"] = "module = " + strings.Repeat("!", 20_000)
	projects := must(load(t, "", Defaults{}, f).Changed([]string{"README.md"}, true))(t)
	equal(t, "why", projects[0].Why, "e/x.tf is too large or too deeply nested to tell which files it uses")
}

func TestTouchedFollowsInputsAndNotTheProjectsBelow(t *testing.T) {
	f := v3("projects: [{dir: .}, {dir: live}, {dir: own, autoplan: {when_modified: ['*.tf']}}]", "live/x.tf lib/x.tf vars/a.tfvars extra.json")
	f["x.tf"], f["own/x.tf"] = `module "m" { source = "./lib" }`, `module "m" { source = "../lib" }`
	repo := load(t, "", Defaults{}, f)
	for changed, want := range map[string]string{
		"lib/x.tf": ".", "live/x.tf": "live", "live/new.tf": "live", "own/x.tf": "own", "vars/a.tfvars": ".", "extra.json": ".", "README.md": "",
	} {
		touched := repo.Touched([]string{changed})
		equal(t, changed, ids(slices.DeleteFunc(repo.Projects(), func(p Project) bool { return !must(touched(p, []string{"-var-file=extra.json"}))(t) })), want)
	}
}

func TestUnselected(t *testing.T) {
	f := v3("autodiscover: {ignore_paths: [lab]}", "a/y.tfvars modules/unused/x.tf modules/used/x.tf docs/example.tfvars lab/x.tf README.md")
	f["a/x.tf"] = `module "m" { source = "../modules/used" }`
	repo, changed := load(t, "", Defaults{}, f), append(slices.Collect(maps.Keys(f)), "gone/x.tf")
	equal(t, "files", repo.Unselected(changed, must(repo.Changed(changed, false))(t)), []string{"docs/example.tfvars", "modules/unused/x.tf"})
}

func TestDeletedAndMovedProjects(t *testing.T) {
	backend := func(settings string) string { return "terraform {\n backend \"s3\" {\n" + settings + "\n}\n}\n" }
	const resource = "resource \"a\" \"b\" {}\n"
	for name, tc := range map[string]struct {
		before, after files
		want          string
	}{
		"deleted":                             {files{"a/x.tf": backend(`key = "a"`)}, files{"a/README.md": ""}, "deleted a/default"},
		"one file of two":                     {files{"a/x.tf": "", "a/y.tf": ""}, files{"a/y.tf": ""}, ""},
		"a module":                            {files{"a/x.tf": `module "m" { source = "../m" }`, "m/x.tf": ""}, files{"a/x.tf": ""}, ""},
		"moved":                               {files{"a/x.tf": backend(`key = "a"`)}, files{"b/x.tf": backend(`key = "a"`) + resource}, "moved a/default to b"},
		"to another state":                    {files{"a/x.tf": backend(`key = "a"`)}, files{"b/x.tf": backend(`key = "b"`)}, "deleted a/default"},
		"state not named":                     {files{"a/x.tf": backend(`bucket = "a"`)}, files{"b/x.tf": backend(`bucket = "a"`)}, "deleted a/default"},
		"without a backend":                   {files{"a/x.tf": resource}, files{"b/x.tf": resource}, "moved a/default to b"},
		"terragrunt":                          {files{"a/terragrunt.hcl": `include { path = "../root.hcl" }`}, files{"b/terragrunt.hcl": `include { path = "../root.hcl" }`}, "deleted a/default"},
		"listed, and taken out of the config": {v3("projects: [{dir: a, name: one}, {dir: a, workspace: qa}, {dir: b}]", "a/x.tf b/x.tf"), v3("projects: [{dir: b}]", "b/x.tf"), "deleted one deleted a/qa"},
		"never listed":                        {v3("projects: [{dir: b}]", "a/x.tf b/x.tf"), v3("projects: [{dir: b}]", "b/x.tf"), ""},
	} {
		var changed, got []string
		for _, name := range slices.Concat(slices.Collect(maps.Keys(tc.before)), slices.Collect(maps.Keys(tc.after))) {
			old, was := tc.before[name]
			if now, is := tc.after[name]; was != is || old != now {
				changed = append(changed, name)
			}
		}
		deleted, moved, err := load(t, "", Defaults{}, tc.after).Deleted(load(t, "", Defaults{}, tc.before), changed)
		for _, p := range must(deleted, err)(t) {
			got = append(got, "deleted "+p.String())
		}
		for _, m := range moved {
			got = append(got, "moved "+m.From.String()+" to "+m.To)
		}
		equal(t, name, strings.Join(got, " "), tc.want)
	}
}

func TestTheBaseBranchSaysWhichConfigIsRead(t *testing.T) {
	for _, tc := range []struct{ head, changed, inBase, want string }{
		{"atoll.yaml atlantis.yaml", "atoll.yaml", "atlantis.yaml", "atlantis.yaml"},
		{"atoll.yaml atlantis.yaml", "atoll.yaml", "atoll.yaml atlantis.yaml", "atoll.yaml"},
		{"atoll.yaml", "atoll.yaml atlantis.yaml", "atlantis.yaml", "atoll.yaml"}, // a rename
		{"atoll.yaml", "atoll.yaml", "", "atoll.yaml"},
		{"atoll.yaml", "atoll.yaml", "atlantis.yaml", ""},               // a branch from before the config
		{"atoll.yaml atlantis.yaml", "atoll.yaml", "", "atlantis.yaml"}, // a hook has generated the second
	} {
		f := files{}
		for name := range strings.FieldsSeq(tc.head) {
			f[name] = "version: 3"
		}
		repo := must(rulesOf(t, "", Defaults{}).LoadChange(f.tree(), strings.Fields(tc.changed), strings.Fields(tc.inBase)))(t)
		equal(t, fmt.Sprint(tc), repo.File, tc.want)
	}
}

func TestEditedConfig(t *testing.T) {
	const workflows = "\nworkflows: {big: {plan: {steps: [plan: {extra_args: [-var=size=9]}]}}}"
	const two = "projects: [{dir: a, name: prod}, {dir: a, name: qa, workspace: qa}]"
	for name, tc := range map[string]struct{ before, after, selected, deleted string }{
		"a new workspace":      {"projects: [{dir: a, name: prod}]", two, "qa", ""},
		"a workspace removed":  {two, "projects: [{dir: a, name: prod}]", "", "qa"},
		"one of two backends":  {"projects: [{dir: a, name: prod}, {dir: a, name: qa, workflow: big}]", "projects: [{dir: a, name: prod}]", "", "qa"},
		"a second backend":     {"projects: [{dir: a, name: prod}]", "projects: [{dir: a, name: prod}, {dir: a, name: qa}]", "qa", ""},
		"another workflow":     {"projects: [{dir: a}]", "projects: [{dir: a, workflow: big}]", "a", ""},
		"its own patterns":     {"projects: [{dir: a}]", "projects: [{dir: a, workflow: big, autoplan: {when_modified: ['*.tf']}}]", "", ""},
		"renamed":              {"projects: [{dir: a, name: old}]", "projects: [{dir: a, name: new}]", "", ""},
		"discovered until now": {"projects: []", "projects: [{dir: a, name: prod}]", "", ""},
		"left to discovery":    {"projects: [{dir: a, name: prod}]", "projects: []", "", ""},
	} {
		before, after := load(t, "*", Defaults{}, v3(tc.before+workflows, "a/x.tf")), load(t, "*", Defaults{}, v3(tc.after+workflows, "a/x.tf"))
		equal(t, name+": selected", ids(after.Reconfigured(before)), tc.selected)
		equal(t, name+": deleted", fmt.Sprint(after.Removed(before)), "["+tc.deleted+"]")
	}
}
