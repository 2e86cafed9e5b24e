package e2e

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// packaged uses two real providers. Its archive is built while it is planned,
// and read by absolute path while it is applied.
func packaged(j *harness.Journal) map[string]string {
	return map[string]string{
		"app/src/handler.txt": "hello from the plan",
		"app/main.tf": j.LocalState("app") + j.Resource("app", "1", "") + fmt.Sprintf(`
data "archive_file" "code" {
  type        = "zip"
  source_dir  = "${path.module}/src"
  output_path = "${path.module}/build/code.zip"
}

resource "local_file" "deployed" {
  source   = abspath(data.archive_file.code.output_path)
  filename = %q
}
`, j.Path("deployed.zip")),
	}
}

func TestPlansOutliveNodes(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name string
		size int
		args []string
	}{
		{"one node", 1, nil},
		{"three nodes", 3, nil},
		{"five nodes", 5, nil},
		{"three nodes with terraform", 3, []string{"--default-tf-distribution", "terraform"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			harness.Tool(t, "terraform")
			// The apply must need no registry, so the mirror is taken away before it.
			rc := harness.TerraformRC(t)
			r := prepare(t, harness.ClusterConfig{Size: tc.size, Args: tc.args, Env: []string{"TF_CLI_CONFIG_FILE=" + rc}})
			harness.Start(t, r.Nodes...)
			if tc.size == 5 {
				r.keepRunsOffTheLeader(t)
			}

			pull := r.repo.OpenPull(t, "feature", packaged(r.journal))
			head := pull.Head(t)
			pull.Answer(t, 1, "Ran Plan for dir: `app` workspace: `default`", "| `app` | 2 | 0 | 0 | planned |",
				"<details>", `+ resource "local_file" "deployed"`, head[:10], "`atoll apply`")
			equal(t, "plan status", pull.AwaitStatus(t, head, "atlantis/plan", "success"), "1/1 projects planned successfully.")
			equal(t, "project status", pull.AwaitStatus(t, head, "atlantis/plan: app/default", "success"), "Plan: 2 to add, 0 to change, 0 to destroy.")
			equal(t, "locks", r.holders(t), map[string][]int64{"app": {pull.Number}})
			r.AwaitIdle(t)
			if status, posted := pull.Statuses(t, head)["atlantis/apply"]; posted {
				t.Errorf("a plan with changes posted %+v", status)
			}

			planner, leader := r.runner(t, "plan"), r.Leader(t)
			must(t, os.WriteFile(rc, fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", t.TempDir()), 0o644))
			if tc.size == 1 {
				planner.PowerOff()
				must(t, os.RemoveAll(r.WorkDir))
				harness.Start(t, planner)
			} else {
				if tc.size == 5 && leader == planner {
					t.Fatal("the leader planned, so only one node would die")
				}
				planner.Wipe(t)
				must(t, os.RemoveAll(planner.Dir))
				if tc.size == 5 {
					leader.Wipe(t)
				} else if leader != planner {
					leader.Kill() // two of three cannot be away at once
					harness.Start(t, leader)
				}
			}

			pull.Ask(t, "atoll apply", "Ran Apply for dir: `app`", "| `app` | 2 | 0 | 0 | applied |", "Apply complete!")
			if applier := r.runner(t, "apply"); tc.size > 1 && applier == planner {
				t.Errorf("the dead %s applied", planner.Name)
			}
			archive, err := zip.OpenReader(r.journal.Path("deployed.zip"))
			must(t, err)
			defer archive.Close()
			code, err := fs.ReadFile(archive, "handler.txt")
			must(t, err)
			equal(t, "deployed code", string(code), "hello from the plan")
			equal(t, "plans", len(r.runs(t, "plan")), 1)
			equal(t, "apply status", pull.AwaitStatus(t, head, "atlantis/apply", "success"), "1/1 projects applied successfully.")
			pull.AwaitStatus(t, head, "atlantis/apply: app/default", "success")

			pull.Ask(t, "atoll apply", "Already applied")
			equal(t, "journal", r.journal.Lines(), []string{"begin app 1", "end app 1"})

			pull.Merge(t)
			pull.Answer(t, 4, "merged", "dir: `app`")
			r.expectClean(t, pull)
			equal(t, "workspaces", r.Workspaces(t), nil)
			left, _ := filepath.Glob(filepath.Join(r.WorkDir, "*", "repo"))
			equal(t, "checkouts", left, nil)
		})
	}
}

// keepRunsOffTheLeader makes sure that the node which plans does not lead: it
// leaves run slots only to two followers, restarted last.
func (r *rig) keepRunsOffTheLeader(t *testing.T) {
	t.Helper()
	workers := r.Nodes[:2]
	for _, n := range r.Nodes[2:] {
		n.Stop(t)
		n.Args = append(n.Args, "--run-slots", "0")
		harness.Start(t, n)
	}
	for _, n := range workers {
		n.Stop(t)
	}
	r.Leader(t)
	harness.Start(t, workers...)
}

func TestOneHolderAndItsWaitersInOrder(t *testing.T) {
	r := start(t, 3)
	first := r.planned(t, "first", "db")
	second := r.repo.OpenPull(t, "second", r.journal.Project("db", "2"))
	second.Answer(t, 1, "Nothing was planned", fmt.Sprintf("locked by #%d", first.Number), "number 1 in line")
	third := r.repo.OpenPull(t, "third", r.journal.Project("db", "3"))
	third.Answer(t, 1, "number 2 in line")
	equal(t, "locks", r.holders(t), map[string][]int64{"db": {first.Number, second.Number, third.Number}})
	second.AwaitStatus(t, second.Head(t), "atlantis/plan: db/default", "pending")
	second.Ask(t, "atoll apply", "Nothing was applied", "locked by")
	second.Ask(t, "atoll plan", "number 1 in line")
	equal(t, "plans", len(r.runs(t, "plan")), 1)

	first.Ask(t, "atoll unlock", "Locks and plans are deleted", "dir: `db`")
	second.Answer(t, 4, "| planned |")
	first.Ask(t, "atoll apply", "There is no plan")
	equal(t, "locks", r.holders(t), map[string][]int64{"db": {second.Number, third.Number}})

	// The third's plan would now undo what the second merged.
	second.Ask(t, "atoll apply", "| applied |")
	second.Merge(t)
	third.Answer(t, 2, "now has the lock", "Update the branch")
	third.Ask(t, "atoll plan", "that this branch lacks", "This plan destroys 1 resource", "`terraform_data.journal` in `db` (replaced)")
	third.Close(t)
	third.Answer(t, 4, "closed")
	r.expectClean(t, third)
	equal(t, "journal", r.journal.Lines(), []string{"begin db 2", "end db 2"})
}

func TestApplyWhatWasReviewed(t *testing.T) {
	r := start(t, 3)
	release := r.Backend.Hold("net")
	pull := r.repo.OpenPull(t, "feature", r.remote("net", "1"))
	r.Backend.AwaitHeld(t, "net")
	pull.Comment(t, "atoll apply")
	release()
	pull.Answer(t, 1, "| planned |")
	pull.Answer(t, 2, "Nothing was applied", "written before the current plan was shown")

	// The push's webhook is lost, so only the forge knows of the new head.
	old := pull.Head(t)
	r.Balancer.Drop.Store(true)
	head := pull.Push(t, r.remote("net", "2"))
	push := r.Balancer.Await(t, "synchronized", head)
	r.Balancer.Drop.Store(false)
	pull.Ask(t, "atoll apply", "Nothing was applied", "older head, `"+old[:10], head[:10])
	push.Send(r.Nodes[0])
	pull.Answer(t, 4, "| planned |", head[:10])

	r.repo.Push(t, "release", map[string]string{"notes.txt": "release"})
	r.Balancer.Drop.Store(true)
	pull.Retarget(t, "release")
	r.Balancer.Await(t, `"edited"`)
	r.Balancer.Drop.Store(false)
	pull.Ask(t, "atoll apply", "Nothing was applied", "base branch `main`, which is now `release`")
	equal(t, "applies", r.runs(t, "apply"), nil)

	pull.Ask(t, "atoll plan", "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "journal", r.journal.Lines(), []string{"begin net 2", "end net 2"})
}

func TestFullRestartKeepsLocksQueueAndPlans(t *testing.T) {
	long(t)
	t.Parallel()
	for _, how := range []string{"stopped", "killed"} {
		t.Run(how, func(t *testing.T) {
			r := start(t, 3)
			pull := r.planned(t, "feature", "db", "net")
			r.open(t, "waiter", "db").Answer(t, 1, "in line")
			r.AwaitIdle(t)
			// While the forge is down, a command stays in the queue.
			r.Forge.Fail(down)
			pull.Comment(t, "atoll apply -d net")
			harness.Eventually(t, "the command to be queued", func() bool { return len(r.Queue(t)) == 1 })
			locks, queue, workspaces := r.Locks(t), r.Queue(t), r.Workspaces(t)

			for _, n := range r.Nodes {
				if how == "stopped" {
					n.Stop(t)
				} else {
					n.PowerOff()
				}
			}
			harness.Start(t, r.Nodes...)
			equal(t, "locks", r.Locks(t), locks)
			equal(t, "queue", r.Queue(t), queue)
			equal(t, "workspaces", r.Workspaces(t), workspaces)
			equal(t, "sizes", []int{len(locks), len(workspaces)}, []int{2, 3})

			r.Forge.Fail(nil)
			pull.Answer(t, 2, "Ran Apply for dir: `net`", "| applied |")
			equal(t, "apply status", pull.AwaitStatus(t, pull.Head(t), "atlantis/apply", "pending") != "", true)
			pull.Ask(t, "atoll apply -d db", "| applied |")
			pull.AwaitStatus(t, pull.Head(t), "atlantis/apply", "success")
		})
	}
}

func TestNodeCatchesUpBySnapshot(t *testing.T) {
	r := start(t, 3, "--snapshot-threshold", "16")
	leader := r.Leader(t)
	away, other := r.Others(leader)[0], r.Others(leader)[1]
	away.Stop(t)
	pull := r.planned(t, "feature", "db")
	compactions := strings.Count(leader.Log(), "compacting logs")
	harness.Eventually(t, "the leader to compact its log past the plan", func() bool {
		r.Locks(t) // each read is an entry
		_, err := leader.API.AcquireLease(t.Context(), "filler", wire.AcquireLease{Holder: "test", TTLSeconds: 60})
		must(t, err)
		return strings.Count(leader.Log(), "compacting logs") >= compactions+2
	})

	harness.Start(t, away)
	contains(t, away.Log(), "Installed remote snapshot")
	locks, err := away.API.Locks(t.Context(), wire.Query{})
	must(t, err)
	equal(t, "locks on the returned node", len(locks), 1)

	// It is a full member again: it makes the quorum, and can apply.
	other.Stop(t)
	other.Args = append(other.Args, "--run-slots", "0")
	harness.Start(t, other)
	leader.Wipe(t)
	pull.Ask(t, "atoll apply", "| applied |")
	equal(t, "applier", r.runner(t, "apply").Name, away.Name)
}

func TestEveryNodeExecutes(t *testing.T) {
	long(t)
	r := start(t, 3, "--run-slots", "1")
	files, names := map[string]string{}, []string{"a", "b", "c"}
	var releases []func()
	for _, name := range names {
		maps.Copy(files, r.remote(name, "1"))
		releases = append(releases, r.Backend.Hold(name))
	}
	pull := r.repo.OpenPull(t, "feature", files)
	for _, name := range names { // all three run at once
		r.Backend.AwaitHeld(t, name)
	}
	for _, release := range releases {
		release()
	}
	pull.Answer(t, 1, "Ran Plan for 3 projects:", "| `b` |")
	var nodes []string
	for _, run := range r.runs(t, "plan") {
		nodes = append(nodes, run.Node)
	}
	equal(t, "nodes that planned", slices.Sorted(slices.Values(nodes)), []string{"node1", "node2", "node3"})
	pull.Ask(t, "atlantis apply", "Ran Apply for 3 projects:")
	equal(t, "journal", r.journal.Lines(), []string{"begin a 1", "end a 1", "begin b 1", "end b 1", "begin c 1", "end c 1"})
}
