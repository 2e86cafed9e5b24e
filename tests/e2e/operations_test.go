package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/transport"
)

// runbook runs a command that docs/operations.md must give, with a node's name for NAME.
func (r *rig) runbook(t *testing.T, command, name string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "operations.md"))
	must(t, err)
	if !slices.ContainsFunc(strings.Split(string(page), "\n"), func(line string) bool {
		line, _, _ = strings.Cut(line, "#")
		return strings.TrimSpace(line) == command
	}) {
		t.Fatalf("docs/operations.md does not give %q", command)
	}
	cmd := r.Command(strings.Fields(strings.ReplaceAll(command, "NAME", name))[1:]...)
	cmd.Stdin = strings.NewReader("y\n")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

func (r *rig) awaitThreeVoters(t *testing.T, via *harness.Node) {
	t.Helper()
	harness.Eventually(t, "the voters", func() bool {
		status, _ := via.Status()
		up := slices.DeleteFunc(slices.Clone(status.Nodes), func(n wire.Node) bool { return !n.Voter || !n.Alive })
		return len(status.Nodes) == 3 && len(up) == 3
	})
}

func TestPlansOutliveEachVoterInTurn(t *testing.T) {
	long(t)
	r := start(t, 3)
	var pulls []*harness.Pull
	for _, n := range r.Nodes {
		pulls = append(pulls, r.planned(t, n.Name, n.Name))
		n.Wipe(t)
		harness.Start(t, n)
		r.awaitThreeVoters(t, n)
		contains(t, r.runbook(t, "atoll nodes list", ""), n.Name)
	}
	for _, pull := range pulls {
		pull.Ask(t, "atoll apply", "| applied |")
	}
	equal(t, "lines in the journal", len(r.journal.Lines()), 2*len(pulls))
}

func TestGrowAndShrink(t *testing.T) {
	long(t)
	r := prepare(t, harness.ClusterConfig{Size: 5, Args: []string{"--bootstrap-expect", "0"}})
	first, key := r.Nodes[0], "ATOLL_CLUSTER_KEY="+transport.GenerateKey().Encode()
	first.Args, first.Env = append(first.Args, "--join", ""), append(first.Env, "ATOLL_CLUSTER_KEY=")
	harness.Start(t, first)
	early := r.planned(t, "early", "early")
	first.Stop(t)
	for _, n := range r.Nodes {
		n.Env = append(n.Env, key)
	}
	harness.Start(t, r.Nodes[:3]...)
	contains(t, r.runbook(t, "atoll cluster voters 3", ""), "The voters are node1, node2, node3.")
	out, err := r.Command("cluster", "voters", "5").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "there are 3") {
		t.Errorf("five voters of three nodes: %v\n%s", err, out)
	}

	harness.Start(t, r.Nodes[3:]...)
	during := r.open(t, "during", "during")
	contains(t, r.runbook(t, "atoll cluster voters 5", ""), "node4, node5.")
	contains(t, r.runbook(t, "atoll cluster transfer-leader --to NAME", "node5"), "node5 leads.")
	during.Answer(t, 1, "| planned |")
	contains(t, r.runbook(t, "atoll cluster voters 3", ""), "The voters are node1, node2, node3.")
	for _, n := range r.Nodes[3:] {
		r.runbook(t, "atoll nodes drain NAME", n.Name)
		contains(t, r.runbook(t, "atoll nodes remove NAME", n.Name), "is removed")
		if err := n.Process().Wait(t); fmt.Sprint(err) != "exit status 6" || !strings.Contains(n.Log(), "an operator has removed this node") {
			t.Errorf("%s ended with %v", n.Name, err)
		}
	}
	first.Wipe(t)
	early.Ask(t, "atoll apply", "| applied |")
	during.Ask(t, "atoll apply", "| applied |")
	for _, hook := range r.Balancer.Seen() {
		equal(t, "a webhook's status, in hundreds", hook.Status/100, 2)
	}
}

// slowPlans is a repository's config whose plans write their node's process
// mark to the journal, and wait while the project is held.
func (r *rig) slowPlans(project string) map[string]string {
	files := r.journal.Project(project, "1")
	files["atlantis.yaml"] = "version: 3\nprojects: [{dir: " + project + ", workflow: slow}]\nworkflows:\n  slow:\n    plan:\n      steps:\n" +
		"      - run: echo planning >> " + r.journal.Path("journal") + "; while [ -e " + r.journal.Path("hold-"+project) + " ]; do sleep 0.05; done\n" +
		"      - init\n      - plan\n"
	return files
}

const customWorkflows = `{"repos": [{"id": "/.*/", "allow_custom_workflows": true, "allowed_overrides": ["workflow"]}]}`

func TestShutdownLetsAppliesFinish(t *testing.T) {
	r := start(t, 3, "--repo-config-json", customWorkflows)
	node := r.Leader(t)
	for _, n := range r.Others(node) {
		r.runbook(t, "atoll nodes cordon NAME", n.Name)
	}
	applying := r.planned(t, "applying", "app")
	endApply, endPlan := r.journal.Hold(t, "app"), r.journal.Hold(t, "slow")
	applying.Comment(t, "atoll apply")
	planning := r.repo.OpenPull(t, "planning", r.slowPlans("slow"))
	r.journal.Await(t, "begin app 1")
	r.journal.Await(t, "planning")
	equal(t, "the nodes of the apply and the plan", []string{r.runner(t, "apply").Name, r.runner(t, "plan").Name}, []string{node.Name, node.Name})
	for _, n := range r.Others(node) {
		r.runbook(t, "atoll nodes uncordon NAME", n.Name)
	}

	node.Process().Signal(syscall.SIGTERM)
	harness.Eventually(t, "the plan and the leadership to move", func() bool {
		plans, leader := r.runs(t, "plan"), r.LeaderNow()
		return leader != nil && leader != node && plans[1].State == "running" && plans[1].Node != node.Name
	})
	endPlan()
	planning.Answer(t, 1, "| planned |")
	ready, _ := node.Get("/readyz")
	healthy, _ := node.Get("/healthz")
	equal(t, "the draining node's readiness and health", []int{ready, healthy}, []int{503, 200})
	// Its vote is now needed, and its webhooks count.
	r.Others(node)[0].Kill()
	planning.Ask(t, "atoll help", "atoll apply")
	harness.Start(t, r.Others(node)[0])

	endApply()
	must(t, node.Process().Wait(t))
	applying.Answer(t, 2, "| applied |")
}

func TestHostThatGoesDownInterruptsItsApply(t *testing.T) {
	r := start(t, 1)
	pull, n := r.planned(t, "change", "app"), r.Nodes[0]
	r.journal.Hold(t, "app")
	pull.Comment(t, "atoll apply")
	r.journal.Await(t, "begin app 1")
	n.Process().Signal(syscall.SIGTERM)
	harness.Eventually(t, "the drain", func() bool { return strings.Contains(n.Log(), "draining") })
	n.Process().Signal(syscall.SIGUSR1)
	must(t, n.Process().Wait(t))
	equal(t, "processes left", n.RunProcesses(), nil)
	pull.Answer(t, 2, "was shutting down")
	state, err := os.ReadFile(r.journal.Path("app.tfstate"))
	must(t, err)
	contains(t, string(state), `"tainted"`)
}

func TestAllNodesStopAtOnce(t *testing.T) {
	long(t)
	r := start(t, 3, "--drain-timeout", "2s")
	pull := r.planned(t, "change", "app")
	r.journal.Hold(t, "app")
	pull.Comment(t, "atoll apply")
	r.journal.Await(t, "begin app 1")
	for _, n := range r.Nodes {
		n.Process().Signal(syscall.SIGTERM)
	}
	for _, n := range r.Nodes {
		must(t, n.Process().Wait(t))
		equal(t, "processes left by "+n.Name, n.RunProcesses(), nil)
	}
	contains(t, strings.Join(pull.Answers(t), "\n"), "was shutting down", "`--drain-timeout`")
	state, err := os.ReadFile(r.journal.Path("app.tfstate"))
	must(t, err)
	contains(t, string(state), `"tainted"`)

	harness.Start(t, r.Nodes...)
	pull.Ask(t, "atoll plan", "| planned |")
	equal(t, "the journal", r.journal.Lines(), []string{"begin app 1"})
}
