package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

var coldPlans = flag.Int("cold-plans", 0, "the number of projects in TestColdParallelPlans, which then takes three nodes")

func (r *rig) providerProject(name, content string) string {
	return r.journal.LocalState(name) + fmt.Sprintf("resource \"local_file\" \"it\" {\n  filename = %q\n  content  = %q\n}\n", r.journal.Path(name), content)
}

// largeBlobs counts a node's blobs that could be providers.
func largeBlobs(n *harness.Node) (count int) {
	entries, _ := os.ReadDir(filepath.Join(n.Dir, "blobs"))
	for _, e := range entries {
		if info, err := e.Info(); err == nil && info.Size() > 1<<20 {
			count++
		}
	}
	return count
}

// Every plan runs at once, on empty caches. A third of them have a lock file
// from another platform, and a third do their init in a run step.
func TestColdParallelPlans(t *testing.T) {
	long(t)
	t.Parallel()
	size, projects := 1, 3
	if *coldPlans > 0 {
		size, projects = 3, *coldPlans
	}
	for _, tool := range []struct{ program, distribution, host string }{
		{"terraform", "terraform", "registry.terraform.io"}, {"tofu", "opentofu", "registry.opentofu.org"},
	} {
		t.Run(tool.program, func(t *testing.T) {
			harness.Tool(t, tool.program)
			registry := harness.StartRegistry(t)
			r := prepare(t, harness.ClusterConfig{
				Size: size, Env: append(registry.Env, "TF_PLUGIN_CACHE_DIR="+t.TempDir()),
				Args: []string{
					"--default-tf-distribution", tool.distribution, "--run-slots", strconv.Itoa((projects + size - 1) / size),
					"--repo-config-json", fmt.Sprintf(`{"repos": [{"id": "/.*/", "allowed_overrides": ["workflow"]}],
						"workflows": {"script": {"plan": {"steps": [{"run": "%s init"}, "plan"]}}}}`, tool.program),
				},
			})
			harness.Start(t, r.Nodes...)
			files := map[string]string{"atlantis.yaml": "version: 3\nprojects:\n"}
			for i := range projects {
				name := fmt.Sprintf("p%02d", i)
				files[name+"/main.tf"] = r.providerProject(name, "planned")
				files["atlantis.yaml"] += "- dir: " + name + "\n"
				switch i % 3 {
				case 1:
					files["atlantis.yaml"] += "  workflow: script\n"
				case 2:
					files[name+"/.terraform.lock.hcl"] = fmt.Sprintf("provider \"%s/hashicorp/local\" {\n  version = %q\n  hashes  = [%q]\n}\n",
						tool.host, registry.Version("local"), registry.ZipHash(t, "local"))
				}
			}
			pull := r.repo.OpenPull(t, "cold", files)
			answer := pull.Answer(t, 1, "Ran Plan for")
			planned, downloads := strings.Count(answer, "| planned |"), registry.Downloads("local")
			t.Logf("%d of %d plans succeeded on %d nodes, with %d downloads", planned, projects, size, downloads)
			// This mirror publishes no checksums, so only a download under a lock
			// file shows that the package has that file's zh.
			if planned != projects || downloads > 2*size {
				t.Fatalf("want every plan, and at most 2 downloads a node:\n%s", answer)
			}

			for _, n := range r.Nodes {
				harness.Eventually(t, "the provider's blob on "+n.Name, func() bool { return largeBlobs(n) > 0 })
				equal(t, "large blobs on "+n.Name, largeBlobs(n), 1)
				must(t, os.RemoveAll(filepath.Join(n.Dir, "providers")))
			}
			pull.Ask(t, "atoll apply -d p01", "Apply complete")
			equal(t, "downloads after an apply without the cache", registry.Downloads("local"), downloads)
		})
	}
}

func TestTerragruntApplyNeedsNoRegistry(t *testing.T) {
	long(t)
	registry := harness.StartRegistry(t)
	r := prepare(t, harness.ClusterConfig{Size: 1, Env: append(registry.Env, "TG_TF_PATH=tofu"), Args: []string{"--repo-config-json", fmt.Sprintf(`{"workflows": {"default": {
		"plan": {"steps": [{"run": "%[1]s plan -out $PLANFILE"}]}, "apply": {"steps": [{"run": "%[1]s apply $PLANFILE"}]}}}}`, harness.Tool(t, "terragrunt"))}})
	harness.Start(t, r.Nodes...)
	pull := r.repo.OpenPull(t, "feature", map[string]string{
		"live/a/terragrunt.hcl": `terraform { source = "../../modules//thing" }`,
		"modules/thing/main.tf": fmt.Sprintf("resource \"local_file\" \"it\" {\n  filename = %q\n  content = \"made\"\n}\n", r.journal.Path("made")),
	})
	pull.Answer(t, 1, "| planned |")
	registry.Down.Store(true)
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "the file", r.read(t, "made"), "made")
}
