package fsm

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// Guarantee: Green means done.
func TestMergeGroupFollowsItsPullRequestsThroughAnyHistory(t *testing.T) {
	seen := map[StatusState]int{}
	for seed := range uint64(4) {
		w := newWorld(t)
		w.unchecked = true
		g, d := generator{rand.New(rand.NewPCG(seed, 0)), w, false}, newDeployment(w, false)
		for step := range 200 {
			if w.run(d.next(g, &strings.Builder{})); step%4 == 0 {
				recent := func() PullID { return PullID{testRepo, int64(max(len(d.branches)-g.IntN(2), 1))} }
				id, ahead := recent(), recent()
				place := &QueuePlace{Group: Commit(fmt.Sprint("group", step)), Ahead: []PullHead{{ahead.Number, w.pull(ahead).Head}}}
				w.pull(id).queue = pick(g, place, place, place, nil)
				w.run(fmt.Sprint("sync ", id.Number))
			}
			for _, q := range read(w, func(v *View) []QueuedPull { return queuedPulls.list(v, nil) }) {
				s := read(w, func(v *View) Status {
					s, _ := v.Status(StatusRef{Pull: q.ID, Commit: q.Group, Stage: StageApply})
					return s
				})
				unapplied := func(ws Workspace) bool {
					pull := read(w, func(v *View) Pull { pull, _ := v.Pull(ws.Pull); return pull })
					inGroup := ws.Pull == q.ID || ws.Pull.Number == q.Ahead[0].Number
					return inGroup && !pull.State.Merged && ws.isFor(pull.State) && ws.State != WorkspaceApplied && (ws.Plan == nil || !ws.Plan.NoChanges)
				}
				if seen[s.State]++; s.State == StatusSuccess && slices.ContainsFunc(w.state.workspaces, unapplied) {
					t.Fatalf("seed %d, step %d: the group of %s is green with a project unapplied", seed, step, q.ID)
				}
			}
		}
	}
	if seen[StatusSuccess] == 0 || seen[StatusPending] == 0 || seen[StatusFailure] == 0 {
		t.Errorf("the groups' statuses were %v", seen)
	}
}

func TestMergeThatHasReachedTheQueueIsNotRepeated(t *testing.T) {
	w := newWorld(t)
	w.run("pause tasks\nconfig 1 automerge\nopen 1 dirs=app\nwork\ncomment 1 apply\nwork")
	if len(w.state.tasks) != 1 {
		t.Fatalf("the tasks are %+v, want a merge", w.state.tasks)
	}
	w.pull(PullID{testRepo, 1}).queue = &QueuePlace{Group: "group"}
	if w.run("sync 1"); len(w.state.tasks) != 0 {
		t.Errorf("the tasks are %+v, want none", w.state.tasks)
	}
}
