package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// restartCommand asks the test to restart a node, and waits until it has.
const restartCommand = "touch JOURNAL/restart-{node}; while [ -e JOURNAL/restart-{node} ]; do sleep 0.05; done"

func withGroups(t *testing.T, size int, groups string, args ...string) *rig {
	t.Helper()
	path := filepath.Join(t.TempDir(), "maintenance.yaml")
	r := prepare(t, harness.ClusterConfig{Size: size, Args: append(args, "--maintenance-config", path, "--fleetlock-token", "sesame")})
	must(t, os.WriteFile(path, []byte(r.expand(groups)), 0o600))
	return r
}

func (r *rig) background(t *testing.T, args ...string) *harness.Process {
	t.Helper()
	cmd := r.Command(args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return harness.StartProcess(t, cmd, filepath.Join(t.TempDir(), "cli.log"))
}

// serveRestarts does what restartCommand has asked for.
func (r *rig) serveRestarts(t *testing.T, restart func(*harness.Node)) {
	t.Helper()
	for _, n := range r.Nodes {
		if path := r.journal.Path("restart-" + n.Name); exists(path) {
			restart(n)
			must(t, os.Remove(path))
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func bounce(t *testing.T, n *harness.Node) {
	t.Helper()
	n.Stop(t)
	n.Launch(t)
}

// granted lists the open slots that are not waiting.
func (r *rig) granted(t *testing.T) []wire.Slot {
	t.Helper()
	return slices.DeleteFunc(harness.Ask(t, r.Cluster, (*client.Client).Maintenance).Slots, func(s wire.Slot) bool { return s.Phase == wire.PhaseWaiting })
}

// awaitSlot waits until a machine's latest slot is in a phase, with a text in its note.
func (r *rig) awaitSlot(t *testing.T, machine, phase, note string) (slot wire.Slot) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("the slot of %s to be %s %s", machine, phase, note), func() bool {
		m := harness.Ask(t, r.Cluster, (*client.Client).Maintenance)
		for _, s := range slices.Concat(m.Ended, m.Slots) {
			if s.Machine == machine {
				slot = s
			}
		}
		return slot.Phase == phase && strings.Contains(slot.Note, note)
	})
	return slot
}

func TestOneAtATimeInARollingRestart(t *testing.T) {
	long(t)
	t.Parallel()
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size), func(t *testing.T) { rollingRestart(t, size) })
	}
}

func rollingRestart(t *testing.T, size int) {
	const settle = 700 * time.Millisecond
	r := withGroups(t, size, fmt.Sprintf("groups: [{name: default, settle: %s, after: [{run: touch JOURNAL/passed}]}]", settle), "--run-slots", "1")
	harness.Start(t, r.Nodes...)
	r.Balancer.Redispatch.Store(true)
	var pulls []*harness.Pull
	for i := range size {
		pulls = append(pulls, r.open(t, fmt.Sprint("p", i), fmt.Sprint("p", i)))
	}
	for _, pull := range pulls {
		pull.Answer(t, 1, "| planned |")
	}
	release := map[string]func(){}
	for i, pull := range pulls {
		hold := r.journal.Hold(t, fmt.Sprint("p", i))
		pull.Comment(t, "atoll apply")
		r.journal.Await(t, fmt.Sprintf("begin p%d 1", i))
		release[r.runner(t, "apply").Name] = hold
	}
	equal(t, "nodes with an apply", len(release), size)

	busy, leader := r.repo.OpenPull(t, "load", map[string]string{"README": "no project"}), r.Leader(t)
	comments, loaded := 0, time.Time{}
	load := func() {
		busy.Comment(t, "atoll help")
		comments, loaded = comments+1, time.Now()
	}
	var order []string
	earlier := len(r.Balancer.Seen()) // the repository's first push may have found no node up
	rollout := r.background(t, "rollout", "--exec", r.expand(restartCommand))
	for rollout.Running() {
		var restarted bool
		harness.Eventually(t, "the rollout to get on", func() bool {
			for _, s := range r.granted(t) {
				if s.Phase == wire.PhaseDraining && strings.Contains(s.Note, "an apply to finish") {
					release[s.Machine]()
				}
			}
			r.serveRestarts(t, func(n *harness.Node) {
				if passed, err := os.Stat(r.journal.Path("passed")); len(order) > 0 {
					must(t, err)
					asked, err := os.Stat(r.journal.Path("restart-" + n.Name))
					must(t, err)
					if pause := asked.ModTime().Sub(passed.ModTime()); pause < settle {
						t.Errorf("%s went down after a pause of %s", n.Name, pause)
					}
				}
				for _, other := range r.Others(n) {
					if status, body := other.Get("/readyz"); status != http.StatusOK {
						t.Errorf("%s may go down while %s is not ready: %s", n.Name, other.Name, body)
					}
				}
				equal(t, "applies that have ended", strings.Count(strings.Join(r.journal.Lines(), "\n"), "end"), len(order)+1)
				equal(t, "whether it still leads", r.Leader(t) == n, false)
				load() // its webhook meets the shutdown
				n.Stop(t)
				load()
				n.Launch(t)
				order, restarted = append(order, n.Name), true
			})
			if time.Since(loaded) > time.Second {
				load()
			}
			return restarted || !rollout.Running()
		})
	}
	must(t, rollout.Wait(t))
	contains(t, rollout.Tail(), fmt.Sprintf("is complete: %d of %[1]d nodes", size))
	equal(t, "restarts", len(order), size)
	equal(t, "the last to restart", order[len(order)-1], leader.Name)
	for _, pull := range pulls {
		pull.Answer(t, 2, "| applied |")
	}
	for _, run := range r.runs(t, "apply") {
		equal(t, "an apply's state", run.State, "succeeded")
	}
	harness.Eventually(t, "every comment to be answered", func() bool {
		return len(slices.DeleteFunc(busy.Answers(t), func(answer string) bool { return !strings.Contains(answer, "`atoll plan") })) >= comments
	})
	for _, hook := range r.Balancer.Seen()[earlier:] {
		if hook.Status != http.StatusOK && hook.Status != http.StatusAccepted {
			t.Errorf("a webhook for %s got %d", hook.Header.Get("X-Gitea-Event"), hook.Status)
		}
	}
}

func TestOneAtATimeWhenTheLeaderDiesInEachPhase(t *testing.T) {
	long(t)
	r := withGroups(t, 3, `
groups:
- name: default
  settle: 1h
  before: [{run: "echo $$ > JOURNAL/step; while [ -e JOURNAL/hold-before ]; do sleep 0.05; done"}]
  after: [{run: "while [ -e JOURNAL/hold-after ]; do sleep 0.05; done"}]
`, "--run-slots", "0")
	first := r.Nodes[0] // the rollout starts with it, and it alone takes runs
	first.Args = append(first.Args, "--run-slots", "1")
	harness.Start(t, r.Nodes...)
	for r.Leader(t) == first {
		first.Stop(t)
		harness.Start(t, first)
	}
	pull, endApply := r.planned(t, "feature", "vpc"), r.journal.Hold(t, "vpc")
	pull.Comment(t, "atoll apply")
	r.journal.Await(t, "begin vpc 1")

	holder := "early"
	killLeaderIn := func(phase, note string) {
		t.Helper()
		was := r.awaitSlot(t, first.Name, phase, note)
		leader := r.Leader(t)
		leader.Kill()
		r.Leader(t)
		harness.Start(t, leader)
		equal(t, "the slot after the leader died in "+phase, r.awaitSlot(t, first.Name, phase, note).ID, was.ID)
		if granted := r.granted(t); len(granted) != 1 || granted[0].Machine != holder {
			t.Fatalf("after the leader died in %s, the slots are %+v", phase, granted)
		}
	}
	r.cli(t, "maintenance", "begin", holder)
	args := []string{"--exec", r.expand(restartCommand), "--restart-grace", "1h"}
	rollout := r.background(t, append([]string{"rollout"}, args...)...)
	killLeaderIn(wire.PhaseWaiting, "no free slot")
	r.cli(t, "maintenance", "abort", holder)
	holder = first.Name
	r.awaitSlot(t, holder, wire.PhaseDraining, "")
	rival := r.background(t, "maintenance", "begin", "rival")
	r.awaitSlot(t, "rival", wire.PhaseWaiting, "no free slot")
	passBefore, passAfter := r.journal.Hold(t, "before"), r.journal.Hold(t, "after")
	killLeaderIn(wire.PhaseDraining, "an apply to finish")
	endApply()

	var step []byte
	harness.Eventually(t, "the step to run", func() bool { step, _ = os.ReadFile(r.journal.Path("step")); return len(step) > 0 })
	rollout.Signal(syscall.SIGSTOP)
	killLeaderIn(wire.PhaseBefore, "is running")
	harness.Eventually(t, "the dead leader's step to end", func() bool {
		command, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(step)) + "/cmdline")
		return len(command) == 0
	})
	// The rollout's last request would be answered with yes. This one waits as long, and so outlasts it.
	_, err := first.API.BeginMaintenance(t.Context(), wire.BeginMaintenance{Machine: "rival"})
	must(t, err)
	passBefore()
	killLeaderIn(wire.PhaseReady, "")
	rollout.Signal(syscall.SIGCONT)
	killLeaderIn(wire.PhaseDown, "")
	harness.Eventually(t, "the command to run", func() bool { return exists(r.journal.Path("restart-" + first.Name)) })
	first.Stop(t)
	must(t, os.Remove(r.journal.Path("restart-"+first.Name)))
	r.awaitSlot(t, first.Name, wire.PhaseReturning, "stopping or down")
	leader := r.Leader(t)
	leader.Kill() // and with it the quorum
	harness.Start(t, leader)
	equal(t, "the slots while the node is away", r.granted(t)[0].Phase, wire.PhaseReturning)
	harness.Start(t, first)
	killLeaderIn(wire.PhaseAfter, "is running")
	passAfter()
	killLeaderIn(wire.PhaseSettling, "a pause of 1h")
	rival.Kill()
	r.cli(t, "maintenance", "end", "rival")

	// The rollout's own process dies too, in the next node's command.
	r.cli(t, "maintenance", "abort", first.Name)
	harness.Eventually(t, "the next command to run", func() bool { paths, _ := filepath.Glob(r.journal.Path("restart-*")); return len(paths) > 0 })
	rollout.Kill()
	out, _ := r.Command(append([]string{"rollout"}, args...)...).CombinedOutput()
	contains(t, string(out), "go on with --resume")
	must(t, os.Remove(r.journal.Path("restart-"+r.granted(t)[0].Machine)))
	rollout = r.background(t, append([]string{"rollout", "--resume"}, args...)...)
	var restarted []string
	harness.Eventually(t, "the rollout to end", func() bool {
		r.serveRestarts(t, func(n *harness.Node) { bounce(t, n); restarted = append(restarted, n.Name) })
		if granted := r.granted(t); len(granted) > 0 && granted[0].Phase == wire.PhaseSettling {
			r.cli(t, "maintenance", "abort", granted[0].Machine)
		}
		return !rollout.Running()
	})
	must(t, rollout.Wait(t))
	equal(t, "the nodes that were left", slices.Sorted(slices.Values(restarted)), []string{"node2", "node3"})
	pull.Answer(t, 2, "| applied |")
}

func fleetLockRaw(t *testing.T, url, protocol, body string) (status int, denial wire.FleetLockError) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	must(t, err)
	req.Close = true
	req.Header.Set("fleet-lock-protocol", protocol)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		if must(t, json.NewDecoder(resp.Body).Decode(&denial)); denial.Kind == "" || denial.Value == "" {
			t.Errorf("%d came with %+v", resp.StatusCode, denial)
		}
	}
	return resp.StatusCode, denial
}

// fleetLock makes a call until the answer holds a text: "200", or a denial's "kind: value".
func fleetLock(t *testing.T, n *harness.Node, call, id, group, want string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%s of %s to be answered with %q", call, id, want), func() bool {
		status, denial := fleetLockRaw(t, n.URL+"/fleetlock/sesame/v1/"+call, "true", fmt.Sprintf(`{"client_params": {"id": %q, "group": %q}}`, id, group))
		if status == http.StatusOK && want != "200" {
			t.Fatalf("%s of %s got 200, not %q", call, id, want)
		}
		return strings.Contains(fmt.Sprintf("%d %s: %s", status, denial.Kind, denial.Value), want)
	})
}

func TestOneAtATimeAcrossGroups(t *testing.T) {
	r := withGroups(t, 3, "groups: [{name: a}, {name: b}]")
	for _, n := range r.Nodes {
		n.Args = append(n.Args, "--fleetlock-id", "id-of-"+n.Name)
	}
	harness.Start(t, r.Nodes...)
	one := r.Leader(t)
	two, witness := r.Others(one)[0], r.Others(one)[1]
	fleetLock(t, witness, "pre-reboot", "id-of-"+one.Name, "a", "200")
	equal(t, "whether it still leads", r.Leader(t) == one, false)
	r.awaitStatus(t, "cordoned")

	// A steady state that comes before the reboot frees nothing.
	fleetLock(t, witness, "steady-state", "id-of-"+one.Name, "a", "200")
	r.awaitSlot(t, one.Name, wire.PhaseReturning, "yet to restart")
	one.Stop(t)
	fleetLock(t, witness, "pre-reboot", two.Name, "b", "409 wait")
	r.awaitSlot(t, two.Name, wire.PhaseWaiting, one.Name)
	harness.Start(t, one)
	fleetLock(t, witness, "pre-reboot", two.Name, "b", "200")
	equal(t, "whether the first restarted", r.awaitSlot(t, one.Name, wire.PhaseEnded, "").Restarted, true)

	// All three are up, but one has been told that it may go.
	fleetLock(t, one, "pre-reboot", witness.Name, "a", "409 wait")
	equal(t, "slots", len(r.granted(t)), 1)
	fleetLock(t, one, "steady-state", witness.Name, "a", "200")
	fleetLock(t, one, "pre-reboot", "stranger", "a", "200")
}

func TestOneAtATimeHaltsAtADrainTimeout(t *testing.T) {
	long(t)
	r := withGroups(t, 3, "groups: [{name: default, drain_timeout: 1s}]")
	harness.Start(t, r.Nodes...)
	pull, release := r.planned(t, "slow", "db"), r.journal.Hold(t, "db")
	pull.Comment(t, "atoll apply")
	r.journal.Await(t, "begin db 1")
	busy := r.runner(t, "apply")
	fleetLock(t, busy, "pre-reboot", busy.Name, "default", "409 halted")
	r.awaitSlot(t, busy.Name, wire.PhaseDraining, "did not drain within 1s: it has an apply to finish")
	release()
	pull.Answer(t, 2, "| applied |")
	fleetLock(t, busy, "pre-reboot", busy.Name, "default", "409 halted")
	// A hand-over could outlast the next slot's second too.
	other := r.Nodes[(slices.Index(r.Nodes, busy)+1)%len(r.Nodes)]
	r.cli(t, "cluster", "transfer-leader", "--to", other.Name)
	r.cli(t, "maintenance", "abort", busy.Name)
	fleetLock(t, busy, "pre-reboot", busy.Name, "default", "200")
}

func TestWindowThatClosesInASlotKeepsTheMachineUp(t *testing.T) {
	r := withGroups(t, 1, `
groups:
- name: default
  window: {from: "02:00", to: "05:00"}
  ask_timeout: 24h
  before: [{run: "test -e JOURNAL/go"}]
  after: [{run: "echo {node} $MAINTENANCE_OUTCOME >> JOURNAL/journal"}]
`)
	n, midnight := r.Nodes[0], time.Now().Truncate(24*time.Hour)
	startAt := func(timeOfDay time.Duration) {
		n.Launch(t, "--clock-offset="+time.Until(midnight.Add(timeOfDay)).String())
		n.AwaitReady(t)
	}
	startAt(3 * time.Hour)
	fleetLock(t, n, "pre-reboot", "late", "default", "409 wait")
	r.awaitSlot(t, "late", wire.PhaseBefore, "is failing")
	n.Stop(t)
	must(t, os.WriteFile(r.journal.Path("go"), nil, 0o600))
	startAt(6 * time.Hour)
	fleetLock(t, n, "pre-reboot", "late", "default", "outside its window")
	equal(t, "journal", r.journal.Lines(), []string{"late lapsed"})
}

func TestZincatiIsKnownWithoutAFlag(t *testing.T) {
	id, err := exec.Command("systemd-id128", "machine-id", "--app-specific=de35106b6ec24688b63afddaa156679b").Output()
	if err != nil {
		t.Skipf("systemd-id128 gives no id to compare with: %v", err)
	}
	r := start(t, 1, "--fleetlock-token", "sesame")
	fleetLockRaw(t, r.Nodes[0].URL+"/fleetlock/sesame/v1/pre-reboot", "true",
		fmt.Sprintf(`{"client_params": {"id": %q, "group": "default"}}`, strings.TrimSpace(string(id))))
	contains(t, r.cli(t, "maintenance", "status"), r.Nodes[0].Name)
}

func TestFleetLock(t *testing.T) {
	closed := strings.ToLower(time.Now().UTC().AddDate(0, 0, 3).Weekday().String())
	r := withGroups(t, 1, `
groups:
- {name: slow, ask_timeout: 1s, before: [{run: sleep 3600}], after: [{run: "echo {node} $MAINTENANCE_OUTCOME >> JOURNAL/journal"}]}
- {name: sick, step_timeout: 1s, before: [{run: echo HEALTH_WARN; false}], after: [{run: "false"}, {run: "echo {node} $MAINTENANCE_OUTCOME >> JOURNAL/journal"}]}
- {name: lost, return_timeout: 1s}
- {name: later, window: {days: [`+closed+`]}}
`)
	harness.Start(t, r.Nodes...)
	n := r.Nodes[0]
	const good = `{"client_params": {"id": "a", "group": "default"}}`
	for _, c := range []struct {
		token, protocol, body string
		want                  int
	}{
		{"wrong", "true", good, http.StatusUnauthorized},
		{"sesame", "", good, http.StatusBadRequest},
		{"sesame", "true", `{"client_params": {"id": "a"}}`, http.StatusBadRequest},
		{"sesame", "true", `id=a`, http.StatusBadRequest},
		{"sesame", "true", `{"client_params": {"id": "two words", "group": "default"}}`, http.StatusBadRequest},
		{"sesame", "true", `{"client_params": {"id": "a", "group": "unknown"}}`, http.StatusBadRequest},
	} {
		status, _ := fleetLockRaw(t, n.URL+"/fleetlock/"+c.token+"/v1/pre-reboot", c.protocol, c.body)
		equal(t, fmt.Sprint(c), status, c.want)
	}
	fleetLock(t, n, "steady-state", "a", "default", "200")
	fleetLock(t, n, "pre-reboot", "a", "default", "200")
	fleetLock(t, n, "pre-reboot", "a", "default", "200")
	fleetLock(t, n, "pre-reboot", "b", "default", "409 wait: group default has no free slot: it waits for a")
	fleetLock(t, n, "steady-state", "a", "default", "200")
	fleetLock(t, n, "pre-reboot", "b", "default", "200")
	fleetLock(t, n, "pre-reboot", "c", "later", "outside its window")

	// A machine that boots does not end a person's slot.
	r.cli(t, "maintenance", "end", "b")
	r.cli(t, "maintenance", "begin", "b")
	fleetLock(t, n, "steady-state", "b", "default", "200")
	equal(t, "the person's slot", r.granted(t)[0].Phase, wire.PhaseDown)

	fleetLock(t, n, "pre-reboot", "away", "lost", "200")
	fleetLock(t, n, "pre-reboot", "gone", "slow", "409 wait")
	r.journal.Await(t, "gone lapsed")
	r.awaitStatus(t, "group lost has halted at away: away did not report back within 1s")
	fleetLock(t, n, "steady-state", "away", "lost", "200")
	fleetLock(t, n, "pre-reboot", "next", "lost", "200")

	fleetLock(t, n, "pre-reboot", "ill", "sick", "409 halted")
	r.awaitStatus(t, "step 1 of before, `run: echo HEALTH_WARN; false`, did not pass within 1s: exit status 1; it printed \"HEALTH_WARN\"")
	contains(t, r.cli(t, "maintenance", "status"), "halted", "\n  HEALTH_WARN\n")
	contains(t, r.cli(t, "maintenance", "abort", "ill"), "ill: aborted", "step 1 of after, `run: false`, never passed")
	r.journal.Await(t, "ill aborted")
	if strings.Contains(n.Log(), "sesame") {
		t.Error("the token is in the log")
	}
}

func TestMaintenanceManual(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "maintenance.md"))
	must(t, err)
	r := start(t, 1)
	bin := t.TempDir()
	must(t, os.Symlink(r.Binary, filepath.Join(bin, "atoll")))
	must(t, os.WriteFile(filepath.Join(bin, "ssh"), []byte("#!/bin/sh\n"+strings.ReplaceAll(r.expand(restartCommand), "{node}", "$1")), 0o700))
	var output string
	restarts := 0
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(manual), -1) {
		if strings.Contains(block[1], "abort") {
			r.cli(t, "maintenance", "begin", "node1")
		}
		cmd := r.Command()
		cmd.Path, cmd.Args, cmd.Env = "/bin/sh", []string{"sh", "-ec", block[1]}, append(cmd.Env, "PATH="+bin+":"+os.Getenv("PATH"))
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		shell := harness.StartProcess(t, cmd, filepath.Join(t.TempDir(), "sh.log"))
		harness.Eventually(t, block[1], func() bool {
			r.serveRestarts(t, func(n *harness.Node) { n.Stop(t); harness.Start(t, n); restarts++ })
			return !shell.Running()
		})
		must(t, shell.Wait(t))
		output += shell.Tail()
	}
	equal(t, "restarts", restarts, 2)
	contains(t, output, "is complete: 1 of 1 nodes", "node1: done before", "node1 may go down", "default  0/1", "node1: aborted")
}
