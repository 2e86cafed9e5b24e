package bench

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

const terragruntModule = `variable "content" {}

resource "local_file" "thing" {
  filename = "thing.txt"
  content  = var.content
}
`

func BenchmarkTerragrunt(b *testing.B) {
	begin(b)
	projects, providerMB := sized(30, 3), sized(500, 30)
	terragrunt, registry := harness.Tool(b, "terragrunt"), harness.StartRegistry(b)
	registry.Pad("local", int64(providerMB)*1e6)
	r := startRig(b, clusterSize, append(slices.Clone(registry.Env), "TG_TF_PATH=tofu")...)
	reportMemory := watchMemory(b, r.Cluster)
	repo := r.NewRepo(b, map[string]string{
		"modules/thing/main.tf": terragruntModule,
		"atlantis.yaml":         customConfig(projects, `terragrunt plan -input=false -out "$PLANFILE"`),
	})
	x := newBare(b, r, repo, "TF_PLUGIN_CACHE_DIR="+b.TempDir())
	barePlan := func() { x.each(b, projects, []string{terragrunt, "plan", "-input=false", "-out", "default.tfplan"}) }

	files, lockFile := terragruntUnits(projects, 0), warmPluginCache(b, x)
	for file := range maps.Clone(files) {
		files[filepath.Dir(file)+"/.terraform.lock.hcl"] = lockFile
	}
	pull, hook := r.open(b, repo, "change", files)
	before := registry.Downloads("local")
	first := r.plan(b, pull, hook, projects)
	note("Atoll's first push: %v, %d downloads", samples{first}, registry.Downloads("local")-before)
	x.clone(b, pull.Branch)
	barePlan()

	var ours, theirs samples
	var ourDownloads, theirDownloads int
	counted := func(downloads *int, work func()) func() {
		return func() {
			before := registry.Downloads("local")
			work()
			*downloads += registry.Downloads("local") - before
		}
	}
	for round := range rounds(1) {
		hook := r.push(b, pull, terragruntUnits(projects, round+1))
		inTurn(round, counted(&ourDownloads, func() {
			ours = append(ours, r.plan(b, pull, hook, projects))
		}), counted(&theirDownloads, func() {
			settle()
			theirs = append(theirs, timed(func() {
				must(b, x.run(x.dir, "git", "pull", "--quiet", "--ff-only"))
				barePlan()
			}))
		}))
	}
	if theirDownloads > 0 {
		b.Fatalf("the baseline's caches were not warm: it downloaded %d times", theirDownloads)
	}
	note("Atoll: %v", ours)
	note("bare:  %v", theirs)
	compare(fmt.Sprintf("%d Terragrunt projects, %d MB provider, second push", projects, providerMB), seconds(ours.median()), seconds(theirs.median()), atMost(1.5))
	limit("Terragrunt, downloads after the first push", figure{float64(ourDownloads), "%.0f"}, atMost(0))
	reportMemory("Terragrunt", 100)
}

func terragruntUnits(projects, version int) map[string]string {
	files := map[string]string{}
	for i := range projects {
		files[projectDir(i)+"/terragrunt.hcl"] = fmt.Sprintf("terraform { source = \"../../modules//thing\" }\ninputs = { content = \"version %d\" }\n", version)
	}
	return files
}

// warmPluginCache fills the baseline's cache with a single init, since parallel
// ones would corrupt it, and returns the lock file without which it is not used.
func warmPluginCache(b *testing.B, x *bare) string {
	b.Helper()
	dir := b.TempDir()
	must(b, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(terragruntModule), 0o644))
	must(b, x.run(dir, harness.Tool(b, "tofu"), "init", "-input=false"))
	lockFile, err := os.ReadFile(filepath.Join(dir, ".terraform.lock.hcl"))
	must(b, err)
	return string(lockFile)
}
