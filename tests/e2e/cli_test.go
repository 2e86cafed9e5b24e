package e2e

import (
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

func TestTheCLITakesWhatPeopleType(t *testing.T) {
	r := start(t, 1)
	pull, repo := r.planned(t, "feature", "db", "net"), r.repo.FullName()
	other := r.NewRepo(t, nil)
	other.OpenPull(t, "feature", r.journal.Project("db", "1")).Answer(t, 1, "| planned |")
	r.AwaitIdle(t)

	want := r.cli(t, "why", "--json", repo+"#1")
	contains(t, want, repo, "planned")
	page := r.Nodes[0].URL + "/ui/pulls/" + r.Locks(t)[0].Host + "/" + repo + "/1"
	for _, name := range []string{path.Base(repo) + "#1", pull.URL, pull.URL + "/files#top", page} {
		equal(t, name, r.cli(t, "why", name, "--json"), want)
	}
	contains(t, r.exits(t, 5, "", "why", "nothing#1"), repo, other.FullName())
	contains(t, r.exits(t, 2, "", "why", path.Dir(repo)), "is not a pull request")
	equal(t, "lines about the pull request's locks", strings.Count(r.cli(t, "locks", "list", "--repo", pull.URL), "\n"), 3)

	lacks(t, r.cli(t, "runs", "list"), "find projects")
	contains(t, r.cli(t, "runs", "list", "--limit", "3"), "db/default", "net/default")
	for _, flag := range []string{"--all", "--kind=find projects", "--job=" + r.Runs(t)[0].Job} {
		contains(t, r.cli(t, "runs", "list", flag), "find projects")
	}
	contains(t, r.cli(t, "runs", "list", "--json"), `"resolve"`)

	contains(t, r.exits(t, 2, "", "locks", "release", "db", "--yes"), "fits 2 locks", repo+"#1", other.FullName()+"#1")
	contains(t, r.exits(t, 5, "", "locks", "release", "db", repo+"#2", "--yes"), "has no lock")
	contains(t, r.exits(t, 1, "n\n", "locks", "release", "./net/"), repo+"#1 on net/default", "not confirmed")
	equal(t, "locks", len(r.Locks(t)), 3)
	r.cli(t, "locks", "release", "db/default", "--repo", other.FullName(), "--yes")
	r.cli(t, "locks", "release", "net", pull.URL, "--yes")
	locks := r.Locks(t)
	equal(t, "the lock that is left", []any{len(locks), locks[0].Repo, locks[0].Dir}, []any{1, repo, "db"})
	r.cli(t, "locks", "release", locks[0].ID, "--yes")
	equal(t, "locks", r.Locks(t), nil)

	files := r.journal.Project("app", "1")
	maps.Copy(files, r.journal.Project("web", "1"))
	r.repo.Push(t, "main", files)
	out, err := r.Command("plan", repo, "--ref", "main").Output()
	must(t, err)
	contains(t, string(out), "==> app/default: plan succeeded", "==> web/default: plan succeeded")

	equal(t, "the words after --", r.cli(t, "lock", "run", "deploy", "--ttl", "1m", "--", "echo", "a", "--wait", "1s"), "a --wait 1s\n")
}

func TestThisCLIListsTheRunsOfTheReleasedServer(t *testing.T) {
	long(t)
	r := prepare(t, harness.ClusterConfig{Size: 1})
	r.Nodes[0].Binary = released()
	harness.Start(t, r.Nodes...)
	r.planned(t, "feature", "db")
	contains(t, r.cli(t, "runs", "list"), "db/default")
}
