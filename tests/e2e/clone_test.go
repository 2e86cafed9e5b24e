package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

// addToLFS puts a file on a repository's main branch, and its content in LFS.
func (r *rig) addToLFS(t *testing.T, repo *harness.Repo, name, content string) {
	t.Helper()
	lfs := "--exec-path=" + filepath.Dir(harness.Tool(t, "git-lfs"))
	clone := repo.Clone(t, r.Gitea.Author)
	clone.Git(t, "config", "filter.lfs.clean", "git-lfs clean -- %f")
	must(t, os.WriteFile(filepath.Join(clone.Dir, ".gitattributes"), []byte(name+" filter=lfs -text\n"), 0o644))
	must(t, os.WriteFile(filepath.Join(clone.Dir, name), []byte(content), 0o644))
	clone.Git(t, lfs, "add", ".")
	clone.Git(t, lfs, "commit", "-m", "add "+name)
	clone.Git(t, lfs, "lfs", "push", "origin", harness.MainBranch)
	clone.Git(t, "push", "--no-verify")
}

// addSubmodule puts the main branch of sub at dir on a repository's main branch.
func (r *rig) addSubmodule(t *testing.T, repo *harness.Repo, dir string, sub *harness.Repo, url string) {
	t.Helper()
	commit := strings.TrimSpace(sub.Clone(t, r.Gitea.Author).Git(t, "rev-parse", "HEAD"))
	clone := repo.Clone(t, r.Gitea.Author)
	clone.Git(t, "update-index", "--add", "--cacheinfo", "160000,"+commit+","+dir)
	clone.Git(t, "config", "-f", ".gitmodules", "submodule."+dir+".path", dir)
	clone.Git(t, "config", "-f", ".gitmodules", "submodule."+dir+".url", url)
	clone.Git(t, "add", ".gitmodules")
	clone.Git(t, "commit", "-m", "add "+dir)
	clone.Git(t, "push")
}

// copies is a resource whose apply copies a file of the checkout beside the journal, as "copy".
func (r *rig) copies(path string) string {
	return r.expand(fmt.Sprintf(`resource "terraform_data" "copy" {
  provisioner "local-exec" { command = "cp %s JOURNAL/copy" }
}
`, path))
}

// withModule gives the repository a submodule "lib", which has a module that copies a
// file from LFS in a submodule of its own. It returns a project that calls the module.
func (r *rig) withModule(t *testing.T) map[string]string {
	t.Helper()
	data := r.Gitea.NewRepo(t, nil)
	r.addToLFS(t, data, "data.bin", "nested content")
	lib := r.Gitea.NewRepo(t, map[string]string{"main.tf": r.copies("${path.module}/data/data.bin")})
	r.addSubmodule(t, lib, "data", data, "../"+data.Name+".git")
	r.addSubmodule(t, r.repo, "lib", lib, r.Forge.URL+"/"+lib.FullName())
	return map[string]string{"app/main.tf": r.journal.LocalState("app") + `module "lib" { source = "../lib" }`}
}

// Green means done.
func TestLFSFileIsPlannedAndAppliedAsItsContent(t *testing.T) {
	long(t)
	r := start(t, 1)
	var fetches atomic.Int32
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if strings.HasSuffix(req.URL.Path, "/info/lfs/objects/batch") {
			fetches.Add(1)
		}
		next.ServeHTTP(w, req)
	})
	r.addToLFS(t, r.repo, "data.bin", "real content")
	pull := r.repo.OpenPull(t, "feature", map[string]string{
		"app/main.tf": r.journal.LocalState("app") + r.copies("../data.bin") + `output "data" { value = file("../data.bin") }`,
	})
	pull.Answer(t, 1, "| planned |", `"real content"`)
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "the applied file", r.read(t, "copy"), "real content")
	equal(t, "fetches from LFS", fetches.Load(), 1)
}

// Green means done.
func TestLFSFileIsRefusedWithoutGitLFS(t *testing.T) {
	long(t)
	bin := t.TempDir()
	git, err := exec.LookPath("git")
	must(t, err)
	must(t, os.Symlink(git, filepath.Join(bin, "git")))
	must(t, os.Symlink(harness.Tool(t, "tofu"), filepath.Join(bin, "tofu")))
	r := prepare(t, harness.ClusterConfig{Size: 1, Env: []string{"PATH=" + bin}})
	harness.Start(t, r.Nodes...)
	r.addToLFS(t, r.repo, "data.bin", "real content")
	pull := r.open(t, "feature", "app")
	pull.Answer(t, 1, "data.bin", "git-lfs is not on this node's PATH")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/plan", "failure")
}

// Green means done.
func TestSubmodulesArePlannedAndApplied(t *testing.T) {
	r := start(t, 1, "--checkout-strategy", "merge")
	pull := r.repo.OpenPull(t, "feature", r.withModule(t))
	pull.Answer(t, 1, "| 1 | 0 | 0 | planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "the applied file", r.read(t, "copy"), "nested content")
}

func TestSubmoduleOutsideTheAllowlistGetsNoToken(t *testing.T) {
	long(t)
	r := prepare(t, harness.ClusterConfig{Size: 1})
	secret := r.Gitea.NewOrgRepo(t, nil)
	r.Nodes[0].Args = append(r.Nodes[0].Args, "--repo-allowlist", "127.0.0.1/"+r.repo.FullName())
	harness.Start(t, r.Nodes...)
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if strings.Contains(req.URL.Path, secret.FullName()) && req.Header.Get("Authorization") != "" {
			t.Errorf("%s was sent a credential", req.URL)
		}
		next.ServeHTTP(w, req)
	})
	r.addSubmodule(t, r.repo, "lib", secret, "../../"+secret.FullName()+".git")
	r.open(t, "feature", "app").Answer(t, 1, secret.FullName()+" is not in --repo-allowlist")
}

// Apply what was reviewed.
func TestWhatHooksAndStepsDoWithGitReachesTheApply(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, `
repos:
- id: /.*/
  pre_workflow_hooks:
  - run: git submodule update --init --recursive && git lfs pull && git fetch origin
  - commands: plan
    run: |
      git config user.name hook && git config user.email hook@example.com &&
      echo made > made.txt && git add made.txt && git commit -m generated
workflows:
  default:
    plan:
      steps: [{run: git tag planned}, init, plan]
    apply:
      steps:
      - apply
      - run: |
          { git log -1 --format='%an %s' planned; git describe --abbrev=0; git diff --name-only origin/main...
            git diff-index --name-only HEAD -- ../made.txt; git -C ../lib log -1 --format=%s; } > JOURNAL/git
`, "--write-git-creds")
	files := r.withModule(t)
	clone := r.repo.Clone(t, r.Gitea.Author)
	clone.Git(t, "tag", "-a", "-m", "first", "v1")
	clone.Git(t, "push", "--tags")
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "| planned |")

	// Without its mirrors and checkouts, the node is like any other.
	n := r.Nodes[0]
	n.Stop(t)
	must(t, os.RemoveAll(filepath.Join(n.Dir, "mirrors")))
	must(t, os.RemoveAll(r.WorkDir))
	harness.Start(t, n)
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "what git says in the apply", r.read(t, "git"), "hook generated\nv1\napp/main.tf\nmade.txt\nadd data\n")
	equal(t, "the applied file", r.read(t, "copy"), "nested content")
}

// Upgrades lose nothing.
func TestReleasedBuildAppliesAPlanWithSubmodulesAndLFS(t *testing.T) {
	long(t)
	r := configured(t, 1, "workflows: {default: {plan: {steps: [{run: git tag planned}, init, plan]}}}")
	n := r.Nodes[0]
	n.Env = append(n.Env, "ATOLL_MAX_FORMAT=1")
	harness.Start(t, n)
	pull := r.repo.OpenPull(t, "feature", r.withModule(t))
	pull.Answer(t, 1, "| 1 | 0 | 0 | planned |")

	n.Stop(t)
	n.Binary = released()
	harness.Start(t, n)
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "the applied file", r.read(t, "copy"), "nested content")
}
