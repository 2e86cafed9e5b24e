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
		g := generator{rand.New(rand.NewPCG(seed, 0)), w, seed%2 == 1}
		w.run("pause admit post send tasks")
		for step := range 150 {
			if w.run(g.next()); step%10 == 0 {
				id, ahead := PullID{testRepo, 1 + g.Int64N(3)}, PullID{testRepo, 1 + g.Int64N(3)}
				if step%30 == 0 { // few histories get this far by themselves
					ahead = id
					for _, line := range strings.Split(planAndAskToApply(id.Number), "; ") {
						w.run(line)
					}
					w.run(fmt.Sprint("work ", id.Number))
				}
				place := &QueuePlace{Group: Commit(fmt.Sprint("group", step)), Ahead: []PullHead{{ahead.Number, w.pull(ahead).Head}}}
				w.pull(id).queue = pick(g, place, place, nil)
				w.run(fmt.Sprint("sync ", id.Number))
				w.admit(id, Reason{})
			}
			for _, q := range read(w, func(v *View) []QueuedPull { return queuedPulls.list(v, nil) }) {
				s := read(w, func(v *View) Status {
					s, _ := v.Status(StatusRef{Pull: q.ID, Commit: q.Group, Stage: StageApply})
					return s
				})
				unapplied := func(ws Workspace) bool {
					pull := read(w, func(v *View) Pull { pull, _ := v.Pull(ws.Pull); return pull })
					inGroup := ws.Pull == q.ID || ws.Pull.Number == q.Ahead[0].Number
					return inGroup && ws.isFor(pull.State) && ws.State != WorkspaceApplied && !ws.Partial && !ws.Destroy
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
