package fsm

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestAnyHistoryOfLayersAndMerges compares the state machine with a deployment, through random histories
// of pull requests that are applied in layers, merged at any moment, and applied after their merge.
func TestAnyHistoryOfLayersAndMerges(t *testing.T) {
	reached, ran := map[string]int{}, uint64(0)
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			d := newDeployment(newWorld(t), seed%2 == 1)
			g := generator{rand.New(rand.NewPCG(seed, 1)), d.world, false}
			var history strings.Builder
			defer func() {
				if t.Failed() {
					t.Logf("the history:\n%s", &history)
				}
			}()
			do := func(script string) {
				fmt.Fprintln(&history, ">", script)
				history.WriteString(d.run(script))
			}
			for range 8 {
				for range 25 {
					do(d.next(g, &history))
					d.noteLayers(reached)
				}
				for n := range len(d.branches) {
					do(fmt.Sprint("sync ", n+1))
				}
				do("work")
				check(t, d.checkMergedIsTracked())
			}
			d.windDown()
			ran++
		})
	}
	for _, situation := range []string{"follow-up apply", "same again", "differs", "applied by a merge", "applied after a merge", "merge in line", "check", "unapplied", "unmerged", "in_sync"} {
		if ran == *seeds && reached[situation] == 0 {
			t.Errorf("no history reached %q", situation)
		}
	}
}

func (d *deployment) noteLayers(reached map[string]int) {
	note := func(situation string, holds bool) {
		if holds {
			reached[situation]++
		}
	}
	for _, r := range d.state.runList {
		job, applied := d.state.jobs[r.Job], r.Kind == RunApply && r.State == RunSucceeded
		note("follow-up apply", applied && job.Trigger == EventFollowUp && job.Subject() == SubjectPull)
		note("applied by a merge", applied && job.Comment == 0)
		note("applied after a merge", applied && job.Subject() == SubjectMerged && job.Comment != 0)
		note("check", r.Background && r.Kind == RunPlan && r.State == RunSucceeded)
	}
	for _, ws := range d.state.workspaces {
		note("same again", ws.Plan != nil && ws.Plan.Same)
		note("differs", ws.Plan != nil && ws.Plan.Unreviewed)
		note("merge in line", ws.State == WorkspaceWaiting && d.state.pulls[ws.Pull].Subject() == SubjectMerged)
	}
	for _, dir := range layerDirs {
		note(string(d.stateOf(dir)), true)
	}
}

// next does something at the forge, or does nothing, and returns the script that follows.
func (d *deployment) next(g generator, history *strings.Builder) string {
	open := slices.DeleteFunc(slices.Collect(maps.Keys(d.branches)), func(id PullID) bool { return !d.pull(id).Open })
	// The newest pull requests are those that people work on.
	id := PullID{testRepo, int64(max(len(d.branches)-g.IntN(3), 1))}
	webhook := fmt.Sprint("sync ", id.Number, pick(g, "", "", "", " undelivered"))
	dirs := strings.Fields(pick(g, "net", "db", "app", "net db", "net app", "db app", "net db app"))
	run, busy := find(d.state.runList, func(r Run) bool { return !r.State.Ended() && !r.Held && g.IntN(4) > 0 })
	switch n := g.IntN(20); {
	case len(open) == 0 || len(open) < 2 && n == 0:
		id.Number = int64(len(d.branches) + 1)
		d.edit(id, dirs...)
		fmt.Fprintln(history, "open", id.Number, dirs)
		return fmt.Sprint("sync ", id.Number, pick(g, "", "\nwork", "\nwork"))
	case busy && n < 13 && run.State == RunRunning:
		return fmt.Sprint("finish run=", run.ID, pick(g, "", "", "", "", "", "", "", "", "", " as=failed"))
	case busy && n < 13:
		return fmt.Sprint("start run=", run.ID)
	}
	switch n, isOpen := g.IntN(20), d.pull(id).Open; {
	case n < 2 && d.branches[id].merge == nil:
		d.edit(id, dirs...)
		fmt.Fprintln(history, "push", id.Number, dirs)
		return webhook
	case n < 6 && isOpen:
		d.merge(id)
		fmt.Fprintln(history, "merge", id.Number)
		return webhook
	case n == 6 && isOpen:
		return fmt.Sprint("close ", id.Number)
	case n == 7:
		fmt.Fprintln(history, "check")
		d.propose(BeginCheck{Repo: testRepo, State: PullState{Head: d.main, HeadBranch: "main", BaseBranch: "main"}})
		return pick(g, "", "work")
	case n < 10:
		return "work"
	}
	command := pick(g, "plan", "plan", "plan dir=db", "apply", "apply", "apply", "apply", "apply", "apply dir=net", "apply dir=db", "cancel", "unlock")
	return fmt.Sprint("comment ", id.Number, " ", command, pick(g, "", "\nwork"))
}

func (d *deployment) stateOf(dir string) ProjectState {
	return read(d.world, func(v *View) ProjectState {
		r, _ := v.ProjectRecord(testRepo, parseProject(dir))
		return r.State()
	})
}

// checkMergedIsTracked is for a cluster at rest. A project may differ from its branch only if it is listed.
func (d *deployment) checkMergedIsTracked() error {
	var v violations
	listedBelow := false
	for _, dir := range layerDirs {
		state, want := d.stateOf(dir), d.wanted(d.main, dir)
		listed := state != ProjectInSync && state != ProjectUnknown
		// If only the dependency's output is out of date, it is enough that the dependency is listed.
		version, _, _ := strings.Cut(d.deployed[dir], "(")
		excused := listedBelow && version == fmt.Sprint(d.commits[d.main][dir])
		v.unless(d.deployed[dir] == want || listed || excused, "Merged is tracked: %s is %s with %s deployed, and its branch has %s", dir, state, d.deployed[dir], want)
		listedBelow = listed
	}
	for _, l := range d.state.locks {
		id := l.Owner.Pull
		awaited := slices.ContainsFunc(d.state.workspaces, func(ws Workspace) bool { return ws.Pull == id && ws.awaitsApply() })
		v.unless(d.pull(id).Open || awaited, "%s, which is closed and has nothing to apply", describeLock(l))
	}
	return errors.Join(v...)
}

// judge checks one entry.
func (d *deployment) judge(s step) error {
	var v violations
	c, err := DecodeCommand(s.command)
	if err != nil || s.result.Refusal != nil {
		return err
	}
	switch op := c.Op.(type) {
	case MessagePosted:
		m, _ := find(s.before.messages, func(m Message) bool { return m.ID == op.ID })
		for _, run := range s.before.runList {
			if change := (shownChange{run.Pull, run.Project.Dir, run.Output.Changes}); run.Job == m.Job && run.Kind == RunPlan && d.shown[change] == 0 {
				d.shown[change] = op.Comment
			}
		}
	case Start:
		if run := s.before.runs[op.Run]; s.result.Started && run.Kind == RunApply {
			d.judgeApply(&v, s.before, run)
		}
		v.unless(s.after.runs[op.Run].Reason.Cause != CauseNotShown, "run %d was made for a plan that nobody has reviewed", op.Run)
	}
	for _, status := range s.after.due {
		old, _ := s.before.status(status.StatusRef)
		if b := d.branches[status.Pull]; status.Stage == StageApply && status.Counts != nil && status.State == StatusSuccess && old.State != StatusSuccess && !b.disturbed {
			for _, dir := range layerDirs {
				_, edited := b.edits[dir]
				isHead := status.Commit == d.pull(status.Pull).Head || b.merge != nil && status.Commit == b.merge.Commit
				v.unless(!isHead || !edited && b.applies[dependencyOf(dir)] == 0 || d.deployed[dir] == d.wanted(status.Commit, dir),
					"Green means done: %s is green at %s, and %s is not applied", status.Pull, status.Commit, dir)
			}
		}
	}
	d.oneHolder(&v, s)
	s.after.oneJobPerPull(&v)
	s.after.recount(&v)
	s.wakesWatchers(&v)
	return errors.Join(v...)
}

func (d *deployment) judgeApply(v *violations, s state, run Run) {
	b, c, dir := d.branches[run.Pull], d.planned[run.Plan], run.Project.Dir
	asked := s.jobs[run.Job].Comment
	if asked == 0 {
		v.unless(d.onMerge, "%s applies %s unasked", run.Pull, dir)
		asked = b.lastBeforeMerge + 1
	}
	shown := d.shown[shownChange{run.Pull, dir, c.list()}]
	v.unless(c.from == c.to || shown != 0 && shown < asked, "Apply what was reviewed: %s applies %s to %s, which was not shown in time", run.Pull, c.list(), dir)
	v.unless(c.applies == b.applies[dependencyOf(dir)], "%s applies a plan of %s from before it applied its dependency", run.Pull, dir)
	v.unless(!slices.ContainsFunc(s.runList, func(r Run) bool { return r.Plan == run.Plan && r.Attempt > 0 }), "Apply at most once: plan %d started a second apply", run.Plan)
}

// windDown checks that time leaves nothing but the projects' records behind.
func (d *deployment) windDown() {
	for n := range len(d.branches) {
		d.run(fmt.Sprintf("close %d\nwork", n+1))
	}
	d.propose(LoseNode{Node: "a", Loss: LossRemoved})
	for range 3 {
		d.run(fmt.Sprintf("wait %s\nwork", max(jobRetention, repoRetention)))
	}
	left := slices.DeleteFunc(d.state.tables(), func(name string) bool {
		return slices.Contains([]string{counters.name, results.name, expiries.name, projectRecords.name, drifts.name, nodes.name}, name)
	})
	// The last check is kept, with its runs.
	kept := read(d.world, func(v *View) JobID { return v.Drift(testRepo).Last })
	if delete(d.state.jobs, kept); len(d.state.jobs)+len(d.state.locks)+len(d.state.workspaces) > 0 || kept == 0 && len(left) > 0 {
		d.t.Errorf("after all retention, %v remain", left)
	}
}

// Guarantee: Merged is tracked.
func TestMergeUnderASlowerClockIsListed(t *testing.T) {
	d, id := newDeployment(newWorld(t), false), PullID{testRepo, 1}
	d.edit(id, "net")
	d.run("sync 1\nwork")
	d.now = d.now.Add(time.Hour)
	d.propose(BeginCheck{Repo: testRepo, State: PullState{Head: d.main, HeadBranch: "main", BaseBranch: "main"}})
	if d.run("work"); d.stateOf("net") != ProjectInSync {
		t.Fatalf("after the check it is %s", d.stateOf("net"))
	}
	d.now = d.now.Add(-30 * time.Minute)
	d.merge(id)
	if d.run("elect\nsync 1\nwork"); d.stateOf("net") != ProjectUnapplied {
		t.Errorf("after the merge it is %s, want unapplied", d.stateOf("net"))
	}
}
