package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

// applying plans a project, begins its apply, and holds that up.
func (r *rig) applying(t *testing.T, files map[string]string) (pull *harness.Pull, node *harness.Node, release func()) {
	t.Helper()
	pull = r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "| planned |")
	release = r.journal.Hold(t, "db")
	pull.Comment(t, "atoll apply")
	r.journal.Await(t, "begin db 1")
	return pull, r.runner(t, "apply"), release
}

func needsProc(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("finding a node's runs needs /proc")
	}
}

func TestRunsOutliveLeaders(t *testing.T) {
	r := start(t, 3)
	pull, node, release := r.applying(t, r.journal.Project("db", "1"))
	node.Kill()
	harness.Start(t, node)
	for _, n := range r.Nodes { // and then there is no quorum, and no server at all
		n.Kill()
	}
	release()
	r.journal.Await(t, "end db 1")
	harness.Start(t, r.Nodes...)
	pull.Answer(t, 2, "Ran Apply", "| `db` | 1 | 0 | 0 | applied |", "Apply complete!")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/apply", "success")
	equal(t, "journal", r.journal.Lines(), []string{"begin db 1", "end db 1"})
}

func TestLostNodesPlanRunsElsewhere(t *testing.T) {
	r := start(t, 3, "--node-timeout", "2s")
	release := r.Backend.Hold("db")
	pull := r.repo.OpenPull(t, "feature", r.remote("db", "1"))
	r.Backend.AwaitHeld(t, "db")
	lost := r.runner(t, "plan")
	lost.PowerOff()
	harness.Eventually(t, "the plan to start again", func() bool { return r.runs(t, "plan")[0].Attempt == 2 })
	release()
	pull.Answer(t, 1, "| planned |")
	harness.Start(t, lost)
	pull.Ask(t, "atoll apply", "| applied |")
	r.AwaitIdle(t)
	equal(t, "answers", len(pull.Answers(t)), 2)
}

func TestApplyAtMostOnceWhenItsNodeIsLost(t *testing.T) {
	r := start(t, 3, "--node-timeout", "2s")
	// Without shared state, nothing but the guard stands between two applies.
	stateless := func(version string) map[string]string {
		return map[string]string{"db/main.tf": r.journal.Resource("db", version, "") + `
terraform {
  backend "local" { path = "` + r.journal.Path("state-"+version) + `" }
}`}
	}
	pull, node, release := r.applying(t, stateless("1"))
	node.Kill()
	pull.Answer(t, 2, "was interrupted", node.Name, "still be running", "state lock", "`atoll plan -d db`", "`atoll resolve -d db`")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/apply", "failure")
	equal(t, "state", r.runs(t, "apply")[0].State, "interrupted")
	equal(t, "locks", r.holders(t), map[string][]int64{"db": {pull.Number}})
	r.awaitStatus(t, "may still be running on lost node "+node.Name)

	pull.Ask(t, "atoll plan", "| planned |")
	pull.Ask(t, "atoll apply", "Nothing was applied", "may still be running")
	pull.Ask(t, "atoll unlock", "Locks and plans are deleted", "may still be running")
	pull.Close(t)
	pull.Answer(t, 6, "closed without a merge")
	second := r.repo.OpenPull(t, "second", stateless("2"))
	second.Answer(t, 1, "| planned |")
	second.Ask(t, "atoll apply", "Nothing was applied", "may still be running")

	release()
	r.journal.Await(t, "end db 1")
	harness.Start(t, node)
	pull.Answer(t, 7, "true outcome", "| applied |")
	equal(t, "state", r.runs(t, "apply")[0].State, "succeeded")
	second.Ask(t, "atoll apply", "| applied |")
	equal(t, "journal", r.journal.Lines(), []string{"begin db 1", "end db 1", "begin db 2", "end db 2"})
}

func TestAPersonResolvesAnApplyThatIsGoneForGood(t *testing.T) {
	long(t)
	needsProc(t)
	r := start(t, 3, "--node-timeout", "2s")
	pull, node, release := r.applying(t, r.remote("db", "1"))
	node.Wipe(t)
	release()
	pull.Answer(t, 2, "was interrupted")

	// The steps that the comment gives.
	pull.Ask(t, "atoll resolve -d db", "Resolved")
	var lock struct{ ID string }
	_, held := r.Backend.State("db")
	must(t, json.Unmarshal([]byte(held), &lock))
	pull.Ask(t, "atoll plan -d db", "`atoll force-unlock -d db "+lock.ID+"`")
	pull.Ask(t, "atoll force-unlock -d db "+lock.ID, "successfully unlocked")
	pull.Ask(t, "atoll plan -d db", "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/apply", "success")
}

func TestRestartedNodeReportsItsDeadApply(t *testing.T) {
	needsProc(t)
	r := start(t, 1)
	pull, node, release := r.applying(t, r.journal.Project("db", "1"))
	node.PowerOff()
	release()
	harness.Start(t, node)
	pull.Answer(t, 2, "was interrupted", "no longer running", "Creating...")
	pull.Ask(t, "atoll apply", "has already been used")
	equal(t, "journal", r.journal.Lines(), []string{"begin db 1"})
	pull.Ask(t, "atoll plan", "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
}

func TestStateIsNeverThrownAway(t *testing.T) {
	r := start(t, 3)
	pull, node, release := r.applying(t, r.remote("db", "1"))
	r.Backend.Refuse("db", true)
	release()
	var lock struct{ ID string }
	_, held := r.Backend.State("db")
	must(t, json.Unmarshal([]byte(held), &lock))
	answer := pull.Answer(t, 2, "**failed**", "`db/errored.tfstate`", "only copy", "`atoll force-unlock -d db "+lock.ID+"`")

	// It outlives the node, the pull request and its locks.
	node.Wipe(t)
	pull.Close(t)
	pull.Answer(t, 3, "closed")
	r.expectClean(t, pull)
	command := strings.Fields(regexp.MustCompile(`atoll (state download \d+)`).FindStringSubmatch(answer)[1])
	contains(t, r.cli(t, command...), `"terraform_data"`, `"journal"`)
	r.awaitStatus(t, "rescued state files await a person (1)")
	if err := r.Command("state", "discard", command[2]).Run(); err == nil {
		t.Error("it was discarded without a confirmation")
	}
	contains(t, r.cli(t, "state", "list"), "db/errored.tfstate")
	r.cli(t, "state", "discard", "--yes", command[2])
	equal(t, "list", r.cli(t, "state", "list", "--json"), "[]\n")
}

func TestCancelInterruptsOnceAndSavesState(t *testing.T) {
	needsProc(t)
	r := start(t, 1)
	files := r.remote("db", "1")
	files["db/first.tf"] = `resource "terraform_data" "daemon" {
  provisioner "local-exec" {
    command = "setsid sleep 600 >/dev/null 2>&1 &"
  }
}`
	files["db/main.tf"] = strings.Replace(files["db/main.tf"], "triggers_replace", "depends_on = [terraform_data.daemon]\n  triggers_replace", 1)
	files["net/main.tf"] = r.remote("net", "1")["net/main.tf"]
	pull, node, _ := r.applying(t, files)
	pull.Comment(t, "atoll plan")
	pull.Comment(t, "atoll cancel")
	pull.Comment(t, "atoll cancel")
	pull.Answer(t, 5)
	answers := pull.Answers(t)
	apply := answers[slices.IndexFunc(answers, func(a string) bool { return strings.HasPrefix(a, "Ran Apply") })]
	contains(t, apply, "| `db` |  |  |  | **cancelled** |", "| `net` |  |  |  | **cancelled** |", "Gracefully shutting down")
	if strings.Contains(apply, "Two interrupts") {
		t.Errorf("Terraform was interrupted twice:\n%s", apply)
	}
	state, lock := r.Backend.State("db")
	contains(t, state, `"daemon"`)
	equal(t, "state lock", lock, "")
	r.AwaitIdle(t)
	equal(t, "processes left behind", node.RunProcesses(), nil)
	equal(t, "plans", len(r.runs(t, "plan")), 2)
	pull.Ask(t, "atoll apply -d net", "| applied |")
}

func TestPushDuringAPlanPlansTheLastHead(t *testing.T) {
	long(t)
	r := start(t, 3)
	release := r.Backend.Hold("db")
	pull := r.repo.OpenPull(t, "feature", r.remote("db", "1"))
	r.Backend.AwaitHeld(t, "db")
	heads, node := []string{pull.Head(t)}, r.runner(t, "plan")
	for _, version := range []string{"2", "3", "4"} {
		heads = append(heads, pull.Push(t, r.remote("db", version)))
	}
	awaitInterrupt(t, node)
	release()
	pull.Answer(t, 1, "| planned |", heads[3][:10])
	r.AwaitIdle(t)
	var states []string
	for _, run := range r.runs(t, "plan") {
		states = append(states, run.State)
	}
	equal(t, "plans", states, []string{"cancelled", "succeeded"})
	for _, head := range heads {
		expectNonePending(t, pull, head)
	}
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "journal", r.journal.Lines(), []string{"begin db 4", "end db 4"})
}

// awaitInterrupt waits until the node's one run has been sent its SIGINT.
func awaitInterrupt(t *testing.T, n *harness.Node) {
	t.Helper()
	harness.Eventually(t, "the run to be interrupted", func() bool {
		runs, _ := os.ReadDir(n.Dir + "/runs")
		if len(runs) == 0 {
			return true
		}
		_, err := os.Stat(n.Dir + "/runs/" + runs[0].Name() + "/signalled")
		return err == nil
	})
}

func TestCloseInMidRun(t *testing.T) {
	long(t)
	r := start(t, 3)
	release := r.Backend.Hold("net")
	planning := r.repo.OpenPull(t, "planning", r.remote("net", "1"))
	r.Backend.AwaitHeld(t, "net")
	planning.Close(t)
	awaitInterrupt(t, r.runner(t, "plan"))
	release()
	planning.Answer(t, 1, "closed")
	r.expectClean(t, planning)
	_, lock := r.Backend.State("net")
	equal(t, "state lock", lock, "")

	pull, _, release := r.applying(t, r.journal.Project("db", "1"))
	pull.Close(t)
	r.Balancer.Await(t, `"closed"`, `"ref": "feature"`)
	harness.Eventually(t, "the close to be taken", func() bool { return len(r.Queue(t)) == 0 })
	equal(t, "locks while the apply runs", r.holders(t), map[string][]int64{"db": {pull.Number}})
	release()
	pull.Answer(t, 2, "| applied |")
	pull.Answer(t, 3, "closed", "dir: `db`")
	r.expectClean(t, pull)
	equal(t, "workspaces", r.Workspaces(t), nil)
}
