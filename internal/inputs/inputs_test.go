package inputs

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll/atoll/fsm"
)

// files is a commit. A content of "-> TARGET" is a symbolic link.
type files map[string]string

func (f files) model() *Model {
	c := Commit{Files: slices.Collect(maps.Keys(f)), Links: map[string]string{}}
	for name, content := range f {
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			c.Links[name] = target
		}
	}
	var m *Model
	c.Read = func(name string) ([]byte, error) {
		if content, ok := f[m.realPath(name)]; ok {
			return []byte(content), nil
		}
		return nil, fs.ErrNotExist
	}
	m = New(c)
	return m
}

// check tests that the project in live/net has the first files as inputs, and not the others.
func (f files) check(t *testing.T, inputs, others string, commands ...string) {
	t.Helper()
	for name := range strings.FieldsSeq(inputs + " " + others) {
		if _, ok := f[name]; !ok && !strings.Contains(name, "gone") {
			f[name] = ""
		}
	}
	m := f.model()
	set := m.Of(Root{Dir: "live/net", Workspace: "qa", Distribution: fsm.OpenTofu, Commands: commands})
	var got []string
	for name := range strings.FieldsSeq(inputs + " " + others) {
		if slices.Contains(slices.Collect(m.Change([]string{name}).In(set)), name) {
			got = append(got, name)
		}
	}
	if diff := cmp.Diff(inputs, strings.Join(got, " ")); diff != "" || m.Err() != nil {
		t.Errorf("%v (-want +got):\n%s", m.Err(), diff)
	}
}

func TestPathsInExpressions(t *testing.T) {
	const others = " README.md live/db/main.tf live/net/README.md"
	for _, tc := range []struct{ code, inputs, others string }{
		{``, "live/net/new.tf live/net/gone.tf live/net/a.auto.tfvars live/net/env/qa.tfvars live/net/.terraform.lock.hcl", "live/net/env/prod.tfvars live/net/sub/x.tf"},
		{`a = file("${path.module}/p.json")`, "live/net/p.json", "live/net/q.json"},
		{`a = jsondecode(file("../../data/gone.json")).x[0]`, "data/gone.json", "data/other.json"},
		{`a = templatefile("${path.root}/t/${var.env}.tpl", {b = filemd5("b")})`, "live/net/t/qa.tpl live/net/b", "live/net/t/notes.txt"},
		{`a = file(format("%s/../../c/%s.yaml", path.module, var.x))`, "c/a.yaml", "c/a.json"},
		{`a = file(join("/", [path.module, "..", "j.txt"]))`, "live/j.txt", "live/k.txt"},
		{`a = [for f in fileset("${path.module}/../../teams", "**/*.{yml,yaml}") : f]`, "teams/a.yml teams/b/c.yaml", "teams/OWNERS"},
		{`a = file(var.on ? "a.txt" : "b.txt")`, "live/net/a.txt live/net/b.txt", "live/net/c.txt"},
		{`source_dir = "src"`, "live/net/src/app/main.py", "live/net/srcs/x"},
		{`name = "src"`, "", "live/net/src/main.py"},
		{`source_dir = path.module`, "live/net/main.py", ""},
		{`name = "${basename(abspath(path.module))}-${split("/", path.cwd)[0]}"`, "", "live/net/notes-1.txt"},
		{`command = "bash ${path.module}/../../bin/run.sh --with=./x.cfg && python3 build.py"`, "bin/run.sh live/net/x.cfg live/net/build.py", "bin/other.sh"},
		{`description = "see ./notes.md"`, "", "live/net/notes.md"},
		{`a = file("${local.root}/data/a.txt")`, "data/a.txt", "data/b.txt"},
		{`source_dir = var.dir`, "live/net/code/x.js", ""},
		{`a = file(local.loop)`, "", ""},
	} {
		t.Run(tc.code, func(t *testing.T) {
			if strings.Contains(tc.code, "= path.module") {
				tc.inputs += " live/net/README.md"
				tc.others = "README.md"
			} else {
				tc.others += others
			}
			files{
				"live/net/main.tf": "resource \"a\" \"b\" {\n" + tc.code + "\n}",
				"live/net/vars.tf": "locals {\n root = \"${path.module}/../..\"\n loop = \"${local.loop}\"\n}\nvariable \"dir\" { default = \"code\" }",
			}.check(t, tc.inputs, tc.others)
		})
	}
}

func TestModulesAtAnyDepth(t *testing.T) {
	files{
		"live/net/main.tf":     "\uFEFF" + `module "m" { source = "../../lib/m" }` + "\r\n" + `module "r" { source = "lib/unused/aws" }`,
		"live/net/sub.tf.json": `{"module": {"v": [{"source": "../../vendor-gone/net"}]}, "locals": {"x": "${file(\"j.txt\")}"}}`,
		"lib/m/main.tf":        `module "n" { source = "./n" }` + "\n" + `output "o" { value = [file("root.txt"), templatefile("${path.module}/t.tpl", {})] }`,
		"lib/m/t.tpl":          `${file("from-template.txt")}`,
		"lib/m/n/main.tf":      `module "loop" { source = ".." }`,
	}.check(t, "lib/m/main.tf lib/m/n/new.tofu lib/m/t.tpl live/net/root.txt live/net/from-template.txt live/net/j.txt vendor-gone",
		"lib/m/README.md lib/m/root.txt lib/m/examples/x.tf lib/unused/aws/x.tf")
}

func TestSymbolicLinks(t *testing.T) {
	files{
		"live/net/providers.tf": "-> ../../shared/providers.tf",
		"live/net/lib":          "-> ../../lib",
		"live/net/self":         "-> .",
		"live/net/conf/a.yaml":  "-> ../../../shared/hop",
		"shared/hop":            "-> a.yaml",
		"shared/providers.tf":   `module "m" { source = "./lib/m" }` + "\n" + `locals { f = fileset("conf", "*") }`,
		"lib/m/main.tf":         `module "n" { source = "../../far/n" }`,
	}.check(t, "shared/providers.tf lib/m/main.tf far/n/x.tf live/net/lib shared/a.yaml shared/hop", "shared/other.tf lib/other/x.tf")
}

func TestWorkflowsAndVariableFiles(t *testing.T) {
	files{"live/net/main.tf": "", "live/net/terraform.tfvars": `policy = "../../policies/a.json"`, "vars/qa.tfvars": `key = "k.pem"`}.
		check(t, "vars/qa.tfvars live/net/k.pem policies/a.json ci/plan.sh live/net/b/qa.hcl", "vars/prod.tfvars policies/b.json",
			"-var-file=../../vars/$WORKSPACE.tfvars", `sh "$DIR/../../ci/plan.sh" -backend-config=b/${WORKSPACE}.hcl -out $PLANFILE`)
}

func TestTerragrunt(t *testing.T) {
	files{
		"live/net/terragrunt.hcl": `
include "root" { path = find_in_parent_folders("root.hcl") }
include "common" {
  path   = "${dirname(find_in_parent_folders("root.hcl"))}/_envcommon/${basename(get_terragrunt_dir())}.hcl"
  expose = true
}
terraform { source = "${include.common.locals.base}//vpc" }
dependency "db" { config_path = "../db" }
inputs = { a = yamldecode(file("${get_repo_root()}/data/a.yaml")) }`,
		"root.hcl": `
locals {
  account = read_terragrunt_config(find_in_parent_folders("account.hcl"))
  region  = read_terragrunt_config(find_in_parent_folders("gone.hcl", "none"), {})
  repo    = get_repo_root()
}
terraform {
  extra_arguments "vars" { optional_var_files = ["${get_parent_terragrunt_dir()}/vars/${path_relative_to_include()}.tfvars"] }
}`,
		"live/account.hcl":    `locals { ids = jsondecode(file("${get_terragrunt_dir()}/ids.json")) }`,
		"_envcommon/net.hcl":  `locals { base = "${get_repo_root()}/modules" }`,
		"modules/vpc/main.tf": `module "s" { source = "../subnet" }` + "\n" + `output "o" { value = file("relative.txt") }`,
	}.check(t, "root.hcl live/account.hcl live/gone.hcl live/ids.json _envcommon/net.hcl modules/vpc/main.tf modules/subnet/x.tf modules/vpc/relative.txt data/a.yaml vars/live/net.tfvars",
		"account.hcl other/account.hcl _envcommon/db.hcl modules/db/main.tf live/db/terragrunt.hcl vars/live/db.tfvars README.md")
}

func TestRoots(t *testing.T) {
	const backend = "terraform {\n backend \"s3\" {}\n}\n"
	roots := files{
		"app/main.tf": `module "a" { source = "../lib/m" }` + "\n" + `module "b" { source = "../base" }`,
		"lib/m/x.tf":  "", "base/x.tf": backend, "modules/unused/x.tf": "", "modules/deployed/x.tf": backend,
		"vars/example.tfvars":      "",
		"tg/terragrunt.hcl":        `terraform { source = "../source" }`,
		"tg/unit/terragrunt.hcl":   `include { path = find_in_parent_folders() }`,
		"source/x.tf":              "",
		"parent/terragrunt.hcl":    `generate "p" { contents = "provider \"aws\" {}" }`,
		"generated/terragrunt.hcl": `generate "p" { contents = "resource \"a\" \"${local.b}\" {}" }`,
	}.model().Roots(fsm.Terraform)
	if diff := cmp.Diff("app base generated modules/deployed tg/unit", strings.Join(slices.Sorted(maps.Keys(roots)), " ")); diff != "" {
		t.Error(diff)
	}
}

func TestCodePastTheLimitsDependsOnEverything(t *testing.T) {
	var doubling strings.Builder
	fmt.Fprintf(&doubling, "locals {\n a = %q\n b = \"%s\"\n}", strings.Repeat("x", maxPath), strings.Repeat("${local.a}", 10_000))
	for name, code := range map[string]string{
		"deep":     "a = " + strings.Repeat("(", maxNesting+1),
		"long":     strings.Repeat("#\n", maxCode),
		"doubling": doubling.String(),
	} {
		t.Run(name, func(t *testing.T) { files{"live/net/main.tf": code}.check(t, "README.md", "") })
	}
}

func FuzzFile(f *testing.F) {
	f.Add("module \"m\" {\n source = \"./m\"\n}\nlocals { a = file(format(\"%s/x\", path.module)) }\n")
	f.Add(`{"module": {"m": {"source": "./${local.a}"}}, "terraform": [{"cloud": {"workspaces": {"name": null}}}]}`)
	f.Add("include { path = find_in_parent_folders() }\nlocals { a = read_terragrunt_config(local.a.locals.b) }")
	f.Fuzz(func(t *testing.T, code string) {
		m := files{"a/x.tf": code, "a/x.tf.json": code, "a/terragrunt.hcl": code, "terragrunt.hcl": code}.model()
		m.Roots(fsm.OpenTofu)
		if got := slices.Collect(m.Change([]string{"a/x.tf"}).In(m.Of(Root{Dir: "a"}))); !slices.Contains(got, "a/x.tf") {
			t.Errorf("the project's own file is not among %v", got)
		}
	})
}

func TestTerragruntCopiesTheUnitsFilesIntoItsSource(t *testing.T) {
	for _, source := range []string{"../../modules//vpc", "git::https://git.test/modules.git//vpc?ref=v1"} {
		files{
			"live/net/terragrunt.hcl": `terraform { source = "` + source + `" }`,
			"modules/vpc/main.tf":     `output "o" { value = file("${path.module}/rules.yaml") }`,
			"live/net/peer/main.tf":   "",
		}.check(t, "live/net/rules.yaml live/net/policies/a.json", "live/net/README.md live/net/peer/main.tf live/net/peer/rules.yaml live/rules.yaml")
	}
}

func TestFilesThatScriptsMention(t *testing.T) {
	scripts := func(name, code string) files {
		return files{
			name: code, "live/db/main.tf": "", "live/net/other.tf": "",
			"bin/zones.py":      "# unused.json\nimport lib.helper\nopen(os.path.join(ROOT, 'zones.json'))",
			"bin/lib/helper.py": "for f in os.listdir(ROOT / 'teams'): run(['jq', '-f', 'filter.jq'])",
			"bin/zones":         "#!/bin/sh\nexec python3 $(dirname $0)/zones.py",
		}
	}
	const read = "data/zones.json bin/lib/helper.py teams/a/gone.yaml filter.jq live/net/extra.csv"
	const others = "data/unused.json tools/other.py teams/README.md live/db/zones.json live/db/main.tf live/x.txt"
	for _, code := range []string{
		`data "external" "z" { program = ["python3", "${path.module}/../../bin/zones.py"] }`,
		`data "external" "z" { program = ["sh", "-c", "../../bin/zones | jq ."] }`,
	} {
		scripts("live/net/main.tf", code).check(t, read, others)
	}
	scripts("live/net/terragrunt.hcl", `inputs = { z = run_cmd("${get_repo_root()}/bin/zones") }`).check(t, read, others)
	scripts("live/net/main.tf", "").check(t, read, others, "python3 $REPO/bin/zones.py > zones.auto.tfvars")
	scripts("live/net/Makefile", "plan:\n\t../../bin/zones.py").check(t, read, others, "make plan")
	// A script that is only uploaded reads nothing of the repository.
	scripts("live/net/main.tf", `a = file("../../bin/zones.py")`).check(t, "bin/zones.py", read)
}
