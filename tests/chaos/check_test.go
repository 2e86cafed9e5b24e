package chaos

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

// evidence is all that the checkers may look at.
type evidence struct {
	Pulls []pullEvidence
	// Journal has the lines "begin|tick|end PROJECT PLAN" that applies wrote.
	Journal []string
	// Posted has, by marker, every comment that was ever made.
	Posted map[string][]int64
	Leases []leaseOp
	// StateOps are the requests of the backend's clients, and States the versions of each state at the end, oldest first.
	StateOps []stateOp
	States   map[string][]stateContent

	// Trespasses has a line "got|denied COMMAND" for each forbidden thing that an apply tried.
	// Sandboxed is set if every node had a sandbox throughout.
	Trespasses []string
	Sandboxed  bool

	// Merged are the directories of the pull requests that were merged under apply_on: merge.
	Merged   []string
	Projects []wire.ProjectRecord

	Stops    []stop
	BadParts []badPart
	// Shunned are the pull requests for which the forge has failed, whose events may be set aside.
	Shunned []int64

	Runs       []wire.Run
	Locks      []wire.Lock
	Workspaces []wire.Workspace
	SetAside   []wire.Aside
	// Rescued has the content of rescued state, by run.
	Rescued map[string]string
	// FailedLogs has the logs of failed runs, by run.
	FailedLogs map[string]string
	// Killed are the runs that were on a node when it lost power.
	Killed []string
	Logs   map[string]string `json:"-"`
	// Replicas are the nodes at the end, by name.
	Replicas map[string]replica
}

type replica struct {
	Format int
	// Agrees is set if a last comparison found the majority's state on the node.
	Agrees bool
}

type pullEvidence struct {
	Number            int64
	Closed            bool
	Heads             []string
	Commands, Answers []comment
	// Statuses are by commit, then context.
	Statuses map[string]map[string]harness.Status
	// Notes are the indexes of the heads that changed no project.
	Notes []int
}

// versionAfter returns the version that a plan's label has after so many pushes.
func (p pullEvidence) versionAfter(pushes int) string {
	for slices.Contains(p.Notes, pushes) {
		pushes--
	}
	return strconv.Itoa(pushes)
}

type comment struct {
	ID   int64
	Body string
	// Pushes counts those that came before a command.
	Pushes int
}

// violations is a list of broken promises.
type violations []string

func (v *violations) add(guarantee, format string, args ...any) {
	*v = append(*v, guarantee+": "+fmt.Sprintf(format, args...))
}

var checkers = []func(evidence) violations{
	checkEventsTakeEffectOnce, checkNoDoubledComment, checkAppliesOnceAndAlone, checkAppliesWereReviewed,
	checkPendingHasCause, checkNothingLeftBehind, checkRunsFailOnlyForCause, checkStateIsKept, checkLinearizable,
	checkGreenMeansDone, checkReplicasAgree, checkUpgradeIsComplete, checkNoStopIsOvertaken, checkOneBadPartStaysOne,
	checkRunsAreContained, checkStateOutlivesNodes, checkMergedIsTracked,
}

var (
	answersPattern = regexp.MustCompile(`-answers-(\d+)\s*-->\s*$`)
	planPattern    = regexp.MustCompile(`plan-\w+v(\d+)-[\d-]+T[\d:]+Z`)
)

func repliesTo(body string) (id int64) {
	if m := answersPattern.FindStringSubmatch(body); m != nil {
		id, _ = strconv.ParseInt(m[1], 10, 64)
	}
	return id
}

func settledPlan(statuses map[string]harness.Status) bool {
	s, ok := statuses["atlantis/plan"]
	return ok && !strings.Contains(s.Description, "in progress")
}

func involves(locks []wire.Lock, pull int64) bool {
	return slices.ContainsFunc(locks, func(l wire.Lock) bool { return l.Pull == pull || slices.Contains(l.Waiters, pull) })
}

func checkEventsTakeEffectOnce(e evidence) (v violations) {
	for _, p := range e.Pulls {
		count := map[int64]int{}
		for _, a := range p.Answers {
			count[repliesTo(a.Body)]++
		}
		for _, c := range p.Commands {
			if count[c.ID] != 1 {
				v.add("No lost event", "#%d: %s (comment %d) has %d answers", p.Number, c.Body, c.ID, count[c.ID])
			}
		}
		if head := p.Heads[len(p.Heads)-1]; !settledPlan(p.Statuses[head]) {
			v.add("No lost event", "#%d: head %s was never planned", p.Number, head)
		}
	}
	for _, a := range e.SetAside {
		if !slices.Contains(e.Shunned, a.Pull) {
			v.add("No lost event", "#%d: a sound %s was set aside: %s", a.Pull, a.Kind, a.Error)
		}
	}
	return v
}

func checkNoDoubledComment(e evidence) (v violations) {
	for marker, ids := range e.Posted {
		if len(ids) > 1 {
			v.add("Always an answer", "%s was posted as comments %v", marker, ids)
		}
	}
	return v
}

func checkAppliesOnceAndAlone(e evidence) (v violations) {
	begun, latest := map[string]bool{}, map[string]string{}
	for _, line := range e.Journal {
		word, project, plan := journalFields(line)
		switch {
		case word == "begin" && begun[plan]:
			v.add("Apply at most once", "%s was applied twice", plan)
		case word != "begin" && latest[project] != plan:
			v.add("Apply at most once", "%s was still running on %s when %s had begun", plan, project, latest[project])
		}
		if word == "begin" {
			begun[plan], latest[project] = true, plan
		}
	}
	return v
}

func journalFields(line string) (word, project, plan string) {
	fields := append(strings.Fields(line), "", "", "")
	return fields[0], fields[1], fields[2]
}

// checkAppliesWereReviewed finds for each applied plan the comment that showed
// it, and then a command to apply that was written after that, and before any
// later push.
func checkAppliesWereReviewed(e evidence) (v violations) {
	for _, line := range e.Journal {
		word, _, plan := journalFields(line)
		reviewed := func(p pullEvidence) bool {
			return slices.ContainsFunc(p.Commands, func(c comment) bool {
				// A kept plan must have been shown again, for the new head.
				shown := slices.IndexFunc(p.Answers, func(a comment) bool {
					return strings.HasPrefix(a.Body, "Ran Plan") && strings.Contains(a.Body, plan) &&
						(!slices.Contains(p.Notes, c.Pushes) || strings.Contains(a.Body, "Commit `"+p.Heads[c.Pushes][:7]))
				})
				// An interrupted apply's answer has no output to name its plan.
				ran := slices.ContainsFunc(p.Answers, func(a comment) bool {
					named := planPattern.FindString(a.Body)
					return repliesTo(a.Body) == c.ID && strings.HasPrefix(a.Body, "Ran Apply") && (named == plan || named == "")
				})
				return shown >= 0 && ran && c.ID > p.Answers[shown].ID && p.versionAfter(c.Pushes) == planPattern.FindStringSubmatch(plan)[1]
			})
		}
		if word == "begin" && !slices.ContainsFunc(e.Pulls, reviewed) {
			v.add("Apply what was reviewed", "%s was applied, but not by a command written after it was shown and while its head was current", plan)
		}
	}
	return v
}

// checkGreenMeansDone finds, for each head whose apply status is green, a plan of that head that was applied to its end.
func checkGreenMeansDone(e evidence) (v violations) {
	for _, p := range e.Pulls {
		for pushes, head := range p.Heads {
			applied := slices.ContainsFunc(e.Journal, func(line string) bool {
				word, _, plan := journalFields(line)
				return word == "end" && planPattern.FindStringSubmatch(plan)[1] == p.versionAfter(pushes) &&
					slices.ContainsFunc(p.Answers, func(a comment) bool { return strings.Contains(a.Body, plan) })
			})
			if p.Statuses[head]["atlantis/apply"].State == "success" && !applied {
				v.add("Green means done", "#%d: %s is green, and no plan of it was applied to its end", p.Number, head)
			}
		}
	}
	return v
}

// checkPendingHasCause holds for an idle cluster, where a status can await only
// a lock or a person.
func checkPendingHasCause(e evidence) (v violations) {
	for _, p := range e.Pulls {
		awaitsLock := slices.ContainsFunc(e.Locks, func(l wire.Lock) bool { return slices.Contains(l.Waiters, p.Number) })
		hasWork := slices.ContainsFunc(e.Workspaces, func(w wire.Workspace) bool { return w.Pull == p.Number && w.State != "applied" })
		for commit, statuses := range p.Statuses {
			for context, s := range statuses {
				current := !p.Closed && commit == p.Heads[len(p.Heads)-1]
				excused := strings.HasPrefix(context, "atlantis/plan") && awaitsLock || context == "atlantis/apply" && hasWork
				if s.State == "pending" && (!current || !excused) {
					v.add("Always an answer", "#%d: %s is pending on %s without cause: %s", p.Number, context, commit, s.Description)
				}
			}
		}
	}
	return v
}

func checkNothingLeftBehind(e evidence) (v violations) {
	for _, p := range e.Pulls {
		if p.Closed && (involves(e.Locks, p.Number) || slices.ContainsFunc(e.Workspaces, func(w wire.Workspace) bool { return w.Pull == p.Number })) {
			v.add("No lost event", "#%d is closed, and still has a lock, a place in line or a workspace", p.Number)
		}
	}
	for _, r := range e.Runs {
		if r.State == "queued" || r.State == "running" || r.InDoubt {
			v.add("Always an answer", "run %s never ended: %+v", r.ID, r)
		}
	}
	return v
}

// checkRunsFailOnlyForCause covers Plans outlive nodes, Runs outlive leaders and
// Directories are not locks: every project is sound, so each of them, broken,
// shows as a run that failed or was cut off.
func checkRunsFailOnlyForCause(e evidence) (v violations) {
	for _, r := range e.Runs {
		neverBegan := strings.Contains(r.Detail, "nothing was executed")
		switch {
		case isRightlyStale(e, r):
		case r.State == "failed" && !neverBegan && !strings.Contains(r.Detail+e.FailedLogs[r.ID], "no space left") && !strings.Contains(r.Detail, "was running out of"):
			v.add("Plans outlive nodes", "%s %s failed: %s %s", r.Kind, r.ID, r.Cause, r.Detail)
		case r.State == "interrupted" && !slices.Contains(e.Killed, r.ID), r.State == "cancelled" && r.Cause == "error" && !neverBegan:
			v.add("Runs outlive leaders", "%s %s was cut off, though its machine stayed up: %s %s", r.Kind, r.ID, r.Cause, r.Detail)
		}
	}
	for node, log := range e.Logs {
		isReleased := false
		for line := range strings.Lines(log) {
			if strings.Contains(line, "node started") {
				isReleased = strings.Contains(line, "version="+harness.Released)
			}
			// After a crash, the released build says this of blobs that were rightly deleted.
			isLost := strings.Contains(line, "a blob is lost") && !isReleased
			if (strings.Contains(line, "panic") || strings.Contains(line, "DATA RACE") || isLost) && !strings.Contains(line, "no space left") {
				v.add("Plans outlive nodes", "%s logged: %s", node, line)
			}
		}
	}
	return v
}

func checkStateIsKept(e evidence) (v violations) {
	for _, r := range e.Runs {
		// The other projects of the journal leave a stray state file.
		stray := r.Dir != keptDir && slices.ContainsFunc(e.Journal, func(line string) bool { return strings.HasPrefix(line, "begin "+r.Dir+" ") })
		if plan := planPattern.FindString(e.Rescued[r.ID]); stray && r.Kind == "apply" && r.State == "succeeded" && !slices.Contains(e.Journal, "end "+r.Dir+" "+plan) {
			v.add("State is never thrown away", "apply %s succeeded, and the state file that it left is not among the rescued", r.ID)
		}
	}
	return v
}

// checkReplicasAgree takes no fault as an excuse: none of them may make a state differ.
func checkReplicasAgree(e evidence) (v violations) {
	for node, r := range e.Replicas {
		if !r.Agrees {
			v.add("Replicas agree", "%s was not found to have the majority's state", node)
		}
		for line := range strings.Lines(e.Logs[node]) {
			if strings.Contains(line, "differs from the majority's") || strings.Contains(line, "nodes have different states") {
				v.add("Replicas agree", "%s logged: %s", node, line)
			}
		}
	}
	return v
}

func checkUpgradeIsComplete(e evidence) (v violations) {
	for node, r := range e.Replicas {
		if r.Format != int(fsm.MaxFormat) {
			v.add("Upgrades lose nothing", "%s is still at format %d", node, r.Format)
		}
		if strings.Contains(e.Logs[node], fsm.ErrNewerFormat.Error()) {
			v.add("Upgrades lose nothing", "%s met a format that it could not read", node)
		}
	}
	return v
}
