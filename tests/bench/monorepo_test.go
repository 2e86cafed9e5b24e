package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

func BenchmarkPushToOneProject(b *testing.B) {
	begin(b)
	projects, resources := sized(30, 4), sized(700, 20)
	r := startRig(b, clusterSize)
	repo := r.NewRepo(b, nil)
	x := newBare(b, r, repo)
	pull, hook := r.open(b, repo, "change", terraformProjects(projects, resources, 0))
	r.plan(b, pull, hook, projects)
	var ours, theirs samples
	for round := range rounds(5) {
		file := projectDir(round%projects) + "/main.tf"
		hook := r.push(b, pull, map[string]string{file: terraformProjects(projects, resources, round+1)[file]})
		inTurn(round, func() {
			ours = append(ours, r.plan(b, pull, hook, projects))
		}, func() {
			x.discard(b)
			theirs = append(theirs, timed(func() { x.clone(b, pull.Branch); x.initAndPlan(b, projects) }))
		})
	}
	note("Atoll: %v", ours)
	note("bare:  %v", theirs)
	compare(fmt.Sprintf("a push to 1 of %d projects", projects), seconds(ours.median()), seconds(theirs.median()), atMost(0.2))
}

func BenchmarkManyDirectories(b *testing.B) {
	begin(b)
	changed := sized(200, 10)
	r := startRig(b, clusterSize)
	serversCPU := func() (total time.Duration) {
		for _, n := range r.Nodes {
			stat, err := readStat(n.Process().Pid())
			must(b, err)
			total += stat.own + stat.reaped
		}
		return total
	}
	measure := func(dirs int) figure {
		repo := r.NewRepo(b, nil)
		commitAll(b, repo.Clone(b, r.Gitea.Author), commandProjects(dirs, "true"))
		warmUp, hook := r.open(b, repo, "warm-up", terraformProjects(changed/5, changed/5, 1))
		r.plan(b, warmUp, hook, changed/5)
		r.close(b, warmUp)
		pull, hook := r.open(b, repo, "change", terraformProjects(changed, changed, 2))
		defer r.close(b, pull)
		settle()
		before := serversCPU()
		r.plan(b, pull, hook, changed)
		return perItem(changed, serversCPU()-before)
	}
	compare(fmt.Sprintf("CPU for %d projects among %d directories", changed, 10*changed), measure(10*changed), measure(changed), atMost(1.5))
}

// commitAll pushes more files than Gitea's API takes quickly.
func commitAll(b *testing.B, c *harness.Checkout, files map[string]string) {
	b.Helper()
	for name, content := range files {
		must(b, os.MkdirAll(filepath.Join(c.Dir, filepath.Dir(name)), 0o755))
		must(b, os.WriteFile(filepath.Join(c.Dir, name), []byte(content), 0o644))
	}
	c.Git(b, "-c", "core.bigFileThreshold=1", "add", ".") // straight into one pack
	c.Git(b, "-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--quiet", "--message", "fill")
	c.Git(b, "push", "--quiet")
}
