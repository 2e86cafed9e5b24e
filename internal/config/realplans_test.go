package config

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/inputs"
	"github.com/atoll/atoll/tests/harness"
)

var seeds = flag.Uint64("seeds", 4, "how many repositories TestEveryProjectWhosePlanDiffersIsSelected generates")

// For each project of a generated repository, the test changes every file that
// would not select it, all at once. Its real plan must stay the same.
func TestEveryProjectWhosePlanDiffersIsSelected(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			g := newGenerated(seed)
			repo := must(rulesOf(t, "", Defaults{Distribution: fsm.OpenTofu}).Load(g.tree(t)))(t)
			selects := func(dir string, changed ...string) bool {
				return slices.ContainsFunc(must(repo.Changed(changed, true))(t), func(p Project) bool { return p.Dir == dir })
			}
			equal(t, "projects", ids(must(repo.Changed(slices.Collect(maps.Keys(g.files)), true))(t)), strings.Join(slices.Sorted(slices.Values(g.projects)), " "))
			for _, dir := range g.projects {
				var unselected, selected []string
				for name := range g.files {
					if selects(dir, name) {
						selected = append(selected, name)
					} else {
						unselected = append(unselected, name)
					}
				}
				before := g.plan(t, dir, nil)
				if after := g.plan(t, dir, unselected); after != before {
					t.Errorf("the plan of %s depends on one of %v, which do not select it:\n%s\n%s\nfiles: %q", dir, unselected, before, after, g.files)
				}
				if len(unselected) == 0 || g.plan(t, dir, selected) == before {
					t.Errorf("nothing is shown of %s: %d files select it, and %d do not", dir, len(selected), len(unselected))
				}
			}
		})
	}
}

// mark is in every generated file, at a place from which it reaches the plan of whoever uses the file.
const mark = "MARK"

type generated struct {
	*rand.Rand
	files, links map[string]string
	projects     []string
	modules      []string
	count        int
}

func newGenerated(seed uint64) *generated {
	g := &generated{Rand: rand.New(rand.NewPCG(seed, 0)), files: map[string]string{"README.md": mark}, links: map[string]string{}}
	for _, dir := range []string{"modules/a", "lib/deep/b", "lib/c"} {
		g.module(dir, false)
		g.modules = append(g.modules, dir)
	}
	for _, dir := range []string{"live/net", "app"} {
		g.module(dir, true)
		g.projects = append(g.projects, dir)
	}
	g.unit("tg/prod/db")
	g.files["modules/uses/main.tf"] = "module \"b\" { source = \"../../lib/deep/b\" }\nmodule \"c\" { source = \"../../lib/c\" }\n"
	return g
}

// data adds a file in some directory, and returns its path from dir.
func (g *generated) data(dir, extension, content string) string {
	g.count++
	name := path.Join([]string{dir, dir + "/files", "shared", path.Dir(dir)}[g.IntN(4)], fmt.Sprint("f", g.count, extension))
	g.files[name] = content
	return relative(dir, name)
}

func relative(from, to string) string {
	rel, _ := filepath.Rel(from, to)
	return rel
}

// module writes a module whose output shows everything that it reads, in ways that are drawn at random.
func (g *generated) module(dir string, isRoot bool) {
	var code strings.Builder
	values := []string{`"` + mark + `"`}
	for i := range 4 {
		var value string
		switch way := g.IntN(10); {
		case way == 0:
			value = fmt.Sprintf(`templatefile("${path.module}/%s", {})`, g.data(dir, ".tpl", mark))
		case way == 1:
			file := g.data(dir, ".txt", mark)
			fmt.Fprintf(&code, "locals { dir%d = \"${path.module}/%s\" }\n", i, path.Dir(file))
			value = fmt.Sprintf(`filemd5("${local.dir%d}/%s")`, i, path.Base(file))
		case way == 2:
			file := g.data(dir, ".yaml", mark)
			value = fmt.Sprintf(`[for f in fileset("${path.module}/%[1]s", "*.yaml") : file("${path.module}/%[1]s/${f}")]`, path.Dir(file))
		case way == 3:
			file := g.data(dir, ".json", `"`+mark+`"`)
			fmt.Fprintf(&code, "variable \"name%d\" { default = %q }\n", i, strings.TrimSuffix(path.Base(file), ".json"))
			value = fmt.Sprintf(`jsondecode(file(format("%%s/%s/%%s.json", path.module, var.name%d)))`, path.Dir(file), i)
		case way == 4:
			g.links[fmt.Sprint(dir, "/link", i, ".tf")] = relative(dir, fmt.Sprint("linked/", dir, i, ".hcl"))
			g.files[fmt.Sprint("linked/", dir, i, ".hcl")] = fmt.Sprintf("locals { linked%d = %q }", i, mark)
			value = fmt.Sprint("local.linked", i)
		case way == 5 && isRoot:
			fmt.Fprintf(&code, "variable \"path%d\" {}\n", i)
			g.files[fmt.Sprint(dir, "/v", i, ".auto.tfvars")] = fmt.Sprintf("path%d = %q", i, g.data(dir, ".pem", mark))
			value = fmt.Sprintf("file(var.path%d)", i)
		case way == 6:
			g.files[fmt.Sprint(dir, "/j", i, ".tf.json")] = fmt.Sprintf(`{"locals": {"json%d": "${file(\"${path.module}/%s\")}"}}`, i, g.data(dir, ".txt", mark))
			value = fmt.Sprint("local.json", i)
		case way >= 7 && len(g.modules) > 0:
			fmt.Fprintf(&code, "module \"m%d\" { source = %q }\n", i, "./"+relative(dir, g.modules[g.IntN(len(g.modules))]))
			value = fmt.Sprintf("module.m%d.all", i)
		default:
			value = fmt.Sprintf(`file("${path.module}/%s")`, g.data(dir, "", mark))
		}
		values = append(values, value)
	}
	g.files[dir+"/main.tf"] = code.String() + "variable \"given\" { default = \"\" }\noutput \"all\" { value = [var.given, " + strings.Join(values, ", ") + "] }\n"
}

// unit writes a Terragrunt unit, whose source is copied with the whole repository.
func (g *generated) unit(dir string) {
	account := []string{"tg", "tg/prod"}[g.IntN(2)]
	g.files["tg/account.hcl"], g.files[account+"/account.hcl"] = `locals { id = "`+mark+`" }`, `locals { id = "`+mark+`" }`
	g.files["tg/root.hcl"] = `locals { account = read_terragrunt_config(find_in_parent_folders("account.hcl")) }
inputs = { root = "` + mark + `-${local.account.locals.id}" }`
	g.files["tg/_envcommon/db.hcl"] = fmt.Sprintf("locals { source = \"${get_parent_terragrunt_dir()}/../..//tg/source\" }\ninputs = { common = %q }", mark)
	g.files["tg/source/main.tf"] = fmt.Sprintf(`variable "root" {}
variable "common" {}
variable "own" {}
module "m" { source = "../../%s" }
output "all" { value = [var.root, var.common, var.own, module.m.all] }`, g.modules[g.IntN(len(g.modules))])
	g.files[dir+"/terragrunt.hcl"] = fmt.Sprintf(`include "root" { path = find_in_parent_folders("root.hcl") }
include "common" {
  path   = "${dirname(find_in_parent_folders("root.hcl"))}/_envcommon/db.hcl"
  expose = true
}
terraform { source = include.common.locals.source }
inputs = { own = file("%s") }`, g.data(dir, ".txt", mark))
	g.projects = append(g.projects, dir)
}

// write saves the repository, with another mark in the changed files.
func (g *generated) write(t *testing.T, changed []string) (root string) {
	root = t.TempDir()
	for name, content := range g.files {
		if slices.Contains(changed, name) {
			content = strings.ReplaceAll(content, mark, "CHANGED")
		}
		must(0, os.MkdirAll(filepath.Join(root, path.Dir(name)), 0o755))(t)
		must(0, os.WriteFile(filepath.Join(root, name), []byte(content), 0o644))(t)
	}
	for name, target := range g.links {
		must(0, os.Symlink(target, filepath.Join(root, name)))(t)
	}
	return root
}

func (g *generated) tree(t *testing.T) Tree {
	root, names := g.write(t, nil), slices.AppendSeq(slices.Collect(maps.Keys(g.files)), maps.Keys(g.links))
	return NewTree(inputs.Commit{Files: names, Links: g.links, Read: func(name string) ([]byte, error) { return os.ReadFile(filepath.Join(root, name)) }})
}

// plan returns the outputs that a real plan of a project gives.
func (g *generated) plan(t *testing.T, dir string, changed []string) string {
	root, tofu := g.write(t, changed), harness.Tool(t, "tofu")
	script := `$TG_TF_PATH init >&2 && $TG_TF_PATH plan -out $PLAN >&2 && $TG_TF_PATH show -json $PLAN`
	if g.files[dir+"/terragrunt.hcl"] != "" {
		script = `$TG plan -out $PLAN >&2 && $TG show -json $PLAN`
	}
	var stderr strings.Builder
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Stderr = filepath.Join(root, dir), &stderr
	cmd.Env = append(os.Environ(), "TG_TF_PATH="+tofu, "TG="+harness.Tool(t, "terragrunt"), "PLAN="+filepath.Join(t.TempDir(), "plan"))
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("plan %s: %v\n%s", dir, err, &stderr)
	}
	var plan struct {
		Outputs json.RawMessage `json:"output_changes"`
	}
	must(0, json.Unmarshal(out, &plan))(t)
	return string(plan.Outputs)
}
