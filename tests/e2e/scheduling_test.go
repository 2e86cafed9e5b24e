package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// held is a workflow whose plans are in the journal, and wait while their pull request's branch is held.
const held = `
workflows:
  default:
    plan:
      steps:
      - run: |
          echo begin $REPO_REL_DIR >> JOURNAL/journal
          while [ -e JOURNAL/hold-$HEAD_BRANCH_NAME ] && ! rmdir JOURNAL/pass 2>/dev/null; do sleep 0.05; done
          echo end $REPO_REL_DIR >> JOURNAL/journal
`

func emptyProjects(prefix string, n int) map[string]string {
	files := map[string]string{}
	for i := range n {
		files[fmt.Sprintf("%s%d/main.tf", prefix, i)] = ""
	}
	return files
}

func (r *rig) awaitBegun(t *testing.T, n int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(n, " runs to begin"), func() bool { return strings.Count(strings.Join(r.journal.Lines(), "\n"), "begin") >= n })
}

func TestSmallChangeIsNotStuckBehindALargeOne(t *testing.T) {
	long(t)
	r := configured(t, 3, held, "--run-slots", "1")
	// The third node is no founder, so it does not vote.
	worker := r.Nodes[2]
	r.Nodes[0].Args = append(r.Nodes[0].Args, "--bootstrap-expect", "1", "--join", r.Nodes[0].PeerAddr())
	for _, n := range r.Nodes[1:] {
		n.Args = append(n.Args, "--bootstrap-expect", "0", "--join", r.Nodes[0].PeerAddr())
	}
	harness.Start(t, r.Nodes[:2]...)
	r.journal.Hold(t, "large")
	large := r.repo.OpenPull(t, "large", emptyProjects("env", 500))
	r.awaitBegun(t, 2)

	// A node that joins takes work at once.
	harness.Start(t, worker)
	r.awaitBegun(t, 3)
	r.awaitStatus(t, "node3  non-voter  up     1/1")

	small := r.repo.OpenPull(t, "small", emptyProjects("db", 1))
	harness.Eventually(t, "the small one to wait for a slot", func() bool { return len(r.runs(t, "resolve")) == 2 })
	must(t, os.Mkdir(r.journal.Path("pass"), 0o755)) // one of the large one's runs ends
	small.Answer(t, 1, "| planned, changes unknown |")
	if lines := r.journal.Lines(); slices.Index(lines, "begin db0") != 4 {
		t.Errorf("it did not get the first free slot: %q", lines)
	}
	large.Ask(t, "atoll cancel", "Cancelling")
}

func TestLimitHoldsAcrossALeaderChange(t *testing.T) {
	long(t)
	r := startConfigured(t, 3, "concurrency: {datadog: 2}\nrepos: [{id: /.*/, concurrency: [datadog]}]"+held)
	releaseA, releaseB := r.journal.Hold(t, "a"), r.journal.Hold(t, "b")
	a, b := r.repo.OpenPull(t, "a", emptyProjects("a", 4)), r.repo.OpenPull(t, "b", emptyProjects("b", 4))
	r.awaitBegun(t, 2)
	harness.Eventually(t, "both to be resolved", func() bool { return len(r.runs(t, "plan")) == 8 })

	leader := r.Leader(t)
	leader.Kill()
	a.Ask(t, "atoll help", "`atoll plan`") // the new leader is at work
	harness.Start(t, leader)
	releaseA()
	releaseB()
	a.Answer(t, 2, "Ran Plan for 4 projects")
	b.Answer(t, 1, "Ran Plan for 4 projects")
	running, most := 0, 0
	for _, line := range r.journal.Lines() {
		running += map[bool]int{true: 1, false: -1}[strings.HasPrefix(line, "begin")]
		most = max(most, running)
	}
	equal(t, "the most runs at once", most, 2)
}

func TestNodeSelectors(t *testing.T) {
	r := configured(t, 3, `
repos:
- id: /.*/
  allowed_overrides: [workflow]
  apply_node_selector: {lifetime: steady}
  pre_workflow_hooks: [{run: "true", commands: apply}]
workflows:
  private: {node_selector: {network: private}}
  nowhere: {node_selector: {network: none}}
`, "--node-timeout", "2s")
	r.Nodes[1].Args = append(r.Nodes[1].Args, "--node-label", "lifetime=steady")
	r.Nodes[2].Args = append(r.Nodes[2].Args, "--node-label", "lifetime=steady", "--node-label", "network=private", "--node-reserved")
	harness.Start(t, r.Nodes...)
	r.awaitStatus(t, "lifetime=steady,network=private")
	r.awaitStatus(t, "up,reserved")
	pull := r.repo.OpenPull(t, "feature", r.with(`
version: 3
projects: [{dir: a}, {dir: b, workflow: private}, {dir: c, workflow: nowhere}]
`, "a", "b", "c"))
	pull.Answer(t, 1, "Ran Plan for", "| `b` | 1 | 0 | 0 | planned |", "no node can take it", "labels `network=none`")
	equal(t, "the node that planned b", r.runs(t, "plan")[1].Node, "node3")
	equal(t, "runs on the reserved node", len(slices.DeleteFunc(r.Runs(t), func(run wire.Run) bool { return run.Node != "node3" })), 1)

	pull.Ask(t, "atoll apply -d a", "| applied |")
	if node := r.runner(t, "apply"); node == r.Nodes[0] {
		t.Errorf("%s applied without the label", node.Name)
	}
	r.Nodes[2].Kill()
	pull.Ask(t, "atoll apply -d b", "Nothing was applied", "labels `lifetime=steady, network=private`")
	harness.Start(t, r.Nodes[2])
	pull.Ask(t, "atoll apply -d b", "| applied |")
	equal(t, "the node that applied b", r.runner(t, "apply").Name, "node3")
}
