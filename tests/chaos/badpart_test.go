package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// Parts that are half dead or greedy. While one of these faults lasts, the other nodes must go on working.

// greedyRules has workflows that take more than a node of the fault suite has, and then wait.
const greedyRules = `{"repos": [{"id": "/.*/", "allowed_overrides": ["workflow"]}], "workflows": {
	"disk":   {"plan": {"steps": [{"run": "head -c 800M /dev/zero > junk; sleep 600"}]}},
	"tmp":    {"plan": {"steps": [{"run": "head -c 800M /dev/zero > $TMPDIR/junk; sleep 600"}]}},
	"modest": {"plan": {"steps": [{"run": "sleep 600"}]}},
	"memory": {"plan": {"steps": [{"run": "for i in $(seq 60); do head -c 22M /dev/zero | tail -c 22M | sleep 600 & done; wait"}]}}}}`

// greedyProject is planned by one of the greedyRules.
func greedyProject(dir, workflow string) map[string]string {
	return map[string]string{dir + "/main.tf": "", "atlantis.yaml": fmt.Sprintf("{version: 3, projects: [{dir: %s, workflow: %s}]}", dir, workflow)}
}

// badPart is the record of one such fault.
type badPart struct {
	Fault string
	// Served is set if another node committed a write while it lasted.
	Served bool
	// Greedy is the pull request with the greedy plan, if there was one.
	Greedy int64
}

func (w *world) badPartFaults() (faults []fault) {
	onDisks := func(name string, harm func(*harness.Disk, *rand.Rand) (mend func())) fault {
		return fault{name, func(victims []*harness.Node, r *rand.Rand) func() {
			var mends []func()
			for _, n := range victims {
				mends = append(mends, harm(w.disks[n], r))
			}
			return func() {
				w.badParts = append(w.badParts, badPart{Fault: name, Served: w.serves(w.Others(victims...))})
				for _, mend := range mends {
					mend()
				}
			}
		}}
	}
	greedy := func(resource string) fault {
		name := "plan greedy for " + resource
		return fault{name, func([]*harness.Node, *rand.Rand) func() {
			dir := fmt.Sprint("greedy", len(w.badParts))
			pull := w.repo.OpenPull(w.t, dir, greedyProject(dir, resource))
			return func() {
				w.Forge.Fail(nil)
				harness.Eventually(w.t, "the greedy plan to end", func() bool { return settledPlan(pull.Statuses(w.t, pull.Head(w.t))) })
				w.badParts = append(w.badParts, badPart{Fault: name, Served: w.serves(w.Nodes), Greedy: pull.Number})
				pull.Close(w.t)
			}
		}}
	}
	if w.disks != nil {
		faults = append(faults,
			onDisks("frozen disk", func(d *harness.Disk, _ *rand.Rand) func() { d.Freeze(w.t); return d.Thaw }),
			onDisks("slow disk", func(d *harness.Disk, r *rand.Rand) func() {
				return d.Slow(w.t, between(r, 100*time.Millisecond, 2*time.Second))
			}))
	}
	if w.ownWorkDirs {
		faults = append(faults, greedy("disk"))
	}
	if w.limited {
		faults = append(faults, greedy("memory"))
	}
	return faults
}

// servesWithin is three times what replacing a leader whose disk hangs may take.
const servesWithin = 30 * time.Second

// serves waits for one of the nodes to commit a write, and reports whether one did. Under
// a leader whose disk is slow, a write may be committed only after its caller has given up.
func (w *world) serves(nodes []*harness.Node) bool {
	for deadline := time.Now().Add(servesWithin); time.Now().Before(deadline); pause(w.t.Context(), 100*time.Millisecond) {
		n := nodes[rand.IntN(len(nodes))]
		before, statusErr := n.Status()
		ctx, cancel := context.WithTimeout(w.t.Context(), 3*time.Second)
		_, err := n.API.AcquireLease(ctx, fmt.Sprint("probe", rand.Uint64()), wire.AcquireLease{Holder: "probe", TTLSeconds: 1})
		cancel()
		if after, _ := n.Status(); err == nil || statusErr == nil && after.Index > before.Index {
			return true
		}
	}
	return false
}

// checkOneBadPartStaysOne leaves it to injectFaults to notice a server that has ended.
func checkOneBadPartStaysOne(e evidence) (v violations) {
	for _, part := range e.BadParts {
		if !part.Served {
			v.add("One bad part stays one", "nothing was committed during a %s", part.Fault)
		}
		named := func(r wire.Run) bool {
			return r.Pull == part.Greedy && r.Attempt == 1 && strings.Contains(r.Detail, "was running out of")
		}
		if part.Greedy != 0 && !slices.ContainsFunc(e.Runs, named) {
			v.add("One bad part stays one", "#%d: the %s did not fail at its first attempt, with the cause", part.Greedy, part.Fault)
		}
	}
	return v
}
